"""What a caller declares, and what it gets back."""

from collections.abc import Mapping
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

    def __post_init__(self) -> None:
        if self.type not in TYPES:
            raise ValueError(f"Column {self.name!r} has the type {self.type!r}, which is not one of {TYPES}.")


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 200 * MEGABYTE
    unpacked_bytes: int = 500 * MEGABYTE
    cells: int = 10_000_000  # of a workbook's sheet, which is held in memory; text files are streamed
    cell_length: int = 32_767  # Excel's own limit


@dataclass(frozen=True)
class ReadOptions:
    mapping: Mapping[str, str] = field(default_factory=dict)
    currency: str = ""
    fallback_currency: str = ""
    date_order: str = ""
    decimal_mark: str = ""
    encoding: str = ""
    sheet: str = ""
    limits: Limits = Limits()


class Problem(NamedTuple):
    field: str
    text: str
    message: str


class Skipped(NamedTuple):
    line: int
    reason: str
    text: str
