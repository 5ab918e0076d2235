"""Staging a file: all of it, or nothing."""

from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, transaction

from batchjobs import db
from batchjobs.text import counted, moment, storable
from staging import errorlog, money
from staging.intake.grouping import group_lines
from staging.intake.load import Progress, load
from staging.intake.options import ImportOptions
from staging.kinds import RegisteredKind
from staging.models import Import, ImportStatus, RowStatus
from staging.readers import Column, Refusal, Table, read_table
from staging.values import shown

# An export carries this column. A file that has it mends rows, and stages none.
ROW_ID_COLUMN = Column(name="staged_row_id", type="integer", required=False)
# And this one, which keeps it from undoing a correction that was made since, or mending another kind.
VERSION_COLUMN = Column(name="staged_row_version", required=False)
MOST_LISTED = 1000
SAMPLE_ROWS = 10


class FileRefused(ValidationError):
    def __init__(self, message: str, headers: list[str] | None = None) -> None:
        super().__init__(message)
        self.headers = headers or []


@dataclass
class Reading:
    """What a file was found to hold."""

    headers: list[str]
    mapping: dict[str, str]
    lines: int
    skipped: int
    skipped_lines: list[Any]
    warnings: list[str]
    rows: int = 0
    errors: int = 0
    mended: int = 0
    totals: dict[str, str] = field(default_factory=dict)
    sample: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table) -> "Reading":
        listed = [(line, reason, storable(text, 300)) for line, reason, text in table.skipped[:MOST_LISTED]]
        return cls(table.headers, table.mapping, table.lines, len(table.skipped), listed, table.warnings)


def open_table(kind: RegisteredKind, path: Path, options: ImportOptions) -> Table:
    options.check(kind)
    try:
        table = read_table(path, kind.columns, options.for_reader(kind))
    except Refusal as refusal:
        raise FileRefused(str(refusal), refusal.headers) from None
    if options.expect_lines not in (None, table.lines):
        message = f"The file has {counted(table.lines, 'data line')}, and {options.expect_lines:,} were expected."
        raise FileRefused(message, table.headers)
    return table


def is_export(table: Table) -> bool:
    return ROW_ID_COLUMN.name in ("_".join(header.casefold().split()) for header in table.headers)


def refuse_repeat(source: Import, options: ImportOptions) -> None:
    db.lock("staging file", source.kind, source.sha256)
    same = Import.objects.filter(kind=source.kind, sha256=source.sha256, status=ImportStatus.STAGED)
    if not options.again and (earlier := same.exclude(pk=source.pk).order_by("id").first()):
        raise FileRefused(
            f"This file was imported on {moment(earlier.created_at)} as {earlier}. Use --again to import it again."
        )


def stage(kind: RegisteredKind, source: Import, table: Table, options: ImportOptions, progress: Progress) -> Reading:
    """In the caller's transaction, for a saved import."""
    try:
        with transaction.atomic():
            totals = load(kind, table, source, options.posting_date, progress)
            check_total(totals, options, table)
            rows = kind.rows_of(source)
            kind.code.after_import(rows, set(options.flags))
            if options.group_lines:
                group_lines(kind, source)
    except Refusal as refusal:
        raise FileRefused(str(refusal), table.headers) from None
    except (IntegrityError, DataError) as error:
        raise FileRefused(f"The staging table refuses the file: {error}", table.headers) from None
    if options.group_lines:
        unsummed = money.add(kind.totals(rows), money.negated(totals))
        source.corrections = money.as_text({currency: amount for currency, amount in unsummed.items() if amount})
    errorlog.screen(kind, rows)
    reading = Reading.of(table)
    reading.totals = money.as_text(totals)
    reading.rows = rows.count() if options.group_lines else table.lines
    reading.errors = rows.filter(status=RowStatus.ERROR).count()
    reading.sample = _sample(kind, source)
    return reading


def record(source: Import, options: ImportOptions, reading: Reading) -> None:
    source.status, source.options, source.reading = ImportStatus.STAGED, options.as_json(), asdict(reading)
    source.save()


def check_total(totals: money.Totals, options: ImportOptions, table: Table) -> None:
    """With several currencies this is a hash total, as on a batch's control sheet."""
    if options.expect_total and sum(totals.values()) != Decimal(options.expect_total):
        found = money.in_words(totals) or "0"
        raise FileRefused(
            f"The file's total is {found}, and {Decimal(options.expect_total):,f} was expected.", table.headers
        )


def _sample(kind: RegisteredKind, source: Import) -> list[Any]:
    rows = list(kind.rows_of(source).order_by("pk")[:SAMPLE_ROWS])
    entries = list(errorlog.open_entries(kind).filter(row_id__in=[row.pk for row in rows]))
    return [
        [
            row.source_line,
            *(shown(kind, row, name) for name in kind.fields),
            " ".join(e.message for e in entries if e.row_id == row.pk),
        ]
        for row in rows
    ]
