"""The first pass over a table, which finds out how it is written and what must be asked."""
