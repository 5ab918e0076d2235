"""A column of cells as values, for every type but money."""

import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any
from unicodedata import is_normalized, normalize

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.spelling.dates import EPOCH_1904, SERIAL_EPOCH, is_date, parse_datetime
from batchjobs.kit.text import number
from staging.readers.contract import DATE_TYPES, Column, Problem, ReadOptions
from staging.readers.formats.grid import MERGED, NESTED, NUL, UNCALCULATED, DateCell, Grid
from staging.readers.layout.block import Block
from staging.readers.messages import Unreadable, Warnings, quote
from staging.readers.numbers import fit, plain_pattern, read_number

Problems = dict[int, list[Problem]]  # The key is the row's index in its block.

MOST_REMEMBERED = 20_000
BOOLEANS = dict.fromkeys(("yes", "y", "true", "t", "1", "x", "ja", "wahr", "oui", "vrai"), True) | dict.fromkeys(
    ("no", "n", "false", "f", "0", "nein", "falsch", "non", "faux"), False
)
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|DIV/0!|NAME\?|[A-Z_]{3,}!|#{3,})")
NO_VALUE = {
    UNCALCULATED: gettext_lazy(
        "The cell in column {column} is a formula that was never calculated. "
        "Open the workbook in a spreadsheet and save it."
    ),
    MERGED: gettext_lazy("The cell in column {column} is merged with the line above, where it has been counted."),
    NESTED: gettext_lazy("The cell in column {column} is a list or an object, not a value."),
}
GUARDED = re.compile(r"'(?=[-=+@])")  # Exports add this apostrophe so that a text is not taken for a formula.
TEXT_FORMULA = re.compile(r'="([^"]*)"')  # Exports write ="007" to keep leading zeros.
NEEDS_CARE = re.compile(r"\0['#=]")
ROUNDED = re.compile(r"(?:^|\0)(\d(?:[.,]\d+)?[Ee]\+\d\d+)(?=\0|$)")
DAY_AND_MONTH = re.compile(r"\0(\d\d?[-.] ?[^\W\d_]{3})(?=\0|$)")


def read_cell(block: Block, index: int, column: Column, problems: Problems, read: Callable[[str], Any]) -> Any:
    """Return one cell's value. If the cell is empty or unreadable, return None and add any problem to `problems`."""
    position = block.header.positions.get(column.name)
    cell = "" if position is None else block.rows[index][position]
    try:
        if cell.strip():
            if cell in NO_VALUE:
                message = NO_VALUE[cell].format(column=quote(block.header.title(column)))
                problems.setdefault(index, []).append(Problem(column.name, cell, message))
                return None
            if NUL in cell:
                raise Unreadable(
                    _("Column {column} holds {cell}, which has a NUL or half a Unicode character, shown as {symbol}."),
                    symbol=NUL,
                )
            if cell.lstrip()[0] == "#" and SPREADSHEET_ERROR.fullmatch(cell.strip()):
                raise Unreadable(_("Column {column} holds {cell}, which is a spreadsheet error, not a value."))
            return read(cell)
        if not column.required or column.carried:
            return None
        message = _("Column {column} is empty, but it needs a value.").format(column=quote(block.header.title(column)))
    except Unreadable as reason:
        message = reason.about(block.header.title(column), cell)
    problems.setdefault(index, []).append(Problem(column.name, str(cell), message))
    return None


