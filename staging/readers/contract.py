"""What a caller declares, and what it gets back."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from batchjobs.kit.language import Words

MEGABYTE = 1024 * 1024
DATE_TYPES = ("date", "datetime")
NUMBER_TYPES = ("money", "decimal", "integer")
TYPES = ("text", "identifier", "boolean", "currency", *DATE_TYPES, *NUMBER_TYPES)
SCALES = ("1", "-1", "1000", "1000000", "0.01")
NONE = "none"  # The value of --sign or --skip which says that no column is to be heeded.


@dataclass(frozen=True)
class Column:
    name: str
    type: str = "text"
    required: bool = True
    synonyms: tuple[str, ...] = ()
    max_length: int | None = None
    max_digits: int | None = None
    decimal_places: int | None = None
    help: Words = field(default="", compare=False)  # A column is a key of dicts, whatever the language.
    carried: bool = False  # A document's header field is carried: it may be empty if another line has the value.

    def __post_init__(self) -> None:
        if self.type not in TYPES:
            raise ValueError(f"Column {self.name!r} has the type {self.type!r}, which is not one of {TYPES}.")


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 200 * MEGABYTE
    unpacked_bytes: int = 500 * MEGABYTE
    part_bytes: int = 50 * MEGABYTE  # This limits the size of one e-invoice, which is parsed whole.
    members: int = 10_000  # This limits the files in a ZIP.
    elements: int = 1_000_000  # This limits the XML elements of one e-invoice.
    cells: int = 10_000_000  # This limits a workbook's sheet, which is held in memory. Text files are streamed.
    characters: int = 200_000_000  # This limits all the cells of a workbook, which stores a repeated text only once.
    columns: int = 16_384  # This limit and the next are Excel's own.
    cell_length: int = 32_767
    memory_bytes: int = 2048 * MEGABYTE  # This limits the process that unpacks a workbook or e-invoices.
    seconds: float = 600


class OutOfTime(Exception):
    """The caller's deadline has passed. The file itself may be fine."""


@dataclass
class Proposal:
    """Options with which a file may be read, once someone has confirmed them."""

    mapping: dict[str, str] = field(default_factory=dict)
    fill_down: list[str] = field(default_factory=list)
    no_header: bool = False
    sign: str = ""
    scale: str = ""
    skip: list[str] = field(default_factory=list)
    origin: str = ""  # This names the earlier import for which these options were confirmed, if any.
    reasons: list[str] = field(default_factory=list)  # These say what a trial on the file found in their favour.

    def __bool__(self) -> bool:
        return bool(self.mapping or self.fill_down or self.no_header or self.sign or self.scale or self.skip)


@dataclass(frozen=True, kw_only=True)
class Export:
    """A file that another program is known to write, and how to read it. docs/file-formats.md explains each field."""

    name: Words = ""
    kind: str = ""
    source: str = ""
    map: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    headers: Sequence[str] = ()
    when: Mapping[str, str] = field(default_factory=dict)
    fill_down: Sequence[str] = ()
    sign: str = ""
    scale: str = ""
    currency: str = ""
    date_order: str = ""
    decimal_mark: str = ""
    skips_lines_without_amounts: bool = False
    repeats_totals: bool = False
    hold: Mapping[str, str] = field(default_factory=dict)
    offset: Mapping[str, str] = field(default_factory=dict)
    year_starts_in: int = 0
    currency_in: int = 0


class MasterData(NamedTuple):
    plural: Words
    count_existing: Callable[[set[str]], int]


@dataclass(frozen=True, kw_only=True)
class Clues:
    """What a kind knows that can speak for or against a way to read a file."""

    exports: Sequence[Export] = ()
    # By field, the titles that often mean it. Unlike synonyms, they are only ever proposed.
    titles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    master_data: Mapping[str, MasterData] = field(default_factory=dict)
    other_documents: re.Pattern[str] | None = None  # It finds the types of document that are not of this kind.
    # The fields in which two rows should not be the same. The last is the row's own number.
    row_key: Sequence[str] = ()
    # The fields that the lines of a voucher share, whose debits and credits must balance. The last is its number.
    voucher_key: Sequence[str] = ()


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
    scale: str = ""
    skip: Sequence[str] = ()
    no_header: bool = False
    fill_down: Sequence[str] = ()
    group_lines: bool = False
    nested_lines: bool = False  # A record may hold a list called `lines`.
    has_control_total: bool = False  # The caller will compare the total with one that the user gave.
    has_control_count: bool = False
    clues: Clues = Clues()
    recall: Callable[[list[str]], Proposal] = lambda headers: Proposal()  # What was confirmed for the same headers.
    limits: Limits = Limits()
    deadline: float = math.inf  # This is a value of time.monotonic().
    # The reader fills in the remaining fields itself.
    mapped_by_user: frozenset[str] = frozenset()
    export: Export = Export()
    year_starts: date | None = None  # Dates that have no year lie in the twelve months from this day.
    most_batches: int | None = None  # A trial reads only this many batches of rows.

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime


class Problem(NamedTuple):
    field: str
    text: str
    message: str


class Skipped(NamedTuple):
    line: int
    reason: Words
    text: str
