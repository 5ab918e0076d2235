"""Copying a table's records into a kind's staging table."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.db import connection, models
from django.utils import timezone
from django.utils.translation import gettext as _
from psycopg.sql import SQL, Identifier

from batchjobs.kit import db
from batchjobs.kit.refusals import blamed_on
from staging.errors import errorlog
from staging.kinds import RegisteredKind, values
from staging.kinds.columns import Fields
from staging.kinds.reasons import invalid_value
from staging.models import Import, RowStatus
from staging.models.row import OWN_FIELDS
from staging.readers import Problem, Table

OnProgress = Callable[[int, int], object]
Record = tuple[int, list[Any], Sequence[Problem]]
BATCH = 5000


def watched(table: Table, progress: OnProgress) -> Iterator[Record]:
    """Return the table's records. While they are consumed, `progress` is called once for each batch."""

    def batches(records: Iterator[Record]) -> Iterator[Iterator[Record]]:
        for done in range(0, table.lines, BATCH):
            progress(done, table.lines)
            yield islice(records, BATCH)
        # No records are left, but the reader adds its last warnings only when it is run to its end.
        yield records
        progress(table.lines, table.lines)

    return chain.from_iterable(batches(table.records()))


def given_defaults(posting_date: str) -> dict[str, Any]:
    return {"posting_date": date.fromisoformat(posting_date)} if posting_date else {}


def judged_records(
    by_column: Fields, records: Iterable[Record], given: Mapping[str, Any], start: int = 0
) -> Iterator[Record]:
    """Yield the records with defaults filled in and the model's own rules applied.

    `by_column` describes the values from the index `start` on. The values before that index are left alone.
    """
    fields = dict(enumerate(by_column.values(), start))
    names = dict(enumerate(by_column, start))
    judges = [(index, judge) for index, field in fields.items() if (judge := values.judge_for(field))]
    moments = [index for index, field in fields.items() if isinstance(field, models.DateTimeField)]
    defaults = []
    for index, field in fields.items():
        if names[index] in given:
            default, varies = given[names[index]], False
        else:
            default, varies = values.default_of(field), values.default_varies(field)
        if default is not None:
            defaults.append((index, default, varies))
    for line, record, problems in records:
        for index in moments:
            if isinstance(record[index], datetime) and timezone.is_naive(record[index]):
                record[index] = timezone.make_aware(record[index])
        for index, judge in judges:
            if record[index] is not None:
                record[index] = judge(record[index])
                if isinstance(record[index], Problem):
                    problems, record[index] = [*problems, record[index]._replace(field=names[index])], None
        for index, default, varies in defaults:
            if record[index] is None:
                record[index] = values.default_of(fields[index]) if varies else default
        yield line, record, problems


def load(kind: RegisteredKind, records: Iterable[Record], source: Import) -> dict[str, Decimal]:
    """Copy the records into the kind's table, and set the import's range of row ids.

    Returns the totals, by currency, of all the amounts that could be read.
    """
    totals: dict[str, Decimal] = defaultdict(Decimal)
    names, hidden = list(kind.fields), hidden_fields(kind.model, {*OWN_FIELDS, *kind.fields})
    amount_at = names.index("amount") if kind.has_amount else None
    currency_at = names.index("currency") if kind.has_currency else None
    has_lanes, blank, import_id = kind.has_lanes, kind.model(), source.pk
    lanes: set[str] = set()

    def rows(spool: IO[str]) -> Iterator[list[Any]]:
        for line, record, problems in records:
            if amount_at is not None and record[amount_at] is not None:
                totals["" if currency_at is None else record[currency_at] or ""] += record[amount_at]
            if problems:
                spool.write(json.dumps(problems) + "\n")
            lane = ""
            if has_lanes:
                try:
                    lanes.add(lane := kind.lane_key(kind.model(**dict(zip(names, record, strict=True)))))
                except ValidationError:  # Translating the subject for every good line would slow the import.
                    with blamed_on(_("Line {line}").format(line=line)):
                        raise
            record += ("error" if problems else "to_be_processed", import_id, line, lane)
            if hidden:
                record += [hidden_value(field, blank) for field in hidden]
            yield record

    columns = [*(str(f.column) for f in kind.fields.values()), "status", "source_import_id", "source_line", "lane_key"]
    columns += [field.column for field in hidden]
    source.first_row_id = _last_id(kind) + 1
    # The problems wait on disk, because every line of a large file may have one.
    with TemporaryFile("w+", encoding="ascii") as spool:
        if has_lanes:
            _copy_into_lanes(kind, columns, rows(spool), lanes)
        else:
            db.copy_rows(kind.model, columns, rows(spool))
        source.last_row_id = _last_id(kind)
        spool.seek(0)
        _log_problems(kind, source, spool)
    return dict(totals)


def _copy_into_lanes(kind: RegisteredKind, columns: list[str], rows: Iterator[list[Any]], lanes: set[str]) -> None:
    """Copy the rows in through a temporary table.

    The lanes are locked only after the whole file has been read, so terminals that send to them need not wait for that.
    """
    parts = {"table": kind.table, "columns": SQL(", ").join(map(Identifier, columns))}
    db.execute("CREATE TEMPORARY TABLE staging_arrivals AS SELECT :columns FROM :table WITH NO DATA", **parts)
    db.copy_rows("staging_arrivals", columns, rows)
    kind.enter_lanes(lanes)
    db.execute("INSERT INTO :table (:columns) SELECT * FROM staging_arrivals ORDER BY source_line", **parts)
    db.execute("DROP TABLE staging_arrivals")


def _log_problems(kind: RegisteredKind, source: Import, spool: IO[str]) -> None:
    """Log the spooled problems. The spool has one line for each row in Error, in the order of the rows' ids."""
    failed, after = kind.rows_of(source).filter(status=RowStatus.ERROR).order_by("pk").values_list("pk", flat=True), 0
    while batch := list(islice(spool, BATCH)):
        with db.indexes_preferred():
            ids = list(failed.filter(pk__gt=after)[: len(batch)])
        reasons = ([invalid_value(*problem) for problem in json.loads(line)] for line in batch)
        errorlog.log(kind, dict(zip(ids, reasons, strict=True)))
        after = ids[-1]


def _last_id(kind: RegisteredKind) -> int:
    last = db.query(
        "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, 'id')::regclass)", table=kind.table.as_string()
    )
    return last[0][0] or 0


def hidden_fields(model: Any, others: set[str]) -> list[Any]:
    """Return the model's fields that are not named in `others`, and that the database does not fill by itself."""
    return [
        field
        for field in model._meta.concrete_fields
        if field.name not in others and not field.generated and field.db_default is models.NOT_PROVIDED
    ]


def hidden_value(field: Any, blank: models.Model) -> Any:
    return field.get_db_prep_save(
        field.get_default() if field.has_default() else field.pre_save(blank, True), connection
    )
