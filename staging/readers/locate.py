"""Finding the table in a file: its format, its delimiter or sheet, and its header row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchjobs.kit.refusals import Refusal

from .contract import Column, ReadOptions
from .delimited import possible_readings
from .formats import HEAD_BYTES, refuse_other_formats
from .grid import Grid, Row
from .headers import HeaderMatcher, names_of, titles
from .json_files import Json
from .messages import Warnings, flag, quote, shorten, size_text
from .records import Reader, RecordGrid, reader_for
from .workbook import Sheet, is_workbook, sheets

EMPTY = "The file is empty."


@dataclass
class Candidate:
    """A row that may be the header."""

    grid: Grid
    line: int
    row: Row
    below: list[Row]  # the first lines after it
    complete: bool
    fields: int
    asked: list[str] = field(default_factory=list)  # about the choice of its sheet

    def rank(self) -> tuple[bool, int, int, int, int]:
        """Under the right delimiter, the lines below are as wide as the header."""
        regular = sum(len(row) for row in self.below if len(row) == len(self.row) > 1)
        return self.complete, self.fields, regular, len(titles(self.row)), len(self.row)

    def first_values(self) -> dict[str, str]:
        """By the name of each column that has a title or a value."""
        values = {}
        for position, name in enumerate(names_of(self.row)):
            value = next(filter(None, (row[position].strip() for row in self.below if position < len(row))), "")
            if value or self.row[position].strip():
                values[name] = shorten(value, 40)
        return values


def open_grids(
    path: Path, columns: Sequence[Column], options: ReadOptions, readers: Sequence[Reader], warnings: Warnings
) -> Sequence[Grid]:
    """What the file may hold: its records, its sheets, or its text under each delimiter."""
    try:
        with path.open("rb") as file:
            head, size = file.read(HEAD_BYTES), path.stat().st_size
    except OSError as error:
        raise Refusal(f"The file {quote(path.name)} cannot be opened: {error.strerror}.") from error
    if size > options.limits.file_bytes:
        raise Refusal(
            f"The file is {size_text(size)}, over the limit of {size_text(options.limits.file_bytes)}. Split it."
        )
    if not size:
        raise Refusal(EMPTY)
    if reader := reader_for(head, [*readers, Json()]):
        return [RecordGrid(reader, path, columns, options, warnings)]
    if is_workbook(head):
        return sheets(path, options)
    refuse_other_formats(head)
    return possible_readings(path, options, warnings)


def locate_header(grids: Sequence[Grid], matcher: HeaderMatcher, options: ReadOptions, warnings: Warnings) -> Candidate:
    candidates = [found for grid in grids if (found := _likeliest_header(grid, matcher, options))]
    if not candidates:
        raise Refusal(f"Sheet {quote(options.sheet)} is empty." if options.sheet else EMPTY)
    best = max(candidates, key=Candidate.rank)
    if isinstance(best.grid, Sheet):
        best.asked = list(_doubts_of_sheet(best.grid, best, candidates, options))
        _warn_of_sheet(best.grid, candidates, warnings)
    return best


def _likeliest_header(grid: Grid, matcher: HeaderMatcher, options: ReadOptions) -> Candidate | None:
    """The first row that names every required field, or else the nearest thing, for the refusal to list."""
    head = rows = grid.head()
    if isinstance(grid, RecordGrid):
        rows = [(0, grid.keys)]
    elif options.no_header and head:
        widths = Counter(len(row) for _, row in head)
        width = max(widths, key=lambda each: each * widths[each])
        rows = [(0, [f"#{place}" for place in range(1, width + 1)])]
    candidates = []
    for line, row in rows:
        found = matcher.candidates(row)
        is_title = len(titles(row)) < len(found) - 1 and bool(matcher.by_place)  # any line has a third column
        below = [each for later, each in head if later > line]
        candidates.append(Candidate(grid, line, row, below, matcher.is_complete(found) and not is_title, len(found)))
        if candidates[-1].complete:
            return candidates[-1]
    return max(candidates, key=lambda each: (each.fields, _words(each.row)), default=None)


def _words(row: Row) -> int:
    return sum(not any(map(str.isdigit, title)) for title in titles(row))


def _doubts_of_sheet(sheet: Sheet, best: Candidate, every: list[Candidate], options: ReadOptions) -> Iterator[str]:
    if len(complete := [each for each in every if each.complete]) > 1:
        yield f"Several sheets have the columns: {_labels(complete)}. Choose one with --sheet."
    elif complete and sheet.hidden and not options.sheet:
        yield f"Only a hidden sheet has the columns. To read it, give {flag('sheet', sheet.name)}."
    elif not complete and len(every) > 1:
        yield (
            f"No sheet has all the columns needed: {_labels(every)}. "
            f"The nearest is {_labels([best])}; choose any other with --sheet."
        )


def _warn_of_sheet(sheet: Sheet, every: list[Candidate], warnings: Warnings) -> None:
    if others := _labels([each for each in every if each.grid is not sheet]):
        warnings.once("sheets", f"Only sheet {quote(sheet.name)} was read. These lack its columns: {others}.")
    warnings.on_lines("hidden rows", "Hidden or filtered rows were read like the others.", sheet.hidden_lines)
    for message in sheet.warnings:
        warnings.once(message, message)


def _labels(candidates: list[Candidate]) -> str:
    found = (each.grid for each in candidates if isinstance(each.grid, Sheet))
    return ", ".join(quote(sheet.name) + (" (hidden)" if sheet.hidden else "") for sheet in found)
