"""Finding the table in a file: its format, its delimiter or sheet, and its header row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.dates import is_date
from staging.readers.contract import Column, ReadOptions
from staging.readers.formats.delimited import possible_readings
from staging.readers.formats.grid import Grid, Row
from staging.readers.formats.json_files import Json
from staging.readers.formats.records import BuiltInReader, Reader, RecordGrid, reader_for
from staging.readers.formats.sniffing import head_of, refusal_of_known_format, refuse_other_formats
from staging.readers.formats.workbook import Sheet, is_workbook, sheets
from staging.readers.layout.headers import HeaderMatcher, names_of, titles
from staging.readers.messages import Warnings, flag, quote, shorten, size_text
from staging.readers.numbers import has_fraction, is_written_date


@dataclass
class Candidate:
    """A row that may be the header."""

    grid: Grid
    line: int
    row: Row
    below: list[Row]  # These are the first lines after the row.
    complete: bool
    fields: int
    asked: list[str] = field(default_factory=list)  # These are questions about the choice of the sheet.

    def rank(self) -> tuple[bool, int, int, int, int]:
        """Return a sort key, greatest for the best. Under the right delimiter, lines are as wide as the header."""
        regular = sum(len(row) for row in self.below if len(row) == len(self.row) > 1)
        return self.complete, self.fields, regular, len(titles(self.row)), len(self.row)

    def first_values(self) -> dict[str, str]:
        """Return each column's first value by the column's name, for the columns that have a title or a value."""
        values = {}
        for position, name in enumerate(names_of(self.row)):
            value = next(filter(None, (row[position].strip() for row in self.below if position < len(row))), "")
            if value or self.row[position].strip():
                values[name] = shorten(value, 40)
        return values


def open_grids(
    path: Path, columns: Sequence[Column], options: ReadOptions, readers: Sequence[Reader], warnings: Warnings
) -> Sequence[Grid]:
    """Return the grids that may hold the table: the file's records, its sheets, or its text under each delimiter."""
    try:
        head, size = head_of(path), path.stat().st_size
    except OSError as error:
        raise Refusal(
            _("The file {file} cannot be opened: {error}.").format(file=quote(path.name), error=error.strerror)
        ) from error
    if size > options.limits.file_bytes:
        raise Refusal(
            _("The file is {size}, over the limit of {limit}. Split it.").format(
                size=size_text(size), limit=size_text(options.limits.file_bytes)
            )
        )
    if not size:
        raise Refusal(_("The file is empty."))
    reader = reader_for(head, [*readers, Json()])
    if (reader is None or isinstance(reader, BuiltInReader)) and (refusal := refusal_of_known_format(head)):
        raise Refusal(refusal)
    if reader:
        return [RecordGrid(reader, path, columns, options, warnings)]
    if is_workbook(head):
        return sheets(path, options)
    refuse_other_formats(head)
    return possible_readings(path, options)


def locate_header(grids: Sequence[Grid], matcher: HeaderMatcher, options: ReadOptions) -> Candidate:
    candidates = [found for grid in grids if (found := _likeliest_header(grid, matcher, options))]
    if not candidates:
        raise Refusal(
            _("Sheet {sheet} is empty.").format(sheet=quote(options.sheet))
            if options.sheet
            else _("The file is empty.")
        )
    best = max(candidates, key=Candidate.rank)
    if isinstance(best.grid, Sheet):
        best.asked = list(_doubts_of_sheet(best.grid, best, candidates, options))
    return best


def _likeliest_header(grid: Grid, matcher: HeaderMatcher, options: ReadOptions) -> Candidate | None:
    """Return the first row that names every required field, or else the closest, whose titles a refusal can list."""
    head, rows = grid.head(), possible_headers(grid)
    if options.no_header and head and not isinstance(grid, RecordGrid):
        widths = Counter(len(row) for _line, row in head)
        width = max(widths, key=lambda each: each * widths[each])
        rows = [(0, [f"#{place}" for place in range(1, width + 1)])]
    candidates = []
    for line, row in rows:
        found = matcher.candidates(row)
        is_title = len(titles(row)) < len(found) - 1 and bool(matcher.by_place)  # A place such as #3 fits any line.
        below = [each for later, each in head if later > line]
        candidates.append(Candidate(grid, line, row, below, matcher.is_complete(found) and not is_title, len(found)))
        if candidates[-1].complete:
            return candidates[-1]
    return max(candidates, key=_likeness_to_a_header, default=None)


def possible_headers(grid: Grid) -> list[tuple[int, Row]]:
    return [(0, grid.keys)] if isinstance(grid, RecordGrid) else grid.head()


def _likeness_to_a_header(candidate: Candidate) -> tuple[bool, int, int]:
    """Return a sort key. Rows of titles alone rank high, because a line like `Total,,,1257.50` names a field too."""
    cells = titles(candidate.row)
    is_all_titles = len(cells) > 1 and not any(is_date(cell) or has_fraction(cell) for cell in cells)
    words = sum(not any(map(str.isdigit, cell)) for cell in cells)
    return candidate.fields > 1 or is_all_titles, candidate.fields, words


def lacks_header(found: Candidate, matcher: HeaderMatcher) -> bool:
    """Whether the likeliest header names no more than a line of data might, and has a date or an amount in it."""
    named = matcher.candidates(found.row).keys() - matcher.by_place
    is_named = len(named) > 1 or (found.complete and bool(named))
    return found.line > 0 and not is_named and any(is_date(cell) or has_fraction(cell) for cell in titles(found.row))


def _doubts_of_sheet(sheet: Sheet, best: Candidate, every: list[Candidate], options: ReadOptions) -> Iterator[str]:
    if len(complete := [each for each in every if each.complete]) > 1:
        yield _("Several sheets have the columns: {sheets}. Choose one with --sheet.").format(sheets=_labels(complete))
    elif complete and sheet.hidden and not options.sheet:
        yield _("Only a hidden sheet has the columns. To read it, give {option}.").format(
            option=flag("sheet", sheet.name, always_quoted=True)
        )
    elif not complete and len(every) > 1:
        yield (
            _(
                "No sheet has all the columns needed: {sheets}. The nearest is {sheet}; choose any other with --sheet."
            ).format(sheets=_labels(every), sheet=_labels([best]))
        )
    elif others := [each for each in every if each is not best and _holds_records(each)]:
        yield (
            _(
                "Sheet {sheet} has the columns. These have dates and amounts too, and would not be read: {sheets}. "
                "Give them the same headers in files of their own, and choose this one with --sheet."
            ).format(sheet=quote(sheet.name), sheets=_labels(others))
        )


def _holds_records(candidate: Candidate) -> bool:
    rows = (titles(row) for row in (candidate.row, *candidate.below))
    is_visible = isinstance(candidate.grid, Sheet) and not candidate.grid.hidden
    return is_visible and any(any(map(is_written_date, row)) and any(map(has_fraction, row)) for row in rows)


def _labels(candidates: list[Candidate]) -> str:
    found = (each.grid for each in candidates if isinstance(each.grid, Sheet))
    return ", ".join(
        _("{sheet} (hidden)").format(sheet=quote(sheet.name)) if sheet.hidden else quote(sheet.name) for sheet in found
    )
