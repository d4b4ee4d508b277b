"""The models, and the measures of their error. They take and return tables: no files, processes or plots."""
