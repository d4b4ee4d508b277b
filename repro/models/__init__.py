"""Models and their errors. Tables in, tables out: no files, processes or plots."""
