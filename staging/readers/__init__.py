"""Files to cells, and cells to values. Nothing here knows the database. A file that would take a guess is a Refusal."""

from batchjobs.kit.spelling.dates import is_date

from .contract import Column, Limits, OutOfTime, Problem, Proposal, ReadOptions, Skipped
from .currencies import currency_digits, may_stand_for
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
    "may_stand_for",
    "read_table",
]
