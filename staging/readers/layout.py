"""One pass over a grid that parts its data lines from titles, further headers, notes and totals."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from .contract import Column, Refusal, Skipped
from .grid import Batch, Row, is_empty
from .headers import Header, HeaderMatcher, key, titles
from .lines import DIGIT, Line, LineJudge
from .messages import Warnings, line_text, quote


@dataclass
class Block:
    """Data lines under one header, each at least as wide as the header."""

    header: Header
    lines: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    overlong: dict[int, Row] = field(default_factory=dict)  # by index: lines whose cells may have shifted

    def cells(self, column: Column) -> list[str]:
        position = self.header.positions.get(column.name)
        return [""] * len(self.rows) if position is None else list(map(itemgetter(position), self.rows))


class Layout:
    def __init__(self, header: Header, matcher: HeaderMatcher, warnings: Warnings, totals: Container[int] = ()) -> None:
        self.skipped: list[Skipped] = []
        self.possible_totals: dict[int, str] = {}
        self.short_lines: list[int] = []  # the first two: enough to tell a habit from an accident
        self._matcher = matcher
        self._warnings = warnings
        self._totals = totals
        self._first_header_line = header.line
        self._last_gap = 0
        self._adopt(header)

    def _adopt(self, header: Header) -> None:
        self._header = header
        self._keys = list(map(key, header.cells))
        self._judge = LineJudge(header, self._matcher.columns, self._matcher.required)
        self._named_width = max(index for index, cell in enumerate(header.cells) if cell.strip()) + 1
        self._width = 0

    def blocks(self, batches: Iterator[Batch]) -> Iterator[Block]:
        for lines, rows in batches:
            above = sum(line <= self._first_header_line for line in lines) if lines[0] <= self._first_header_line else 0
            for line, row in zip(lines[:above], rows, strict=False):
                if line < self._first_header_line and not is_empty(row):
                    self._skip_title(line, row)
            done = above
            while done < len(rows):
                block = Block(self._header)
                done += self._fill(block, lines[done:], rows[done:])
                if block.rows:
                    self._check_margin(block)
                    yield block

    def _fill(self, block: Block, lines: Sequence[int], rows: list[Row]) -> int:
        """Take the data among these rows, as far as the next different header. Returns how many were used up."""
        self._width = self._width or self._usual_width(rows)
        done = 0
        for index in self._judge.suspects(rows, self._width):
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
        """The header's, unless the program that wrote the file ends every data line with a delimiter."""
        width = len(self._header.cells)
        full = [row for row in rows if len(row) >= width and len(titles(row)) > 1]
        return min(map(len, full)) if len(full) > 1 and all(is_empty(row[width:]) for row in full) else width

    def _examine(self, block: Block, line: int, cells: Row) -> None:
        if is_empty(cells):
            self._last_gap = line
            return
        row = cells + [""] * (self._width - len(cells))
        if not self._judge.has_value(row) and self._took_as_header(line, cells, row):
            return
        verdict = Line.TOTAL if line in self._totals else self._judge.judge(row)
        if verdict in (Line.NOTE, Line.TOTAL):
            self._last_gap = line
            self.skipped.append(Skipped(line, verdict.value, line_text(row)))
            return
        if verdict is Line.TOTAL_IF_SUM:
            self.possible_totals[line] = line_text(row)
        if len(cells) > self._width:
            block.overlong[len(block.rows)] = cells
        elif len(cells) < self._named_width and len(self.short_lines) < 2:
            self.short_lines.append(line)
        block.lines.append(line)
        block.rows.append(row)

    def _took_as_header(self, line: int, cells: Row, row: Row) -> bool:
        found = self._matcher.candidates(cells)
        if self._matcher.is_complete(found) and not self._is_namesake(cells):
            header = self._matcher.header(line, cells)
            self.skipped.append(Skipped(line, "repeated header", line_text(cells)))
            if (header.positions, header.currency) != (self._header.positions, self._header.currency):
                message = f"Line {line} starts a table with other columns. Its lines were read by its own header."
                self._warnings.once("second table", message)
                self._adopt(header)
            elif len(cells) != len(self._header.cells):
                self._adopt(header)
            return True
        is_heading = len(found) > 1 and not DIGIT.search("".join(row[each[0]] for each in found.values()))
        if (is_heading and not self._is_namesake(cells)) or (
            self._last_gap == line - 1 and self._judge.could_be_header(row)
        ):
            raise Refusal(
                f"Line {line} starts another table, whose columns do not match the first: {quote(line_text(cells))}. "
                "Give it the same headers, or move it to a file of its own."
            )
        return False

    def _is_namesake(self, cells: Row) -> bool:
        """Where one column is enough, an item called "Name" is not a header: only the same header again is."""
        return len(self._matcher.required) < 2 and list(map(key, cells)) != self._keys

    def _skip_title(self, line: int, row: Row) -> None:
        if self._judge.is_record(row + [""] * len(self._header.cells)):
            raise Refusal(
                f"Line {line} looks like data but stands above the header on line {self._header.line}. "
                "Move the header to the top, or delete the line."
            )
        if len(titles(row)) >= max(len(self._matcher.required), 3) and DIGIT.search("".join(row)):
            message = f"Line {line} was skipped as a title above the header, but may be data: {quote(line_text(row))}."
            self._warnings.once("data in titles", message)
        self.skipped.append(Skipped(line, "above the header", line_text(row)))

    def _check_margin(self, block: Block) -> None:
        if self._width <= self._named_width or block.header is not self._header:
            return
        for index, row in enumerate(block.rows):
            if index not in block.overlong and not is_empty(row[self._named_width :]):
                if not is_empty(row[len(block.header.cells) :]):
                    block.overlong[index] = row
                    continue
                self._warnings.once(
                    "margin",
                    f"Line {block.lines[index]} has a cell to the right of the last header, which was not read. "
                    "Check that its cells have not shifted.",
                )
