"""A file read twice: a survey that settles how it is written or finds what to ask, and then a stream of values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

from django.utils.translation import gettext as _

from batchjobs.kit.spelling.numbers import unambiguous
from staging.readers.formats.records import RecordGrid
from staging.readers.layout.block import Block
from staging.readers.layout.headers import HeaderMatcher, position_named, positions_named
from staging.readers.layout.locate import Candidate
from staging.readers.survey.first_pass import Survey
from staging.readers.values.cells import ColumnReader, Problems
from staging.readers.values.money import MoneyReader, read_amounts, read_currencies

from .contract import Column, Problem, ReadOptions
from .messages import Warnings, line_text, quote

Record = tuple[int, list[Any], Sequence[Problem]]


class Table:
    """A file that has been surveyed. Its records can be trusted only if `questions` is empty."""

    def __init__(self, found: Candidate, columns: Sequence[Column], options: ReadOptions, warnings: Warnings) -> None:
        matcher = HeaderMatcher(columns, options.mapping)
        self.found, self.columns, self.options = found, columns, options
        self._header, self._warnings = matcher.header(found.line, found.row), warnings
        self._survey = survey = Survey(found.grid, self._header, matcher, options, warnings)
        self.first_values = found.first_values()
        self.mapping = {each.name: self._header.title(each) for each in columns if each.name in self._header.positions}
        self.lines, self.skipped = survey.lines, survey.skipped
        self.questions, self.likely_sign = survey.questions, survey.likely_sign
        # These name each line's file in a ZIP.
        self.members = found.grid.members if isinstance(found.grid, RecordGrid) else {}
        self._holds = found.grid.holds if isinstance(found.grid, RecordGrid) else {}
        # A problem with a whole line is reported on its amount, so that a person must confirm the amount.
        self._blamed = min(columns, key=lambda column: (column.type != "money", column.name not in self.mapping))
        self._currency = next((column for column in columns if column.type == "currency"), None)
        self._money = {
            column: MoneyReader(
                column,
                self._currency,
                survey.conventions.get(column.name, "."),
                options,
                negated=survey.has_negative_credits and column.name == "credit",
            )
            for column in columns
            if column.type == "money"
        }
        self._readers = {
            column.name: ColumnReader(column, survey.conventions.get(column.name, ""), found.grid, options, warnings)
            for column in columns
            if column not in (*self._money, self._currency)
        }

    @property
    def warnings(self) -> list[str]:
        """The warnings so far. The list is complete only once all the records have been read."""
        return self._warnings.messages

    def records(self) -> Iterator[Record]:
        """Yield each data line's number, its values in the order of the columns, and its problems."""
        return chain.from_iterable(map(self._records_of, self._survey.blocks()))

    def _records_of(self, block: Block) -> Iterator[Record]:
        records = self._read(block)
        if not (offset := self.options.export.offset):
            return records
        # A line with two accounts is read once for each. The second gets the opposite amount.
        positions = {name: position_named(title, block.header) for name, title in offset.items()}
        header = replace(block.header, positions=block.header.positions | positions)
        return chain.from_iterable(zip(records, self._read(replace(block, header=header), opposite=True), strict=True))

    def _read(self, block: Block, *, opposite: bool = False) -> Iterator[Record]:
        problems: Problems = {}
        values = {name: reader.read(block, problems) for name, reader in self._readers.items()}
        if self._money:
            amounts, codes = read_amounts(self._money, block, problems)
            if opposite:
                amounts = {name: [each and -each for each in column] for name, column in amounts.items()}
            values |= amounts | ({self._currency.name: codes} if self._currency else {})
        elif self._currency:
            values[self._currency.name] = read_currencies(block, self._currency, self.options, problems)
        for index, reason in self._held(block):
            amount = values[self._blamed.name][index]
            if amount is not None:
                problems.setdefault(index, []).append(Problem(self._blamed.name, unambiguous(amount), reason))
        self._clear_doubtful_lines(block, values, problems)
        rows = map(list, zip(*(values[column.name] for column in self.columns), strict=True))
        return zip(block.lines, rows, map(problems.get, range(len(block.rows)), repeat(())), strict=True)

    def _held(self, block: Block) -> Iterator[tuple[int, str]]:
        """Yield the index and reason of each line that keeps its values, but waits in Error to be confirmed."""
        if self._holds:
            yield from ((index, self._holds[line]) for index, line in enumerate(block.lines) if line in self._holds)
        for title, pattern in self.options.export.hold.items():
            for position in positions_named(title, block.header.cells):
                for index, cell in enumerate(block.at(position)):
                    if re.fullmatch(pattern, cell.strip()):
                        yield (
                            index,
                            _(
                                "Column {column} holds {cell}, which changes what the line means. "
                                "Enter the amounts that are to be posted."
                            ).format(column=quote(title), cell=quote(cell)),
                        )

    def _clear_doubtful_lines(self, block: Block, values: dict[str, list[Any]], problems: Problems) -> None:
        """Clear all but the texts of doubtful lines, whose cells may have shifted. The texts show which line it is."""
        typed = [column for column in self.columns if column.type not in ("text", "identifier")]
        for index, message in block.doubts.items():
            for column in typed:
                values[column.name][index] = None
            problems[index] = [Problem(self._blamed.name, line_text(block.rows[index]), message)]
