"""The first pass over a table. It settles how each column is written and which lines are totals, or asks."""

from collections import deque
from collections.abc import Iterator

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.dates import lacks_year

from .block import Block, Check
from .cautions import Cautions
from .contract import DATE_TYPES, NUMBER_TYPES, Column, ReadOptions
from .conventions import DateOrder, DecimalMark, Evidence
from .grid import Batch, Grid, check_sizes
from .headers import Header, HeaderMatcher, titles
from .layout import Layout, RecordLayout
from .messages import Questions, Warnings, quote
from .records import RecordGrid
from .repeats import RepeatedTotal
from .shifts import ShiftFinder
from .signs import NO_SIGN, SignSearch
from .totals import confirmed_totals, false_totals, sums_among
from .truncation import check_ending


class Survey:
    def __init__(
        self, grid: Grid, header: Header, matcher: HeaderMatcher, options: ReadOptions, warnings: Warnings
    ) -> None:
        self._grid, self._header, self._options, self._warnings = grid, header, options, warnings
        self._columns = matcher.columns
        self._amounts = [each for each in self._columns if each.type == "money" and each.name in header.positions]
        self._amount = next(iter(self._amounts), None)
        self.lines = 0
        self.conventions: dict[str, str] = {}  # by field: its date order or decimal mark
        self.shifts = ShiftFinder(self._amount, warnings)
        if isinstance(grid, RecordGrid):
            self._layout: Layout = RecordLayout(grid, header, matcher, options, warnings)
        else:
            self._layout = Layout(grid, header, matcher, options, warnings)
        self._look()
        self.skipped = self._layout.skipped
        if self._layout.possible_totals:
            self._settle_totals(self._layout.possible_totals)
        self._warn_of_totals()

    def blocks(self) -> Iterator[Block]:
        """The data again, from the start."""
        for block in self._layout.another_pass().blocks(self._grid.batches()):
            self._options.check_time()
            self.shifts.mark(block)
            yield block

    def _look(self) -> None:
        undecided, checks = self._undecided_columns(), self._checks()
        asked: list[str] = []
        last_blocks: deque[Block] = deque(maxlen=2)
        for block in self._layout.blocks(self._checked_batches()):
            if not self.lines:
                asked += self._missing_years(block)
            self.lines += len(block.rows)
            last_blocks.append(block)
            self._observe(block, undecided, checks)
        check_ending(self._grid.unterminated_line, self._layout, last_blocks, self._columns, self._warnings)
        for column, evidence in undecided.items():
            try:
                self.conventions[column.name] = evidence.decide(self._warnings)
            except Refusal as refusal:
                asked.append(str(refusal))
        if asked := [*asked, *(question for check in checks for question in check.questions())]:
            raise Questions(asked)

    def _checked_batches(self) -> Iterator[Batch]:
        for batch in self._grid.batches():
            self._options.check_time()
            check_sizes(batch, self._options.limits)
            yield batch

    def _observe(self, block: Block, undecided: dict[Column, Evidence], checks: list[Check]) -> None:
        if not isinstance(self._grid, RecordGrid):
            self.shifts.learn(block)
            self.shifts.mark(block)
        self._warnings.on_lines(
            "short lines",
            "Some lines have fewer cells than the header, and the missing ones were read as empty.",
            (block.lines[index] for index in block.short if index not in block.doubts),
        )
        if (block := block.trusted()).rows:
            for column, evidence in undecided.items():
                evidence.observe(block.lines, block.cells(column))
            for check in checks:
                check.observe(block)

    def _undecided_columns(self) -> dict[Column, Evidence]:
        undecided: dict[Column, Evidence] = {}
        for column in self._columns:
            if column.type in DATE_TYPES + NUMBER_TYPES:
                is_date = column.type in DATE_TYPES
                if given := self._options.date_order if is_date else self._options.decimal_mark:
                    self.conventions[column.name] = given
                else:
                    undecided[column] = (DateOrder if is_date else DecimalMark)(self._header.title(column))
        return undecided

    def _checks(self) -> list[Check]:
        if not self._amount:
            return []
        checks: list[Check] = [Cautions(self._amount, self._options, self._warnings)]
        if len(self._amounts) > 1 and self._options.sign not in ("", NO_SIGN):
            raise Questions(["The file has a column for debits and one for credits, so --sign does not apply."])
        if len(self._amounts) == 1 and self._options.sign != NO_SIGN:
            checks.append(SignSearch(self._amount, self._options.sign, self._warnings))
        if self._options.group_lines:
            checks.append(RepeatedTotal(self._amount, self._columns, self._header, self._warnings))
        return checks

    def _missing_years(self, block: Block) -> Iterator[str]:
        for column in self._columns:
            if column.type in DATE_TYPES and (cells := titles(block.cells(column))) and all(map(lacks_year, cells)):
                yield (
                    f"The dates in column {quote(block.header.title(column))} have no year, as in {quote(cells[0])}. "
                    "Export the file with whole dates."
                )

    def _summed(self) -> tuple[Iterator[Block], Column, str]:
        numbers = [column for column in self._columns if column.type in NUMBER_TYPES]
        column = min(numbers, key=lambda each: (each.name not in self._header.positions, each.type != "money"))
        return self.blocks(), column, self.conventions[column.name]

    def _settle_totals(self, possible: dict[int, bool]) -> None:
        totals = confirmed_totals(*self._summed(), possible, {each.line for each in self.skipped})
        self._layout.totals = {each.line for each in totals}
        self.lines -= len(totals)
        self.skipped = sorted(self.skipped + totals)
        # Where cells are filled down, an amount alone is what a further line of a document looks like.
        bare = {line for line, has_label in possible.items() if not has_label and self._options.fill_down}
        self._warnings.on_lines(
            "false total",
            "What looks like a total is not the sum of the lines above, so it was read as data.",
            sorted(possible.keys() - self._layout.totals - bare),
        )
        self._warnings.on_lines(
            "bare total",
            "An amount that is the sum of the lines above was skipped as their total. Check that it is one.",
            sorted(bare & self._layout.totals),
        )

    def _warn_of_totals(self) -> None:
        if self._layout.labelled_totals:
            self._warnings.on_lines(
                "complete total",
                "A line that says total and is the sum of lines above it was read as data, since it has all that a row "
                "needs. If it is a total, delete it from the file.",
                sums_among(*self._summed(), self._layout.labelled_totals),
            )
        if self._layout.stated_totals and self._options.sign in ("", NO_SIGN):
            self._warnings.on_lines(
                "stated total",
                "A total in the file is not the sum of the amounts above it. Check that no line is missing or misread.",
                false_totals(*self._summed(), self._layout.stated_totals),
            )
