"""Numbered rows of text cells: what every file format is reduced to."""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from batchjobs.kit.refusals import Refusal

BATCH_ROWS = 500  # enough to work a column at a time, few enough to stay in the processor's cache
HEAD_ROWS = 100

Row = list[str]
Batch = tuple[Sequence[int], list[Row]]


class NumberCell(str):
    """A workbook's number. Its decimal mark is a point, whatever the text cells of its column use."""


class DateCell(str):
    """A workbook's date, in ISO form."""


class Grid(Protocol):
    unterminated_line: int | None  # the last line, if no line break ends it; known once batches() is exhausted
    currency_formats: dict[int, set[str]]  # by position: the currencies that a workbook shows beside the numbers

    def head(self) -> list[tuple[int, Row]]:
        """The first rows that are not empty, among which the header is sought."""

    def batches(self) -> Iterator[Batch]:
        """All rows with their line numbers, from the start on each call."""


def is_empty(row: Row) -> bool:
    return not "".join(row).strip()


def without_nul(text: str) -> str:
    """Drop NUL where it pads a cell. Inside one it leaves a mark, so that two digits are never joined."""
    return re.sub(r'(?<=[^,;|\t\r\n"\0])\0+(?=[^,;|\t\r\n"\0])', "\ufffd", text).replace("\0", "")


def check_cell_lengths(batch: Batch, limit: int) -> None:
    lines, rows = batch
    if max(map(len, map("".join, rows))) <= limit:
        return
    for line, row in zip(lines, rows, strict=True):
        if any(len(cell) > limit for cell in row):
            raise Refusal(f"Line {line} has a cell longer than the limit of {limit:,} characters. Shorten it.")
