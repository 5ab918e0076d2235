"""A file read twice: a survey that settles every question or refuses, then a stream of values."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from .block import Block
from .cautions import warn_of_titles
from .contract import Column, Problem, ReadOptions
from .headers import HeaderMatcher
from .locate import Candidate
from .messages import Warnings, line_text
from .money import MoneyReader, read_amounts, read_currencies
from .records import RecordGrid
from .survey import Survey
from .values import ColumnReader, Problems

Record = tuple[int, list[Any], Sequence[Problem]]


class Table:
    def __init__(self, found: Candidate, columns: Sequence[Column], options: ReadOptions, warnings: Warnings) -> None:
        matcher = HeaderMatcher(columns, options.mapping)
        self._grid, self._header = found.grid, matcher.header(found.line, found.row)
        self._columns, self._options, self._warnings = columns, options, warnings
        self._survey = Survey(found.grid, self._header, matcher, options, warnings)
        self.first_values = found.first_values()
        self.mapping = {each.name: self._header.title(each) for each in columns if each.name in self._header.positions}
        self.lines, self.skipped = self._survey.lines, self._survey.skipped
        self.members = found.grid.members if isinstance(found.grid, RecordGrid) else {}  # files in a ZIP, by line

    @property
    def warnings(self) -> list[str]:
        """They are all there once the records have been read."""
        return self._warnings.messages

    def records(self) -> Iterator[Record]:
        """Each data line's number, its values in the order of the columns, and its problems."""
        return chain.from_iterable(self._record_blocks())

    def _record_blocks(self) -> Iterator[Iterator[Record]]:
        currency = next((column for column in self._columns if column.type == "currency"), None)
        conventions = self._survey.conventions
        money = {
            column: MoneyReader(column, currency, conventions.get(column.name, "."), self._options, self._warnings)
            for column in self._columns
            if column.type == "money"
        }
        readers = {
            column.name: ColumnReader(column, conventions.get(column.name, ""), self._grid, self._warnings)
            for column in self._columns
            if column not in (*money, currency)
        }
        for block in self._survey.blocks():
            self._survey.shifts.warn(block)
            problems: Problems = {}
            values = {name: reader.read(block, problems) for name, reader in readers.items()}
            if money:
                amounts, codes = read_amounts(money, block, problems, shows_currencies=self._grid.shows_currencies)
                values |= amounts | ({currency.name: codes} if currency else {})
            elif currency:
                values[currency.name] = read_currencies(block, currency, self._options, problems)
            self._distrust(block, values, problems)
            rows = map(list, zip(*(values[column.name] for column in self._columns), strict=True))
            yield zip(block.lines, rows, map(problems.get, range(len(block.rows)), repeat(())), strict=True)
        if money:
            above = (each for each in self.skipped if each.line < self._header.line)
            warn_of_titles(above, {code for each in money.values() for code in each.currencies_used}, self._warnings)

    def _distrust(self, block: Block, values: dict[str, list[Any]], problems: Problems) -> None:
        """Texts stay, to show which line it is. A date or a number that may be another column's does not."""
        typed = [column for column in self._columns if column.type not in ("text", "identifier")]
        blamed = min(self._columns, key=lambda column: column.type != "money")
        for index, message in block.doubts.items():
            for column in typed:
                values[column.name][index] = None
            problems[index] = [Problem(blamed.name, line_text(block.rows[index]), message)]
