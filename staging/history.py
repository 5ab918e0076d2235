"""Writing to the audit trail about rows, imports and postings."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction

from batchjobs.kit import audit, db
from batchjobs.kit.actors import UNKNOWN, Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import storable
from staging.kinds import RegisteredKind, Rows, money
from staging.models import ERASING, Import, RowEvent

IMPORT, APPROVAL, POSTING = "import", "approval", "posting"

# Writes an entry for each row, with what the row is called and its amount at this moment. `:changes` maps a row's id
# to its changes.
_RECORD = """
INSERT INTO batchjobs_auditentry (
    topic, kind, row_id, import_id, subject, amounts, changes, action, actor, actor_id, detail, job_id, export_id, at)
SELECT 'row', :kind, id, import_id, name,
    CASE WHEN amount IS NOT NULL THEN jsonb_build_object(coalesce(currency, ''), amount::text) END,
    :changes::jsonb -> id::text, :action, :actor, :actor_id, :reason, :job_id, :export_id,
    coalesce(:at::timestamptz, statement_timestamp())
FROM (:rows OFFSET 0 /* do not flatten */) r(id, import_id, name, currency, amount) ORDER BY id
"""


class Facts(NamedTuple):
    import_id: int | None
    # What people call the row, such as its vendor and its number.
    name: str
    amounts: money.Totals


def facts_of(kind: RegisteredKind, rows: Rows) -> dict[int, Facts]:
    with kind.adding_up():
        return {
            pk: Facts(import_id, name, {} if amount is None else {currency or "": amount})
            for pk, import_id, name, currency, amount in _with_facts(kind, rows)
        }


def of_rows(
    kind: RegisteredKind,
    ids: list[int],
    action: str,
    *,
    by: Actor,
    reason: Words = "",
    changes: Mapping[Any, Any] | None = None,
    job_id: int | None = None,
    export_id: int | None = None,
    at: datetime | None = None,
) -> None:
    """Record what has just been done to the rows with these rising ids."""
    if not ids:
        return
    with project_language():
        reason = storable(str(reason))
    what = {"action": action, "reason": reason, "changes": db.to_json(changes or {}), "at": at}
    about = {"kind": kind.name, "job_id": job_id, "export_id": export_id}
    with kind.adding_up():
        rows = _with_facts(kind, db.with_ids(kind.rows, ids))
        db.execute(_RECORD, rows=rows, actor=by.name, actor_id=by.user_id, **what, **about)


def of_import(source: Import, action: str, *, by: Actor, detail: Words = "", **facts: Any) -> None:
    totals = source.found.totals if source.found else None
    about = {"kind": source.kind, "import_id": source.pk, "amounts": totals or None}
    audit.record(IMPORT, action, source.file_name, by=by, detail=detail, **about, **facts)


def of_upload(source: Import, *, by: Actor) -> None:
    """Call this once the file has been read, so that the entry has its totals."""
    of_import(source, "uploaded", by=by, detail=f"SHA-256 {source.sha256}.", at=source.created_at)


@project_language()
def of_posting(kind: RegisteredKind, run_id: int, companies: list[str], detail: str, *, by: Actor) -> None:
    """Record for whom a run posts its rows. Each posted row keeps the run's id, and never changes again."""
    about = {"kind": kind.name, "run_id": run_id, "companies": (companies or [UNKNOWN]) if kind.scope_field else []}
    audit.record(POSTING, "began posting", kind.label, by=by, detail=detail, **about)


@project_language()
def of_erasure(kind: RegisteredKind, companies: list[str], detail: str, *, by: Actor) -> None:
    audit.record(POSTING, "erased personal data", kind.label, by=by, detail=detail, kind=kind.name, companies=companies)


def not_erased(kind: RegisteredKind, rows: Rows) -> list[int]:
    """Return the ids of those rows that have never been erased, in rising order."""
    ids = sorted(rows.values_list("pk", flat=True))
    with transaction.atomic(), db.indexes_preferred():
        erasings = db.with_ids(RowEvent.objects.filter(kind=kind.name, action=ERASING), ids, "row_id")
        return sorted(set(ids).difference(erasings.values_list("row_id", flat=True)))


def _with_facts(kind: RegisteredKind, rows: Rows) -> Any:
    return rows.order_by().values_list("pk", "source_import_id", kind.name_of_row, *kind.money_columns)
