"""The sheets of an XLSX or XLS workbook as grids. They are unpacked in a process of their own."""

import errno
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from django.utils.translation import gettext as _
from python_calamine import CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import Limits, ReadOptions
from staging.readers.formats.grid import Batch, Grid, MergedCell, NumberCell, Place, Row, Spool, cell_of, is_empty
from staging.readers.formats.isolation import isolated
from staging.readers.formats.workbook_marks import Marks, XlsMarks, XlsxMarks, check_span
from staging.readers.messages import quote, quote_all

XLSX_SIGNATURE = b"PK\x03\x04"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"  # An encrypted XLSX file starts with these bytes too.
ENCRYPTED_XLSX = "EncryptedPackage".encode("utf-16-le")


@dataclass
class Sheet(Grid):
    name: str
    hidden: bool
    spool: Spool | None = None
    places: list[Place] = field(default_factory=list)

    def batches(self) -> Iterator[Batch]:
        return self.spool.read(self.places) if self.spool else iter(())


def is_workbook(head: bytes) -> bool:
    return head.startswith((XLSX_SIGNATURE, XLS_SIGNATURE))


def sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    """Return the sheet that the options name, or all sheets if they name none."""
    spool, found = isolated(_unpack, options, path, options.sheet)
    for sheet in found:
        sheet.spool = spool
    return found


def count_sheets(path: Path) -> int:
    """Return the number of sheets, hidden ones included, or 0 if the file cannot be opened as a workbook."""
    try:
        return int(isolated(_count_sheets, ReadOptions(), path)[1])
    except Refusal:
        return 0


def _count_sheets(spool: Spool, limits: Limits, path: Path) -> int:
    with _refusing_damage(path), path.open("rb") as file:
        return len(CalamineWorkbook.from_filelike(file).sheet_names)


def _unpack(spool: Spool, limits: Limits, path: Path, wanted: str) -> list[Sheet]:
    with _refusing_damage(path), path.open("rb") as file:
        is_xlsx = file.read(4) == XLSX_SIGNATURE
        file.seek(0)
        unpacker = _Unpacker(spool, limits, XlsxMarks(path, limits) if is_xlsx else XlsMarks(path))
        book = CalamineWorkbook.from_filelike(file)  # from_path() would trust the file's extension
        every = [
            Sheet(each.name, each.visible != SheetVisibleEnum.Visible)
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
        ]
        chosen = [sheet for sheet in every if wanted.strip().casefold() in ("", sheet.name.strip().casefold())]
        if wanted and not chosen:
            names = quote_all(sheet.name for sheet in every)
            raise Refusal(
                _("The workbook has no sheet {sheet}. Use --sheet with one of: {sheets}.").format(
                    sheet=quote(wanted), sheets=names
                )
            )
        for sheet in chosen:
            unpacker.fill(sheet, book)
    return chosen


class _Unpacker:
    def __init__(self, spool: Spool, limits: Limits, marks: XlsMarks | XlsxMarks) -> None:
        self._spool, self._limits, self._marks = spool, limits, marks
        self._characters = 0

    def fill(self, sheet: Sheet, book: CalamineWorkbook) -> None:
        errors, currencies = self._marks.errors_and_currencies(sheet.name)
        cells = book.get_sheet_by_name(sheet.name, load_merged_cells=True)
        check_span(sheet.name, cells.height * cells.width, self._limits)
        if cells.start is None:
            return
        margin = [""] * cells.start[1]  # iter_rows() keeps leading empty rows, but drops leading empty columns.
        rows = ((line, [*margin, *map(cell_of, values)]) for line, values in enumerate(cells.iter_rows(), start=1))
        sheet.places = self._spool.add_rows(self._counted(_merged(_marked(rows, errors, currencies), cells, sheet)))
        sheet.shows_currencies, sheet.counts_from_1904 = bool(currencies), self._marks.counts_from_1904

    def _counted(self, rows: Iterator[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        most = self._limits.characters
        for line, row in rows:
            self._characters += sum(map(len, row))
            if self._characters > most:
                raise Refusal(
                    _("The workbook's cells hold more than the limit of {limit} characters. Split it.").format(
                        limit=number(most)
                    )
                )
            yield line, row


def _marked(rows: Iterator[tuple[int, Row]], errors: Marks, currencies: Marks) -> Iterator[tuple[int, Row]]:
    for line, row in rows:
        for column, error in errors.get(line, {}).items():
            if column < len(row):
                row[column] = error
        for column, currency in currencies.get(line, {}).items():
            if column < len(row) and isinstance(cell := row[column], NumberCell):
                cell.shown_as = currency
        yield line, row


def _merged(rows: Iterator[tuple[int, Row]], cells: CalamineSheet, sheet: Sheet) -> Iterator[tuple[int, Row]]:
    """Repeat the text of a cell that is merged over several lines on each of those lines that has other content."""
    starting = defaultdict(list)
    for (top, left), (bottom, _right) in cells.merged_cell_ranges or ():
        if bottom > top and cells.end and left <= cells.end[1]:
            starting[top + 1].append((left, bottom + 1))
    reaching: dict[int, tuple[str, int]] = {}  # This holds each open merge's text and last line, by position.
    for line, row in rows:
        if reaching := {position: merge for position, merge in reaching.items() if merge[1] >= line}:
            has_own = not is_empty([cell for position, cell in enumerate(row) if position not in reaching])
            for position, (text, _last_line) in reaching.items():
                row[position] = MergedCell(text) if has_own and text else ""
            sheet.has_merged_cells = True
        for position, last_line in starting.get(line, ()):
            reaching[position] = row[position], last_line
        yield line, row


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except BaseException as error:  # zip, XML and calamine each fail in many ways, and a Rust panic is no Exception
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        if isinstance(error, PasswordError) or ENCRYPTED_XLSX in path.read_bytes():
            raise Refusal(_("The workbook is encrypted. Save a copy without a password, and import that.")) from error
        raise Refusal(
            _("The file is damaged, cut off, or not an Excel workbook. Save or download it again.")
        ) from error
