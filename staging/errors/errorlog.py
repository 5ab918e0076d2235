"""Putting rows in Error. The caller holds their locks, or is the transaction that created them."""

from typing import Any

from django.db.models import Count, QuerySet

from batchjobs.kit import db
from batchjobs.kit.text import TRACEBACK_LIMIT, storable
from staging.kinds import RegisteredKind, Rows
from staging.kinds.reasons import Verdicts
from staging.models import ErrorEntry, RowEvent

_COLUMNS = ("kind", "row_id", "run_id", "code", "message", "cause", "wrong_field", "cell", "traceback")
_NOTICE = """
INSERT INTO staging_errornotice (kind, rows)
SELECT {kind}, {rows} WHERE EXISTS (SELECT FROM staging_subscription WHERE kind = {kind})
"""
_REJECT = """
UPDATE {table} SET status = 'error' WHERE id = ANY({ids}::bigint[]) AND status = 'to_be_processed' RETURNING id
"""


def open_entries(kind: RegisteredKind) -> QuerySet[ErrorEntry]:
    return ErrorEntry.objects.filter(kind=kind.name, resolved_at=None)


def versions(kind: RegisteredKind, ids: list[int]) -> dict[int, str]:
    """For each row, a text that changes whenever it is corrected."""
    events = RowEvent.objects.filter(kind=kind.name, row_id__in=ids, action="corrected")
    corrections = dict(events.values_list("row_id").annotate(number=Count("*")))
    return {row_id: f"{kind} {corrections.get(row_id, 0)}" for row_id in ids}


def log(kind: RegisteredKind, verdicts: Verdicts, run_id: int | None = None) -> None:
    entries: Any = (
        (
            kind.name,
            row_id,
            run_id,
            storable(str(error.code), 60),
            storable(str(error.message)),
            storable(str(error.cause or error.message)),
            error.wrong_field,
            storable(error.cell),
            storable(error.traceback, TRACEBACK_LIMIT),
        )
        for row_id, errors in verdicts.items()
        for error in errors
    )
    db.copy_rows(ErrorEntry, _COLUMNS, entries)
    db.execute(_NOTICE, kind=kind.name, rows=len(verdicts))


def screen(kind: RegisteredKind, rows: Rows) -> int:
    """Put in Error those of one import's rows, still to be processed, that the kind's screening rejects."""
    if not (verdicts := kind.code.screen(rows)):
        return 0
    if rejected := db.fetch(_REJECT, table=kind.table, ids=db.id_array(sorted(verdicts))):
        log(kind, {row_id: verdicts[row_id] for (row_id,) in rejected})
    return len(rejected)
