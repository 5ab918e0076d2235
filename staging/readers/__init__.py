"""Files to cells, and cells to values. Nothing here knows the database. A file that would take a guess is a Refusal."""

from .contract import Column, Limits, OutOfTime, Problem, Proposal, ReadOptions, Skipped
from .currencies import currency_digits
from .dates import is_date
from .einvoices import EInvoices
from .fixed_width import FixedWidth
from .messages import Questions
from .numbers import is_number
from .reading import read_table
from .records import Reader
from .table import Table

__all__ = [
    "Column",
    "EInvoices",
    "FixedWidth",
    "Limits",
    "OutOfTime",
    "Problem",
    "Proposal",
    "Questions",
    "ReadOptions",
    "Reader",
    "Skipped",
    "Table",
    "currency_digits",
    "is_date",
    "is_number",
    "read_table",
]
