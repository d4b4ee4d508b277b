"""From notebooks to figures, tables, claims and the page of results."""
