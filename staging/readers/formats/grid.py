"""Numbered rows of text cells: what every file format is reduced to."""

import os
import pickle
import re
import weakref
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import Limits

BATCH_ROWS = 500  # This is enough to work a column at a time, and few enough to stay in the processor's cache.
HEAD_ROWS = 100
LONGEST_LINE = 1_000_000
# Cells that stand for no value. They look like a spreadsheet's own errors, and are rejected with those.
UNCALCULATED, MERGED, NESTED = "#UNCALCULATED!", "#MERGED!", "#NESTED!"
NUL = "\u2400"  # This symbol stands in for a character that PostgreSQL cannot store. Its cell is rejected.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

Row = list[str]
Batch = tuple[Sequence[int], list[Row]]


class NumberCell(str):
    """A cell that the file stores as a number. Its decimal mark is a point, whatever the column's text cells use."""

    shown_as = ""  # This is the currency that a workbook's number format shows.


class DateCell(str):
    """A cell that the file stores as a date. Its text is in ISO form."""


class MergedCell(str):
    """A lower part of a workbook's merged cell. It repeats the text of the top."""


class Grid:
    unterminated_line: int | None = None  # batches() sets this to the last line if no line break ends that line.
    has_merged_cells = False
    shows_currencies = False
    counts_from_1904 = False
    swallowing_line = 0  # The first line with a quoted cell that runs on over what looks like another line.

    def head(self) -> list[tuple[int, Row]]:
        """The first rows that are not empty, among which the header is sought."""
        rows = (pair for batch in self.batches() for pair in zip(*batch, strict=True))
        return list(islice(((line, row) for line, row in rows if not is_empty(row)), HEAD_ROWS))

    def batches(self) -> Iterator[Batch]:
        """Yield all rows with their line numbers. Each call starts again from the first row."""
        raise NotImplementedError


def cell_of(value: object) -> str:
    if isinstance(value, str):
        return value if value.isascii() and "\0" not in value else UNSTORABLE.sub(NUL, value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        # A float keeps 15 digits. Beyond them the exponent stays, to show that digits were lost.
        text = format(value, ".15G")
        return NumberCell(format(Decimal(text), "f") if "E-" in text else text)
    if isinstance(value, int | Decimal):
        return NumberCell(format(Decimal(value), "f" if abs(Decimal(value).adjusted()) < 50 else "E"))
    if isinstance(value, dict | list | tuple):
        return NESTED
    if isinstance(value, date):
        return DateCell(value)
    return "" if value is None else str(value)


def is_empty(row: Row) -> bool:
    return not "".join(row).strip()


def without_nul(text: str) -> str:
    """Drop NUL where it pads a cell. Inside a cell it leaves a mark, so that two digits are never joined."""
    return re.sub(r'(?<=[^,;|\t\r\n"\0])\0+(?=[^,;|\t\r\n"\0])', NUL, text).replace("\0", "")


def check_sizes(batch: Batch, limits: Limits) -> None:
    lines, rows = batch
    if max(map(len, map("".join, rows))) <= limits.cell_length and max(map(len, rows)) <= limits.columns:
        return
    for line, row in zip(lines, rows, strict=True):
        if len(row) > limits.columns:
            raise Refusal(
                _("Line {line} has more than the limit of {limit} cells, so it is not a table.").format(
                    line=line, limit=number(limits.columns)
                )
            )
        if any(len(cell) > limits.cell_length for cell in row):
            raise Refusal(
                _("Line {line} has a cell longer than the limit of {limit} characters. Shorten it.").format(
                    line=line, limit=number(limits.cell_length)
                )
            )


Place = tuple[int, int]  # offset and length


class Spool:
    """A temporary file of pickled items. It has no name, so a process that dies leaves nothing behind."""

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            with TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def add(self, item: object) -> Place:
        with open(self.descriptor, "ab", closefd=False) as file:
            return file.tell(), file.write(pickle.dumps(item))

    def add_rows(self, rows: Iterable[tuple[int, Row]]) -> list[Place]:
        """Store the rows in batches that stay small however long the cells are, and return the batches' places."""
        places, lines, batch, characters = [], [], [], 0
        for line, row in rows:
            if (length := sum(map(len, row))) > LONGEST_LINE:
                raise Refusal(
                    _("Line {line} has more than the limit of {limit} characters.").format(
                        line=line, limit=number(LONGEST_LINE)
                    )
                )
            lines.append(line)
            batch.append(row)
            characters += length + len(row)
            if len(batch) == BATCH_ROWS or characters > LONGEST_LINE:
                places.append(self.add((lines, batch)))
                lines, batch, characters = [], [], 0
        return [*places, self.add((lines, batch))] if batch else places

    def read(self, places: Iterable[Place]) -> Iterator[Any]:
        for offset, length in places:
            yield pickle.loads(os.pread(self.descriptor, length, offset))
