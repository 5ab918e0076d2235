"""One pass over a grid that parts its data lines from titles, further headers, notes and totals."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy

from django.utils.translation import gettext as _
from django.utils.translation import pgettext, pgettext_lazy

from batchjobs.kit.language import Words
from batchjobs.kit.refusals import Refusal
from staging.readers.contract import NONE, NUMBER_TYPES, Column, ReadOptions, Skipped
from staging.readers.formats.grid import MERGED, Batch, Grid, MergedCell, Row, is_empty
from staging.readers.formats.records import RecordGrid
from staging.readers.layout.block import Block
from staging.readers.layout.headers import Header, HeaderMatcher, key, position_named
from staging.readers.layout.lines import DIGIT, SKIPPED, Line, LineJudge, is_total_label
from staging.readers.messages import line_text, quote


class Layout:
    def __init__(self, grid: Grid, header: Header, matcher: HeaderMatcher, options: ReadOptions) -> None:
        self.totals: set[int] = set()  # These lines of possible_totals proved to be totals.
        self._first_header = header
        self._matcher = matcher
        self._fill_down = options.fill_down
        self._examines_all = bool(options.fill_down) or grid.has_merged_cells
        self._skip_rules = [rule.rpartition("=")[::2] for rule in options.skip if rule != NONE]
        self._export = options.export
        self._plain_runs: set[int] = set()  # Runs that start on these lines are all data, so are not judged again.
        self._restart()

    def _restart(self) -> None:
        self.skipped: list[Skipped] = []
        self.possible_totals: dict[int, bool] = {}  # By line, this says whether the line has only a label.
        self.complete_lines: set[int] = set()  # These lines of possible_totals would post if they were data.
        self.labelled_totals: set[int] = set()  # These lines say "total", but have all that a row needs.
        self.stated_totals: dict[int, tuple[Header, Row]] = {}  # These lines were skipped for their label.
        self.short_lines: list[int] = []  # Only two are kept, which shows whether a short line is the only one.
        self._last_gap = 0
        self._last_values: list[str] = []
        self._adopt(self._first_header)

    def _adopt(self, header: Header) -> None:
        self._header = header
        self._keys = list(map(key, header.cells))
        self._judge = LineJudge(header, self._matcher.columns, self._matcher.required)
        self._filler = Filler(header, self._matcher.columns, self._fill_down)
        self._width = 0

    def another_pass(self) -> "Layout":
        layout = copy(self)
        layout._restart()
        return layout

    def blocks(self, batches: Iterator[Batch]) -> Iterator[Block]:
        for lines, rows in batches:
            done = bisect_right(lines, self._first_header.line)
            for line, row in zip(lines[:done], rows, strict=False):
                if line < self._first_header.line and not is_empty(row):
                    self._skip_title(line, row)
            while done < len(rows):
                block = Block(self._header)
                done += self._fill(block, lines[done:], rows[done:])
                if (block := self._leave_out(block)).rows:
                    yield block

    def _leave_out(self, block: Block) -> Block:
        reasons = {index: reason for index, reason in self._unwanted(block) if index not in block.doubts}
        for index, reason in reasons.items():
            self.skipped.append(Skipped(block.lines[index], reason, line_text(block.rows[index])))
            self.possible_totals.pop(block.lines[index], None)
            self.labelled_totals.discard(block.lines[index])
        return block.without(reasons)

    def _unwanted(self, block: Block) -> Iterator[tuple[int, Words]]:
        """Yield the index and reason of each line that --skip names, or that its export is known not to need."""
        for name, value in self._skip_rules:
            reason = pgettext("why a line is skipped", "{column} is {value}").format(column=name, value=value)
            for index, cell in enumerate(block.at(position_named(name, block.header, "--skip"))):
                if cell.strip().casefold() == value.strip().casefold():
                    yield index, reason
        for index, row in enumerate(block.rows if self._export.repeats_totals else ()):
            if (values := [row[position] for position in block.header.positions.values()]) == self._last_values:
                yield index, pgettext_lazy("why a line is skipped", "further line of the document above")
            self._last_values = values
        if self._export.skips_lines_without_amounts:
            amounts = zip(*(block.cells(each) for each in self._matcher.columns if each.type == "money"), strict=True)
            yield from (
                (index, pgettext_lazy("why a line is skipped", "no amount"))
                for index, cells in enumerate(amounts)
                if not "".join(cells).strip()
            )

    def _fill(self, block: Block, lines: Sequence[int], rows: list[Row]) -> int:
        """Take the data among these rows, as far as the next different header. Returns how many were used up."""
        self._width = self._width or self._usual_width(rows)
        rows_to_judge: Sequence[int] = range(len(rows))
        if not self._examines_all:
            rows_to_judge = () if lines[0] in self._plain_runs else self._judge.rows_to_judge(rows, self._width)
        if not rows_to_judge:
            self._plain_runs.add(lines[0])
        done = 0
        for index in rows_to_judge:
            block.lines += lines[done:index]
            block.rows += rows[done:index]
            done = index + 1
            self._examine(block, lines[index], rows[index])
            if self._header is not block.header:
                return done
        block.lines += lines[done:]
        block.rows += rows[done:]
        return len(rows)

    def _usual_width(self, rows: list[Row]) -> int:
        """Return the width of the data lines, which is the header's unless they all end with an extra delimiter."""
        width = len(self._header.cells)
        widths = [len(row) for row in rows if len(row) >= width and DIGIT.search("".join(row))]
        return min(widths) if len(widths) > 1 else width

    def _examine(self, block: Block, line: int, cells: Row) -> None:
        if is_empty(cells):
            self._last_gap = line
            return
        row = cells + [""] * (self._width - len(cells))
        if not self._judge.has_value(row) and self._took_as_header(line, cells, row):
            return
        if (verdict := self._verdict(line, row)) in SKIPPED:
            self._last_gap = line
            self.skipped.append(Skipped(line, SKIPPED[verdict], line_text(row)))
            return
        if verdict is Line.TOTAL_IF_SUM:
            self.possible_totals[line] = self._judge.has_only_label(row)
            if self._judge.is_complete(row):
                self.complete_lines.add(line)
        elif verdict is Line.DATA_THAT_SAYS_TOTAL:
            self.labelled_totals.add(line)
        if len(cells) > self._width:
            block.doubts[len(block.rows)] = _(
                "The line has {count} cells where the header has {expected}, so its values may be in the wrong "
                'columns: "{text}". A cell that holds the delimiter needs quotation marks.'
            ).format(count=len(cells), expected=len(self._header.cells), text=line_text(cells))
        elif len(cells) < self._header.named_width:
            block.short[len(block.rows)] = self._header.named_width - len(cells)
            self.short_lines = [*self.short_lines, line][:2]
        self._filler.fill(row)
        block.lines.append(line)
        block.rows.append(row)

    def _verdict(self, line: int, row: Row) -> Line:
        if self._examines_all and self._filler.is_merged_whole(row):
            return Line.MERGED
        if self._fill_down and self._filler.took_as_heading(row):
            return Line.HEADING
        verdict = Line.TOTAL if line in self.totals else self._judge.judge(row, after_gap=self._last_gap == line - 1)
        if verdict in SKIPPED:
            self._filler.interrupt(row, everywhere=verdict is Line.NOTE)
        if verdict is Line.TOTAL and line not in self.totals:
            self.stated_totals[line] = self._header, row
        return verdict

    def _took_as_header(self, line: int, cells: Row, row: Row) -> bool:
        found = self._matcher.candidates(cells) if self._matcher.may_be_header(cells) else {}
        if self._matcher.is_complete(found) and not self._is_namesake(cells):
            header = self._matcher.header(line, cells)
            self.skipped.append(
                Skipped(line, pgettext_lazy("why a line is skipped", "repeated header"), line_text(cells))
            )
            if cells != self._header.cells:
                self._adopt(header)
            return True
        named = [row[positions[0]] for field, positions in found.items() if field not in self._matcher.by_place]
        is_heading = len(named) > 1 and not DIGIT.search("".join(named))
        after_gap = self._last_gap == line - 1 > 0
        if (is_heading and not self._is_namesake(cells)) or (after_gap and self._judge.could_be_header(row)):
            raise Refusal(
                _(
                    "Line {line} starts another table, whose columns do not match the first: {text}. "
                    "Give it the same headers, or move it to a file of its own."
                ).format(line=line, text=quote(line_text(cells)))
            )
        return False

    def _is_namesake(self, cells: Row) -> bool:
        """Return whether a row only resembles a header, as an item called "Name" does where one title is enough."""
        by_title = [column for column in self._matcher.required if column.name not in self._matcher.by_place]
        return len(by_title) < 2 and list(map(key, cells)) != self._keys

    def _skip_title(self, line: int, row: Row) -> None:
        if self._judge.is_record(row + [""] * len(self._header.cells)):
            raise Refusal(
                _(
                    "Line {line} looks like data but stands above the header on line {header_line}. "
                    "Move the header to the top, or delete the line."
                ).format(line=line, header_line=self._header.line)
            )
        self.skipped.append(Skipped(line, pgettext_lazy("why a line is skipped", "above the header"), line_text(row)))


