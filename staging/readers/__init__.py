"""Files to cells, and cells to values. Nothing here knows the database. A file that would take a guess is a Refusal."""

from .contract import Column, Limits, Problem, ReadOptions, Skipped
from .currencies import currency_digits
from .dates import is_date
from .numbers import is_number
from .table import Table, read_table

__all__ = [
    "Column",
    "Limits",
    "Problem",
    "ReadOptions",
    "Skipped",
    "Table",
    "currency_digits",
    "is_date",
    "is_number",
    "read_table",
]
