"""What a caller declares, and what it gets back."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MEGABYTE = 1024 * 1024
DATE_TYPES = ("date", "datetime")
NUMBER_TYPES = ("money", "decimal", "integer")
TYPES = ("text", "identifier", "boolean", "currency", *DATE_TYPES, *NUMBER_TYPES)


@dataclass(frozen=True)
class Column:
    name: str
    type: str = "text"
    required: bool = True
    synonyms: tuple[str, ...] = ()
    max_length: int | None = None
    max_digits: int | None = None
    decimal_places: int | None = None
    help: str = ""
    carried: bool = False  # of a document's header, so that a cell may be empty where another line has the value

    def __post_init__(self) -> None:
        if self.type not in TYPES:
            raise ValueError(f"Column {self.name!r} has the type {self.type!r}, which is not one of {TYPES}.")


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 200 * MEGABYTE
    unpacked_bytes: int = 500 * MEGABYTE
    part_bytes: int = 50 * MEGABYTE  # of what is parsed whole: an e-invoice, or a workbook's styles
    members: int = 10_000  # of a ZIP
    elements: int = 1_000_000  # of an e-invoice
    cells: int = 10_000_000  # of a workbook's sheet, which is held in memory; text files are streamed
    characters: int = 200_000_000  # in all the cells of a workbook, which stores a repeated text once
    columns: int = 16_384  # Excel's own limit, as is the next
    cell_length: int = 32_767
    memory_bytes: int = 2048 * MEGABYTE  # of the process that unpacks a workbook or e-invoices
    seconds: float = 600


class OutOfTime(Exception):
    """The caller's deadline has passed. It says nothing against the file."""


@dataclass
class Proposal:
    """Options with which a file may be read, once someone has confirmed them."""

    mapping: dict[str, str] = field(default_factory=dict)
    fill_down: list[str] = field(default_factory=list)
    no_header: bool = False
    sign: str = ""
    origin: str = ""  # the import that they were confirmed for, if any

    def __bool__(self) -> bool:
        return bool(self.mapping or self.fill_down or self.no_header or self.sign)


@dataclass(frozen=True)
class ReadOptions:
    mapping: Mapping[str, str] = field(default_factory=dict)
    currency: str = ""
    fallback_currency: str = ""
    date_order: str = ""
    decimal_mark: str = ""
    encoding: str = ""
    sheet: str = ""
    sign: str = ""
    no_header: bool = False
    fill_down: Sequence[str] = ()
    group_lines: bool = False
    nested_lines: bool = False  # a record may have `lines`
    recall: Callable[[list[str]], Proposal] = lambda headers: Proposal()  # what was confirmed for the same headers
    limits: Limits = Limits()
    deadline: float = math.inf  # by time.monotonic()

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime


class Problem(NamedTuple):
    field: str
    text: str
    message: str


class Skipped(NamedTuple):
    line: int
    reason: str
    text: str