class ColumnReader:
    def __init__(self, column: Column, convention: str, grid: Grid, options: ReadOptions, warnings: Warnings) -> None:
        self._column, self._year_starts = column, options.year_starts
        self._epoch = EPOCH_1904 if grid.counts_from_1904 else SERIAL_EPOCH
        self._convention = convention  # This is the column's date order or decimal mark.
        self._warnings = warnings
        self._known: dict[str, Any] = {}

    def read(self, block: Block, problems: Problems) -> list[Any]:
        column = self._column
        if column.name not in block.header.positions:
            return [None] * len(block.rows)
        cells = block.cells(column)
        if column.type in ("text", "identifier"):
            return self._texts(block, cells, problems)
        if column.type in ("decimal", "integer"):
            return self._numbers(block, cells, problems)
        return self._read_with_cache(block, cells, problems, self._date if column.type in DATE_TYPES else _boolean)

    def _texts(self, block: Block, cells: list[str], problems: Problems) -> list[Any]:
        column = self._column
        texts = list(map(str.strip, cells))
        joined = "\0" + "\0".join(texts)
        if not (joined.isascii() or is_normalized("NFC", joined)):  # A Mac writes ü as a u followed by two dots.
            texts = [normalize("NFC", text) for text in texts]
        if column.type == "identifier":
            self._warn_of_spreadsheet_damage(block, cells, joined)
        too_long = column.max_length is not None and max(map(len, texts)) > column.max_length
        if too_long or NUL in joined or NEEDS_CARE.search(joined) or (column.required and not all(texts)):
            longest = column.max_length or len(joined)
            return [
                text
                if text and text[0] not in "'#=" and len(text) <= longest and NUL not in text
                else read_cell(block, index, column, problems, self._text)
                for index, text in enumerate(texts)
            ]
        return texts if all(texts) else [text or None for text in texts]

    def _text(self, cell: str) -> str | None:
        text = normalize("NFC", cell.strip())
        if GUARDED.match(text):
            text = text[1:]
        elif formula := TEXT_FORMULA.fullmatch(text):
            text = formula[1].strip()
            if not text and self._column.required and not self._column.carried:
                raise Unreadable(_("Column {column} holds {cell}, which is empty."))
        if self._column.max_length is not None and len(text) > self._column.max_length:
            raise Unreadable(
                _("Column {column} holds {cell}, which has {length} characters, where {limit} are allowed."),
                length=number(len(text)),
                limit=number(self._column.max_length),
            )
        return text or None

    def _warn_of_spreadsheet_damage(self, block: Block, cells: list[str], joined: str) -> None:
        if "+" in joined and ROUNDED.search(joined):
            self._warn_of(
                block,
                cells,
                "rounded",
                _(
                    "Column {column} holds {cell}: a spreadsheet seems to have rounded a long number. "
                    "It is kept as text, as are any like it."
                ),
                lambda cell: bool(ROUNDED.match(cell.strip())),
            )
        if DateCell in set(map(type, cells)) or any(map(_is_day_and_month, DAY_AND_MONTH.findall(joined))):
            self._warn_of(
                block,
                cells,
                "dated",
                _(
                    "Column {column} holds {cell}: a spreadsheet seems to have turned a code into a date. "
                    "It is kept as text, as are any like it."
                ),
                lambda cell: isinstance(cell, DateCell) or _is_day_and_month(cell),
            )

    def _warn_of(
        self, block: Block, cells: list[str], damage: str, message: str, is_damaged: Callable[[str], bool]
    ) -> None:
        damaged = {line: cell for line, cell in zip(block.lines, cells, strict=True) if is_damaged(cell)}
        self._warnings.on_lines(
            f"{self._column.name} {damage}",
            message.format(column=quote(block.header.title(self._column)), cell=quote(damaged[min(damaged)])),
            damaged,
        )

    def _numbers(self, block: Block, cells: list[str], problems: Problems) -> list[Any]:
        column = self._column
        places, build = (0, int) if column.type == "integer" else (column.decimal_places, Decimal)
        is_plain = plain_pattern(column, self._convention, places).fullmatch

        def read(cell: str) -> Any:
            value = read_number(cell, self._convention).value
            return build(fit(value, cell, column, places))

        return [
            build(cell) if is_plain(cell) else read_cell(block, index, column, problems, read)
            for index, cell in enumerate(cells)
        ]

    def _read_with_cache(
        self, block: Block, cells: list[str], problems: Problems, read: Callable[[str], Any]
    ) -> list[Any]:
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        values = list(map(self._known.get, cells))
        for index in [index for index, value in enumerate(values) if value is None]:
            values[index] = self._known[cells[index]] = read_cell(block, index, self._column, problems, read)
        return values

    def _date(self, cell: str) -> date:
        if (start := self._year_starts) and cell.strip().isdecimal() and len(cell.strip()) in (3, 4):
            month, day = int(cell.strip()[-2:]), int(cell.strip()[:-2])
            cell = f"{start.year + ((month, day) < (start.month, start.day))}-{month:02}-{day:02}"
        moment = parse_datetime(cell, self._convention, self._epoch)
        if moment is None:
            if not is_date(cell):
                raise Unreadable(_("Column {column} holds {cell}, which is not a date."))
            if self._convention == "dmy":
                raise Unreadable(_("Column {column} holds {cell}, which is not a date with the day first."))
            raise Unreadable(_("Column {column} holds {cell}, which is not a date with the month first."))
        return moment if self._column.type == "datetime" else moment.date()


def _is_day_and_month(cell: str) -> bool:
    """Return whether the cell is like 04-Mar, which is how a spreadsheet shows the code 3-4."""
    return bool(DAY_AND_MONTH.match(f"\0{cell.strip()}")) and is_date(f"{cell.strip()} 2024")


def _boolean(cell: str) -> bool:
    value = BOOLEANS.get(cell.strip().casefold())
    if value is None:
        raise Unreadable(_("Column {column} holds {cell}, which is neither yes nor no."))
    return value
