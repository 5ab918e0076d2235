"""The first pass over a table. It settles how each column is written and which lines are totals, or asks."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.dates import lacks_year
from batchjobs.kit.text import first_of
from staging.readers.contract import DATE_TYPES, NONE, NUMBER_TYPES, Column, ReadOptions
from staging.readers.formats.grid import Batch, Grid, check_sizes
from staging.readers.formats.records import RecordGrid
from staging.readers.layout.block import Block, Check, Question
from staging.readers.layout.headers import Header, HeaderMatcher, titles
from staging.readers.layout.shifts import ShiftFinder
from staging.readers.layout.totals import confirmed_totals, false_totals, sums_among
from staging.readers.layout.truncation import check_ending
from staging.readers.layout.walk import Layout, RecordLayout
from staging.readers.messages import Questions, Warnings, quote
from staging.readers.survey.doubts import Doubts, NegativeCredits, VoucherNumbers
from staging.readers.survey.repeats import RepeatedTotal
from staging.readers.values.conventions import DateOrder, DecimalMark, Evidence
from staging.readers.values.signs import SignSearch


class Survey:
    def __init__(
        self, grid: Grid, header: Header, matcher: HeaderMatcher, options: ReadOptions, warnings: Warnings
    ) -> None:
        self._grid, self._header, self._options = grid, header, options
        self._columns = matcher.columns
        self._amounts = [each for each in self._columns if each.type == "money" and each.name in header.positions]
        self._shifts = ShiftFinder(next(iter(self._amounts), None))
        self.lines = 0
        self.conventions: dict[str, str] = {}  # This holds each field's date order or decimal mark.
        self.questions: list[Question] = []
        if isinstance(grid, RecordGrid):
            self._layout: Layout = RecordLayout(grid, header, matcher, options)
        else:
            self._layout = Layout(grid, header, matcher, options)
        checks = list(self._checks(warnings))
        self._read_through(checks)
        self.skipped = sorted(self._layout.skipped)
        for check in checks:
            if isinstance(check, Doubts):
                check.observe_titles(each for each in self.skipped if each.line < header.line)
            self.questions += check.questions()
        self.likely_sign = next((each.likely_sign for each in checks if isinstance(each, SignSearch)), "")
        self.has_negative_credits = any(isinstance(each, NegativeCredits) and each.are_all_negative for each in checks)
        self._settle_totals()

    def blocks(self) -> Iterator[Block]:
        """Read the data lines again, from the start."""
        for block in self._layout.another_pass().blocks(islice(self._grid.batches(), self._options.most_batches)):
            self._options.check_time()
            self._shifts.mark(block)
            yield block

    def _read_through(self, checks: list[Check]) -> None:
        undecided = self._undecided_columns()
        last_blocks: deque[Block] = deque(maxlen=2)
        for block in self._layout.blocks(self._checked_batches()):
            if not (self.lines or self._options.year_starts):
                self.questions += self._missing_years(block)
            self.lines += len(block.rows)
            last_blocks.append(block)
            self._observe(block, undecided, checks)
        for column, evidence in undecided.items():
            try:
                self.conventions[column.name] = evidence.decide()
            except Refusal as refusal:
                self.conventions[column.name] = evidence.choices[0]
                self.questions.append(Question(str(refusal)))
        if doubt := check_ending(self._grid.unterminated_line, self._layout, last_blocks, self._columns):
            self._ask_for_control(" ".join([doubt, _("If it is whole, end that line with a line break.")]))
        if line := self._grid.swallowing_line:
            self._ask_for_control(
                _(
                    "A quoted cell on line {line} runs on over what looks like another line of the table. "
                    "Remove any stray quotation mark."
                ).format(line=line)
            )

    def _ask_for_control(self, doubt_and_remedy: str) -> None:
        """Ask about the doubt, unless the user gave a control total or count, which will reveal missing lines."""
        if not (self._options.has_control_total or self._options.has_control_count):
            if self._amounts:
                control = _("Or give the right total with --expect-total.")
            else:
                control = _("Or give the right number of lines with --expect-lines.")
            self.questions.append(Question(f"{doubt_and_remedy} {control}"))

    def _checked_batches(self) -> Iterator[Batch]:
        for batch in islice(self._grid.batches(), self._options.most_batches):
            self._options.check_time()
            check_sizes(batch, self._options.limits)
            yield batch

    def _observe(self, block: Block, undecided: dict[Column, Evidence], checks: list[Check]) -> None:
        if not isinstance(self._grid, RecordGrid):
            self._shifts.learn(block)
            self._shifts.mark(block)
        if (block := block.without(block.doubts)).rows:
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

    def _checks(self, warnings: Warnings) -> Iterator[Check]:
        amounts, options = self._amounts, self._options
        if not amounts:
            return
        yield Doubts(amounts, self._columns, options, warnings)
        if len(amounts) > 1 and options.sign not in ("", NONE):
            raise Questions([_("The file has a column for debits and one for credits, so --sign does not apply.")])
        if len(amounts) == 1 and options.sign != NONE:
            yield SignSearch(amounts[0], options, warnings)
        if len(amounts) == 2 and options.clues.voucher_key:
            yield NegativeCredits(*amounts)
        if options.group_lines:
            yield RepeatedTotal(amounts[0], self._columns, self._header, options.has_control_total)
        for column in self._columns:
            if column.name in options.clues.voucher_key[-1:] and column.name not in options.mapped_by_user:
                yield VoucherNumbers(column)

    def _missing_years(self, block: Block) -> Iterator[Question]:
        for column in self._columns:
            if column.type in DATE_TYPES and (cells := titles(block.cells(column))) and all(map(lacks_year, cells)):
                yield Question(
                    _(
                        "The dates in column {column} have no year, as in {cell}. Export the file with whole dates."
                    ).format(column=quote(block.header.title(column)), cell=quote(cells[0]))
                )

    def _arguments_for_sums(self) -> tuple[Iterator[Block], Column, str]:
        numbers = [column for column in self._columns if column.type in NUMBER_TYPES]
        column = min(numbers, key=lambda each: (each.name not in self._header.positions, each.type != "money"))
        return self.blocks(), column, self.conventions[column.name]

    def _settle_totals(self) -> None:
        layout, options = self._layout, self._options
        doubtful: list[int] = []
        if possible := layout.possible_totals:
            totals = confirmed_totals(*self._arguments_for_sums(), possible, {each.line for each in self.skipped})
            layout.totals = {each.line for each in totals}
            self.lines -= len(totals)
            self.skipped = sorted(self.skipped + totals)
            doubtful += layout.complete_lines & possible.keys() - layout.totals
            # Where cells are filled down, an amount alone is what a further line of a document looks like.
            if options.fill_down and (bare := sorted(line for line in layout.totals if not possible[line])):
                self._ask_for_control(
                    _(
                        "The amount on line {line} is the sum of the lines above, and would be skipped as their "
                        "total. If it is a line of its own, fill in its other cells."
                    ).format(line=bare[0])
                )
        if layout.labelled_totals:
            doubtful += sums_among(*self._arguments_for_sums(), layout.labelled_totals)
        if doubtful and NONE not in options.skip:
            self.questions.append(
                Question(
                    _(
                        # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                        "Line {lines} looks like a total, but has all that a row needs. "
                        "Leave it out with --skip COLUMN=VALUE, or give --skip none to post it."
                    ).format(lines=first_of(sorted(doubtful), 10))
                )
            )
        # The file's own totals may or may not count signs and lines in the way that the options do.
        is_as_written = options.sign in ("", NONE) and set(options.skip) <= {NONE} and not self.likely_sign
        if layout.stated_totals and is_as_written and not options.most_batches:
            false = false_totals(*self._arguments_for_sums(), layout.stated_totals)
            if false:
                self._ask_for_control(
                    _(
                        "The total on line {line} is not the sum of the amounts above it. "
                        "See that no line is missing and that the right column is read."
                    ).format(line=false[0])
                )
