"""Exporting rows as CSV or XLSX. The rows are read in batches."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.utils.translation import ngettext

from batchjobs.kit import db
from batchjobs.kit.language import untranslated
from batchjobs.kit.spelling.numbers import unambiguous
from batchjobs.kit.text import number
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, RegisteredKind, Rows, values
from staging.models.row import is_text
from staging.readers import Column, is_date, is_number

Sheet = Iterable[Sequence[Any]]
# Every export has this column. Importing a file that has it corrects the rows that it names, and stages no new rows.
ROW_ID_COLUMN = Column(name="staged_row_id", type="integer", required=False)
# This column keeps an uploaded export from undoing a later correction, or from correcting rows of another kind.
VERSION_COLUMN = Column(name="staged_row_version", required=False)
LINE_ID_COLUMN = Column(name="staged_line_id", type="integer", required=False)
REMOVE_COLUMN = Column(name="remove_line", type="boolean", required=False)
_ABOUT_THE_ROW = ("row_status", "error_codes", "error_messages", "source_import", "source_line", VERSION_COLUMN.name)
OWN_COLUMNS = (LINE_ID_COLUMN.name, REMOVE_COLUMN.name, *_ABOUT_THE_ROW)
SHEET_ROWS = 1_048_576
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'=", "'+", "'-", "'@")
# A spreadsheet keeps this many digits of a number.
_EXACT_DIGITS = 15


def sheet_of(kind: RegisteredKind, rows: Rows) -> Sheet:
    """Yield the header and then one line for each row. A document gets one line for each of its own lines."""
    of_lines = [LINE_ID_COLUMN.name, REMOVE_COLUMN.name] if isinstance(kind, RegisteredDocumentKind) else []
    yield [ROW_ID_COLUMN.name, *kind.stored_columns, *of_lines, *_ABOUT_THE_ROW]
    for batch in db.in_batches(rows):
        ids, reasons = [row.pk for row in batch], defaultdict(list)
        for entry in errorlog.open_entries(kind).filter(row_id__in=ids).order_by("pk"):
            reasons[entry.row_id, entry.line_id].append(entry)
        versions, previous_row = errorlog.versions(kind, ids), None
        for row, line in _with_lines(kind, batch):
            entries = reasons[row.pk, None] + (reasons.pop((row.pk, line.pk), []) if line else [])
            cells = {name: values.tidy(kind, row, name) for name in kind.fields}
            if line and isinstance(kind, RegisteredDocumentKind):
                cells |= {name: values.tidy_in_line(kind, row, line, name) for name in kind.line_fields}
            for entry in entries:
                if entry.wrong_field in cells:
                    cells[entry.wrong_field] = _doubted(kind.stored_columns[entry.wrong_field], entry.cell)
            # The errors of a document's header are shown only on its first line.
            told = [entry for entry in entries if entry.line_id or row is not previous_row]
            codes, messages = (" ".join(getattr(entry, part) for entry in told) for part in ("code", "message"))
            line_cells = [line and line.pk, None] if of_lines else []
            source_line = (line or row).source_line
            previous_row = row
            yield [
                row.pk,
                *cells.values(),
                *line_cells,
                row.status,
                codes,
                messages,
                row.source_import_id,
                source_line,
                versions[row.pk],
            ]


def _with_lines(kind: RegisteredKind, batch: list[Any]) -> Iterator[tuple[Any, Any]]:
    if not isinstance(kind, RegisteredDocumentKind):
        yield from ((row, None) for row in batch)
        return
    while batch:
        ids, lines = kind.one_chunk_of([row.pk for row in batch]), defaultdict(list)
        for line in kind.lines_of_rows(ids).order_by("pk"):
            lines[getattr(line, kind.link.attname)].append(line)
        yield from ((row, line) for row in batch[: len(ids)] for line in lines[row.pk] or [None])
        batch = batch[len(ids) :]


def _doubted(field: Any, cell: str) -> str:
    """Return an unreadable cell as it was in the file.

    If it could be read as a number or a date in another file, it is marked with "(?)", so that nobody imports it
    unseen.
    """
    return f"{cell} (?)" if not is_text(field) and (is_number(cell) or is_date(cell)) else cell


def sheet_of_model(objects: Rows, left_out: Sequence[str] = ()) -> Sheet:
    """Yield a sheet of any model's stored fields. A foreign key to another model is shown by that object's name."""
    fields = [
        field for field in objects.model._meta.concrete_fields if not field.generated and field.name not in left_out
    ]
    named = [field.name for field in fields if field.many_to_one and field.related_model is not objects.model]
    yield [field.name for field in fields]
    for batch in db.in_batches(objects.select_related(*named) if named else objects):
        # An export is the same for every reader, although an object's name may be translated.
        with untranslated():
            rows = [[_name_or_value(one, field, named) for field in fields] for one in batch]
        yield from rows


def _name_or_value(one: Any, field: Any, named: list[str]) -> Any:
    value = getattr(one, field.attname)
    return str(getattr(one, field.name)) if field.name in named and value is not None else value


def as_csv(sheet: Sheet) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in sheet:
        writer.writerow(map(csv_cell, row))
        if buffer.tell() > 64 * 1024:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def write_xlsx(sheet: Sheet, file: IO[bytes]) -> None:
    # The import is here because it is slow and seldom needed.
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        page, day = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd"})
        # Text cells are formatted as text, so that 00042 keeps its zeros when someone retypes it.
        text = book.add_format({"num_format": "@"})
        page.freeze_panes(1, 0)
        page.set_column(0, 30, 16)
        for line, row in enumerate(sheet):
            if line == SHEET_ROWS:
                most = SHEET_ROWS - 1
                refusal = ngettext(
                    "A sheet holds {count} row. Export these as CSV.",
                    "A sheet holds {count} rows. Export these as CSV.",
                    most,
                )
                raise ValidationError(refusal.format(count=number(most)))
            for column, value in enumerate(row):
                if type(value) is date and value.year > 1900:
                    page.write_datetime(line, column, value, day)
                elif type(value) in (int, float, Decimal) and len(Decimal(value).as_tuple().digits) <= _EXACT_DIGITS:
                    page.write_number(line, column, value)
                elif value not in (None, ""):
                    page.write_string(line, column, values.spelled(value), text)


def csv_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which the reader takes off again."""
    if isinstance(value, float | Decimal):
        return unambiguous(value)
    text = values.spelled(value)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not isinstance(value, int) else text
