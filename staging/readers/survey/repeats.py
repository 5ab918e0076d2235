"""A document's total that is repeated on each of its lines, which `--group-lines` would multiply."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, combinations

from django.utils.translation import gettext as _

from staging.readers.contract import Column
from staging.readers.formats.grid import Row
from staging.readers.layout.block import Block, Check, Question
from staging.readers.layout.headers import Header
from staging.readers.layout.lines import TOTAL_WORD
from staging.readers.messages import quote
from staging.readers.numbers import any_number

MOST_LINES_KEPT = 10_000
MOST_COLUMNS_PAIRED = 30


class RepeatedTotal(Check):
    def __init__(self, amount: Column, columns: Sequence[Column], header: Header, has_control_total: bool) -> None:
        self._amount, self._header, self._has_control_total = amount, header, has_control_total
        self._keys = [column for column in columns if column.required and column.type in ("text", "identifier")]
        self._documents: dict[tuple[str, ...], dict[int, Row]] = defaultdict(dict)  # Each document's rows are by line.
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

    def questions(self) -> Iterator[Question]:
        position, title = self._header.positions.get(self._amount.name, 0), self._header.title(self._amount)
        several = [rows for rows in self._documents.values() if len(rows) > 1]
        repeating = [rows for rows in several if len({row[position] for row in rows.values()}) == 1]
        for rows in repeating if len(repeating) * 2 > len(several) else ():
            if parts := self._parts_of(list(rows.values()), position):
                if len(parts) == 1:
                    doubt = _(
                        "Column {column} repeats one total on each line of a document, as on line {line}, and "
                        "{part_column} adds up to it."
                    ).format(column=quote(title), line=min(rows), part_column=quote(parts[0]))
                else:
                    doubt = _(
                        "Column {column} repeats one total on each line of a document, as on line {line}, and "
                        "{part_column} with {other_part_column} adds up to it."
                    ).format(
                        column=quote(title),
                        line=min(rows),
                        part_column=quote(parts[0]),
                        other_part_column=quote(parts[1]),
                    )
                remedy = _(
                    "Grouping would count the total on each line. "
                    "Leave out --group-lines, or name a column that has each line's own amount with --map."
                )
                yield Question(f"{doubt} {remedy}", self._amount.name)
                return
        is_always_repeated = bool(several) and len(repeating) == len(several)
        if is_always_repeated and (len(several) > 2 or TOTAL_WORD.search(title)) and not self._has_control_total:
            yield Question(
                _(
                    "Column {column} is the same on all the lines of each document, as on line {line}. If it is the "
                    "document's total, leave out --group-lines. If it is not, confirm the sum with --expect-total."
                ).format(column=quote(title), line=min(repeating[0])),
                self._amount.name,
            )

    def _parts_of(self, rows: list[Row], position: int) -> list[str]:
        """Return the name of an unread column that adds up to the amount, or of two that do, such as net and tax."""
        total = any_number(rows[0][position])
        others = [each for each in self._header.unread if {row[each].strip() for row in rows} != {"1"}]
        sums = {each: abs(sum((any_number(row[each]) for row in rows), Decimal(0))) for each in others}
        paired = [each for each in sums if sums[each]][:MOST_COLUMNS_PAIRED]
        for parts in chain(combinations(sums, 1), combinations(paired, 2)):
            if total and abs(sum(sums[each] for each in parts) - abs(total)) < Decimal("0.005"):
                return [self._header.names[each] for each in parts]
        return []
