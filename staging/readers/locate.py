"""Finding the table in a file: its format, its delimiter or sheet, and its header row."""

from pathlib import Path
from typing import NamedTuple

from batchjobs.kit.refusals import Refusal

from .contract import ReadOptions
from .delimited import possible_readings
from .grid import Grid, Row
from .headers import Header, HeaderMatcher, titles
from .messages import Warnings, quote, quote_all, size_text
from .workbook import Sheet, has_unseen_errors, is_workbook, sheets

EMPTY = "The file is empty."


class Candidate(NamedTuple):
    complete: bool
    fields: int
    width: int
    line: int
    row: Row

    def rank(self) -> tuple[bool, int, int, int]:
        return self.complete, self.fields, self.width, len(self.row)


def locate_table(path: Path, matcher: HeaderMatcher, options: ReadOptions, warnings: Warnings) -> tuple[Grid, Header]:
    size = path.stat().st_size
    if size > options.limits.file_bytes:
        raise Refusal(
            f"The file is {size_text(size)}, over the limit of {size_text(options.limits.file_bytes)}. Split it."
        )
    grid: Grid
    if is_workbook(path):
        grid, best = _choose_sheet(path, matcher, options, warnings)
    else:
        readings = possible_readings(path, options, warnings)
        found = [(reading, candidate) for reading in readings if (candidate := _likeliest_header(reading, matcher))]
        if not found:
            raise Refusal(EMPTY)
        grid, best = max(found, key=lambda pair: pair[1].rank())
    return grid, matcher.header(best.line, best.row)


def _likeliest_header(grid: Grid, matcher: HeaderMatcher) -> Candidate | None:
    """The first row that names every required field, or else the nearest thing, for the refusal to list."""
    candidates = []
    for line, row in grid.head():
        found = matcher.candidates(row)
        candidate = Candidate(matcher.is_complete(found), len(found), len(titles(row)), line, row)
        if candidate.complete:
            return candidate
        candidates.append(candidate)
    return max(candidates, key=lambda each: (each.fields, _words(each.row)), default=None)


def _words(row: Row) -> int:
    return sum(not any(map(str.isdigit, title)) for title in titles(row))


def _choose_sheet(
    path: Path, matcher: HeaderMatcher, options: ReadOptions, warnings: Warnings
) -> tuple[Sheet, Candidate]:
    best: tuple[Sheet, Candidate] | None = None
    filled, complete = [], []
    for sheet in sheets(path, options):
        if candidate := _likeliest_header(sheet, matcher):
            filled.append(_label(sheet))
            if candidate.complete:
                complete.append(_label(sheet))
            if best is None or candidate.rank() > best[1].rank():
                best = sheet, candidate
    if best is None:
        raise Refusal(f"Sheet {quote(options.sheet)} is empty." if options.sheet else EMPTY)
    sheet, candidate = best
    headers = titles(candidate.row)
    if len(complete) > 1:
        raise Refusal(
            f"Several sheets have the columns: {', '.join(complete)}. Choose one with --sheet.", headers=headers
        )
    if complete and sheet.hidden and not options.sheet:
        raise Refusal(f'Only a hidden sheet has the columns. To read it, give --sheet "{sheet.name}".', headers=headers)
    if not complete and len(filled) > 1:
        raise Refusal(
            f"No sheet has all the columns needed: {', '.join(filled)}. Sheet {quote(sheet.name)} has "
            f"{quote_all(headers)}. Choose the sheet with --sheet, and name its columns with --map FIELD=COLUMN.",
            headers=headers,
        )
    if others := [label for label in filled if label != _label(sheet)]:
        warnings.once(
            "sheets", f"Only sheet {quote(sheet.name)} was read. These lack its columns: {', '.join(others)}."
        )
    if line := sheet.first_hidden_line:
        warnings.once("hidden rows", f"Hidden or filtered rows were read like the others. The first is line {line}.")
    if has_unseen_errors(path):
        message = "The workbook has error cells such as #N/A, which XLS gives as empty. Save it as XLSX to find them."
        warnings.once("error cells", message)
    return best


def _label(sheet: Sheet) -> str:
    return quote(sheet.name) + (" (hidden)" if sheet.hidden else "")
