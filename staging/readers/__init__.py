"""Reading files into cells, and cells into values, without the database. A doubt raises a question, never a guess."""

from batchjobs.kit.spelling.dates import is_date
from staging.readers.currencies import currency_digits, may_stand_for
from staging.readers.formats.einvoices import EInvoices
from staging.readers.formats.fixed_width import FixedWidth
from staging.readers.formats.records import Reader
from staging.readers.numbers import is_number

from .contract import (
    SCALES,
    Clues,
    Column,
    Export,
    Limits,
    MasterData,
    OutOfTime,
    Problem,
    Proposal,
    ReadOptions,
    Skipped,
)
from .messages import Questions, on_line
from .table import Table

__all__ = [
    "SCALES",
    "Clues",
    "Export",
    "MasterData",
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
    "on_line",
    "currency_digits",
    "is_date",
    "is_number",
    "may_stand_for",
]
