"""The sheets of an XLSX or XLS workbook as grids."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path

from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from batchjobs.kit.refusals import Refusal

from .contract import Limits, ReadOptions
from .grid import BATCH_ROWS, HEAD_ROWS, Batch, DateCell, NumberCell, Row, is_empty, without_nul
from .messages import quote, quote_all
from .xlsx_scan import SheetScan, sheet_parts, too_many_cells

XLSX_SIGNATURE = b"PK\x03\x04"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"  # also the wrapper of an encrypted XLSX
ENCRYPTED_XLSX = "EncryptedPackage".encode("utf-16-le")
# Calamine reads an error cell as empty. These are the two XLS records that hold one: a constant, a formula's result.
XLS_ERROR = re.compile(
    rb"\x05\x02\x08\x00.{6}[\x00\x07\x0f\x17\x1d\x24\x2a]\x01"
    rb"|\x06\x00.{8}\x02\x00[\x00\x07\x0f\x17\x1d\x24\x2a]\x00\x00\x00\xff\xff",
    re.DOTALL,
)


class Sheet:
    unterminated_line: int | None = None

    def __init__(self, book: CalamineWorkbook, name: str, hidden: bool, scan: SheetScan | None, limits: Limits) -> None:
        self.name = name
        self.hidden = hidden
        self.first_hidden_line = scan.first_hidden_line if scan else None
        self._errors = scan.errors if scan else {}
        self._cells = book.get_sheet_by_name(name)
        if self._cells.height * self._cells.width > limits.cells:
            raise too_many_cells(name, limits)
        first_column = self._cells.start[1] if self._cells.start else 0
        formats = scan.currency_formats if scan else {}
        self.currency_formats = {column - first_column: codes for column, codes in formats.items()}

    def head(self) -> list[tuple[int, Row]]:
        return list(islice(((line, row) for line, row in self._rows() if not is_empty(row)), HEAD_ROWS))

    def batches(self) -> Iterator[Batch]:
        rows = self._rows()
        while batch := list(islice(rows, BATCH_ROWS)):
            yield [line for line, _ in batch], [row for _, row in batch]

    def _rows(self) -> Iterator[tuple[int, Row]]:
        if self._cells.start is None:
            return
        first_column = self._cells.start[1]  # iter_rows() keeps leading empty rows, but drops leading empty columns
        for line, values in enumerate(self._cells.iter_rows(), start=1):
            row = [_cell(value) for value in values]
            for column, error in self._errors.get(line, {}).items():
                if 0 <= column - first_column < len(row):
                    row[column - first_column] = error
            yield line, row


def _cell(value: object) -> str:
    if isinstance(value, str):
        return without_nul(value) if "\0" in value else value
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        # A spreadsheet keeps 15 digits. Beyond them the exponent stays, to show that digits were lost.
        text = format(value, ".15G")
        return NumberCell(format(Decimal(text), "f") if "E-" in text else text)
    return DateCell(value) if isinstance(value, date) else str(value)


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def is_workbook(path: Path) -> bool:
    return signature(path) in (XLSX_SIGNATURE, XLS_SIGNATURE)


def has_unseen_errors(path: Path) -> bool:
    return signature(path) == XLS_SIGNATURE and XLS_ERROR.search(path.read_bytes()) is not None


def sheets(path: Path, options: ReadOptions) -> Iterator[Sheet]:
    """The sheet that the options name, or else every one, loaded in turn."""
    limits = options.limits
    with _refusing_damage(path), path.open("rb") as file:
        parts = sheet_parts(path, limits) if signature(path) == XLSX_SIGNATURE else {}
        book = CalamineWorkbook.from_filelike(file)  # from_path() would trust the file's extension
    with book:
        found = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        wanted = options.sheet.strip().casefold()
        chosen = [sheet for sheet in found if not wanted or sheet.name.strip().casefold() == wanted]
        if wanted and not chosen:
            names = quote_all(sheet.name for sheet in found)
            raise Refusal(f"The workbook has no sheet {quote(options.sheet)}. Give --sheet one of: {names}.")
        for each in chosen:
            with _refusing_damage(path):
                scan = SheetScan(path, parts[each.name], each.name, limits) if parts else None
                sheet = Sheet(book, each.name, each.visible != SheetVisibleEnum.Visible, scan, limits)
            yield sheet


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (Refusal, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # zip, XML and calamine each fail in many ways, and a Rust panic is no Exception
        if isinstance(error, PasswordError) or ENCRYPTED_XLSX in path.read_bytes():
            raise Refusal("The workbook is encrypted. Save a copy without a password, and import that.") from error
        raise Refusal("The file is damaged, cut off, or not an Excel workbook. Save or download it again.") from error