class RecordLayout(Layout):
    """The layout of a reader's records, which are all data."""

    def __init__(self, grid: RecordGrid, header: Header, matcher: HeaderMatcher, options: ReadOptions) -> None:
        super().__init__(grid, header, matcher, options)
        self.skipped, self._faults = list(grid.skipped), grid.faults

    def _fill(self, block: Block, lines: Sequence[int], rows: list[Row]) -> int:
        for row in rows if self._fill_down else ():
            self._filler.fill(row)
        block.lines, block.rows = list(lines), rows
        block.doubts = {index: self._faults[line] for index, line in enumerate(lines) if line in self._faults}
        return len(rows)


class Filler:
    def __init__(self, header: Header, columns: Sequence[Column], fill_down: Sequence[str]) -> None:
        positions = {column: header.positions[column.name] for column in columns if column.name in header.positions}
        self._above = {position: "" for column, position in positions.items() if column.name in fill_down}
        self._required = [position for column, position in positions.items() if column.required]
        self._numbers = [position for column, position in positions.items() if column.type in NUMBER_TYPES]

    def took_as_heading(self, row: Row) -> bool:
        """If the row has only cells that are to be filled down, remember them and return True."""
        filled = [position for position, cell in enumerate(row) if cell.strip()]
        is_heading = all(position in self._above and not is_total_label(row[position]) for position in filled)
        if is_heading:
            self._above |= {position: row[position] for position in filled}
        return is_heading

    def is_merged_whole(self, row: Row) -> bool:
        return bool(self._required) and all(isinstance(row[position], MergedCell) for position in self._required)

    def interrupt(self, row: Row, *, everywhere: bool) -> None:
        """Stop filling down the columns that a skipped line fills, as "Total for Acme" does. A note stops them all."""
        self._above |= {position: "" for position in self._above if everywhere or row[position].strip()}

    def fill(self, row: Row) -> None:
        for position, above in self._above.items():
            row[position] = self._above[position] = row[position] if row[position].strip() else above
        for position in self._numbers:
            if isinstance(row[position], MergedCell):
                row[position] = MERGED
