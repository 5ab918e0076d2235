"""A document's total that is repeated on each of its lines, which `--group-lines` would multiply."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, combinations

from .block import Block, Check
from .contract import Column
from .grid import Row
from .headers import Header
from .messages import Warnings, flag, quote
from .numbers import any_number
from .wording import TOTAL_WORD

MOST_LINES_KEPT = 10_000
MOST_COLUMNS_PAIRED = 30


class RepeatedTotal(Check):
    def __init__(self, amount: Column, columns: Sequence[Column], header: Header, warnings: Warnings) -> None:
        self._amount, self._header, self._warnings = amount, header, warnings
        self._keys = [column for column in columns if column.required and column.type in ("text", "identifier")]
        self._documents: dict[tuple[str, ...], dict[int, Row]] = defaultdict(dict)  # each with its rows by line
        self._kept = 0

    def observe(self, block: Block) -> None:
        if self._kept > MOST_LINES_KEPT or block.header.positions != self._header.positions or not self._keys:
            return
        for line, row, *document in zip(block.lines, block.rows, *map(block.cells, self._keys), strict=True):
            if all(document):
                self._documents[tuple(document)][line] = row
        if len(self._documents) > MOST_LINES_KEPT:
            self._documents = defaultdict(dict, {key: rows for key, rows in self._documents.items() if len(rows) > 1})
        self._kept = sum(len(rows) for rows in self._documents.values() if len(rows) > 1)

    def questions(self) -> Iterator[str]:
        position, title = self._header.positions.get(self._amount.name, 0), self._header.title(self._amount)
        several = [rows for rows in self._documents.values() if len(rows) > 1]
        repeating = [rows for rows in several if len({row[position] for row in rows.values()}) == 1]
        for rows in repeating if len(repeating) * 2 > len(several) else ():
            if parts := self._parts_of(list(rows.values()), position):
                remedy = "Leave out --group-lines, so that one line of each document is posted."
                if len(parts) == 1:
                    remedy = f"Give {flag('map', f'{self._amount.name}={parts[0]}')}."
                yield (
                    f"Column {quote(title)} repeats one total on each line of a document, as on line {min(rows)}, and "
                    f"{' with '.join(map(quote, parts))} adds up to it. Grouping would count the total on each line. "
                    f"{remedy}"
                )
                return
        if len(repeating) == len(several) and (len(several) > 2 or TOTAL_WORD.search(title)):
            self._warnings.on_lines(
                "repeated total",
                f"Column {quote(title)} is the same on all the lines of each document, and they were added up. "
                "Check that it is not the document's total.",
                sorted(line for rows in repeating for line in rows),
            )

    def _parts_of(self, rows: list[Row], position: int) -> list[str]:
        """The unread column that adds up to the amount, or the two that do, as net amounts and their tax."""
        total = any_number(rows[0][position])
        others = [each for each in self._header.unread if {row[each].strip() for row in rows} != {"1"}]
        sums = {each: abs(sum((any_number(row[each]) for row in rows), Decimal(0))) for each in others}
        paired = [each for each in sums if sums[each]][:MOST_COLUMNS_PAIRED]
        for parts in chain(combinations(sums, 1), combinations(paired, 2)):
            if total and abs(sum(sums[each] for each in parts) - abs(total)) < Decimal("0.005"):
                return [self._header.names[each] for each in parts]
        return []
