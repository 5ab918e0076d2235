"""A file read twice: a survey that settles every question or refuses, then a stream of values."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from batchjobs.kit.refusals import Refusal

from .block import Block
from .contract import DATE_TYPES, NUMBER_TYPES, Column, Problem, ReadOptions, Skipped
from .conventions import DateOrder, DecimalMark, Evidence
from .currencies import currency_named
from .dates import ORDERS
from .grid import Batch, Grid, check_cell_lengths
from .headers import Header, HeaderMatcher, titles
from .layout import Layout
from .locate import locate_table
from .messages import Warnings, line_text, quote
from .money import MoneyReader, read_currencies
from .numbers import MARKS
from .totals import confirmed_totals, first_sum
from .truncation import check_ending
from .values import ColumnReader, Problems

Record = tuple[int, list[Any], Sequence[Problem]]


def read_table(path: Path, columns: Sequence[Column], options: ReadOptions) -> "Table":
    """Survey the whole file, or raise Refusal. The file must stay in place until its records have been read."""
    _check_options(options)
    matcher = HeaderMatcher(columns, options.mapping)
    warnings = Warnings()
    try:
        grid, header = locate_table(path, matcher, options, warnings)
    except OSError as error:
        raise Refusal(f"The file {quote(path.name)} cannot be opened: {error.strerror}.") from error
    try:
        return Table(grid, header, matcher, columns, options, warnings)
    except Refusal as refusal:
        refusal.details["headers"] = titles(header.cells)
        raise


def _check_options(options: ReadOptions) -> None:
    if options.date_order not in ("", *ORDERS):
        raise Refusal(f"--date-order must be dmy or mdy, not {quote(options.date_order)}.")
    if options.decimal_mark not in ("", *MARKS):
        raise Refusal(f"--decimal-mark must be a point or a comma, not {quote(options.decimal_mark)}.")
    for source, code in (("--currency", options.currency), ("The default currency", options.fallback_currency)):
        if code and currency_named(code) is None:
            raise Refusal(f"{source} {quote(code)} is not a currency code such as EUR.")


class Table:
    def __init__(
        self,
        grid: Grid,
        header: Header,
        matcher: HeaderMatcher,
        columns: Sequence[Column],
        options: ReadOptions,
        warnings: Warnings,
    ) -> None:
        self.headers = titles(header.cells)
        self.mapping = {column.name: header.title(column) for column in columns if column.name in header.positions}
        self.lines = 0
        self.skipped: list[Skipped] = []
        self.warnings = warnings.messages
        self._grid = grid
        self._header = header
        self._layout = Layout(header, matcher, warnings)
        self._columns = columns
        self._options = options
        self._warnings = warnings
        self._conventions: dict[str, str] = {}
        self._survey()

    def records(self) -> Iterator[Record]:
        """Each data line's number, its values in the order of the columns, and its problems."""
        return chain.from_iterable(self._record_blocks())

    def _blocks(self) -> Iterator[Block]:
        return self._layout.another_pass().blocks(self._grid.batches())

    def _checked_batches(self) -> Iterator[Batch]:
        for batch in self._grid.batches():
            check_cell_lengths(batch, self._options.limits.cell_length)
            yield batch

    def _survey(self) -> None:
        undecided = self._undecided_columns()
        layout = self._layout
        last_blocks: deque[Block] = deque(maxlen=2)
        for block in layout.blocks(self._checked_batches()):
            self.lines += len(block.rows)
            last_blocks.append(block)
            for column, evidence in undecided.items():
                cells = block.cells(column)
                for index in block.overlong:
                    cells[index] = ""
                evidence.observe(block.lines, cells)
        check_ending(self._grid.unterminated_line, layout, last_blocks, self._columns, self._warnings)
        self._conventions |= {column.name: evidence.decide(self._warnings) for column, evidence in undecided.items()}
        self.skipped = layout.skipped
        if layout.possible_totals:
            self._settle_totals(layout.possible_totals)
        if layout.labelled_totals:
            self._warn_of_total(layout.labelled_totals)

    def _undecided_columns(self) -> dict[Column, Evidence]:
        undecided: dict[Column, Evidence] = {}
        for column in self._columns:
            if column.type in DATE_TYPES + NUMBER_TYPES:
                is_date = column.type in DATE_TYPES
                if given := self._options.date_order if is_date else self._options.decimal_mark:
                    self._conventions[column.name] = given
                else:
                    undecided[column] = (DateOrder if is_date else DecimalMark)(self._header.title(column))
        return undecided

    def _summed_column(self) -> Column:
        numbers = [column for column in self._columns if column.type in NUMBER_TYPES]
        return min(numbers, key=lambda each: (each.name not in self.mapping, each.type != "money"))

    def _warn_of_total(self, labelled: set[int]) -> None:
        column = self._summed_column()
        if line := first_sum(self._blocks(), column, self._conventions[column.name], labelled):
            self._warnings.once(
                "complete total",
                f"Line {line} says total and is the sum of lines above it. It was read as data, since it has all "
                "that a row needs. If it is a total, delete it and any like it from the file.",
            )

    def _settle_totals(self, possible: dict[int, bool]) -> None:
        column, breaks = self._summed_column(), {each.line for each in self.skipped}
        totals = confirmed_totals(self._blocks(), column, self._conventions[column.name], possible, breaks)
        self._layout.totals = {each.line for each in totals}
        self.lines -= len(totals)
        self.skipped = sorted(self.skipped + totals)
        if line := min(possible.keys() - self._layout.totals, default=0):
            message = f"Line {line} looks like a total but is not the sum of the lines above, so it was read as data."
            self._warnings.once("false total", message)

    def _record_blocks(self) -> Iterator[Iterator[Record]]:
        amount = next((column for column in self._columns if column.type == "money"), None)
        currency = next((column for column in self._columns if column.type == "currency"), None)
        money = None
        if amount:
            mark, formats = self._conventions[amount.name], self._grid.currency_formats
            money = MoneyReader(amount, currency, mark, formats, self._options, self._warnings)
        readers = {
            column.name: ColumnReader(column, self._conventions.get(column.name, ""), self._warnings)
            for column in self._columns
            if column not in (amount, currency)
        }
        for block in self._blocks():
            problems: Problems = {}
            values = {name: reader.read(block, problems) for name, reader in readers.items()}
            if amount and money:
                values[amount.name], codes = money.read(block, problems)
                if currency:
                    values[currency.name] = codes
            elif currency:
                values[currency.name] = read_currencies(block, currency, self._options, problems)
            self._distrust_overlong(block, values, problems)
            rows = map(list, zip(*(values[column.name] for column in self._columns), strict=True))
            yield zip(block.lines, rows, map(problems.get, range(len(block.rows)), repeat(())), strict=True)

    def _distrust_overlong(self, block: Block, values: dict[str, list[Any]], problems: Problems) -> None:
        """Texts stay, to show which line it is. A date or a number that may be another column's does not."""
        typed = [column for column in self._columns if column.type not in ("text", "identifier")]
        blamed = min(self._columns, key=lambda column: column.type != "money")
        for index, row in block.overlong.items():
            for column in typed:
                values[column.name][index] = None
            message = (
                f"The line has {len(row)} cells where the header has {len(block.header.cells)}, so its values may be "
                f'in the wrong columns: "{line_text(row)}". A cell that holds the delimiter needs quotation marks.'
            )
            problems[index] = [Problem(blamed.name, line_text(row), message)]
