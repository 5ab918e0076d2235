"""Requests for a run, and the job's side of them.

A request is inserted without the job's lock, since its caller's transaction may be long, or hold another job's lock.
`timetable.notice_requests` then makes the job due: as soon as the request has committed, or else within a second.

A request is urgent unless a trigger made it, or its job was withheld afterwards. An urgent request starts its job even
if that is withheld or outside its active period.

Requests are taken in the order in which they were made. Those of a backfill come after all others, by date. A job that
keeps its order takes all of them by date.
"""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import storable
from batchjobs.models import BatchJob, Lineage, RunRequest, Status

_ADD = """
INSERT INTO batchjobs_runrequest (
    job_id, params, cause, event, key, by_trigger, is_urgent, requested_by_id, lineage, date, is_dated, is_backfill,
    follows)
VALUES (:job, :params::jsonb, :cause, :event, :key, :by_trigger, NOT :by_trigger, :user, :lineage::jsonb, :date,
    :is_dated, :is_backfill, :follows::jsonb)
ON CONFLICT (job_id, event, key) WHERE NOT key = '' DO NOTHING RETURNING id
"""
# Finds the job's first pending request. It starts at the job's floor, because beside a long transaction the index keeps
# the entries of all the requests that have been taken since. Comparing pairs keeps the planner off the primary key.
_FIRST = """
SELECT id, requested_at, params, lineage, follows, date, is_dated, is_backfill, is_urgent FROM batchjobs_runrequest
WHERE (job_id, id) >= (:job_id::bigint, :floor::bigint) AND job_id <= :job_id AND is_pending AND NOT is_backfill
  AND (is_urgent OR NOT :only_urgent)
ORDER BY job_id, id LIMIT 1
"""
# Finds the pending request with the earliest date. Those with none come last. With `:up_to`, only a dated request for
# that date or an earlier one is found.
_EARLIEST = """
SELECT id, requested_at, params, lineage, follows, date, is_dated, is_backfill, is_urgent FROM batchjobs_runrequest
WHERE job_id = :job_id AND is_pending AND (is_urgent OR NOT :only_urgent)
  AND (:up_to::date IS NULL OR (is_dated AND date <= :up_to))
ORDER BY job_id, date, id LIMIT 1
"""
_TAKE = "UPDATE batchjobs_runrequest SET is_pending = false, is_noticed = true, run_id = :run_id WHERE id = :request_id"


class Pending(NamedTuple):
    id: int
    requested_at: datetime
    # These three are JSON.
    params: str
    lineage: str | None
    follows: str | None
    day: date | None
    is_dated: bool
    is_backfill: bool
    is_urgent: bool


def add(
    job_id: int,
    cause: Words,
    *,
    params: Mapping[str, Any] | None = None,
    event: str = "",
    key: str = "",
    by_trigger: bool = False,
    by: Actor,
    lineage: Mapping[str, Any] | None = None,
    day: date | None = None,
    follows: list[int] | None = None,
) -> int | None:
    """Insert a request and return its id. Returns None if the job already has a request with that event and key.

    Unless `day` names its date, it has that of the run which caused it.
    """
    inherited = Lineage.from_stored(lineage)
    with project_language():
        values = {"params": db.to_json(params or {}), "cause": storable(str(cause)), "event": event, "key": key}
    added = db.query(
        _ADD,
        job=job_id,
        by_trigger=by_trigger,
        # Where the system acts for a user, the lineage names them.
        user=None if by.is_system else by.user and by.user.pk,
        lineage=lineage and db.to_json(lineage),
        date=day or (date.fromisoformat(inherited.date) if inherited.date else None),
        is_dated=bool(day) or inherited.is_dated,
        is_backfill=inherited.is_backfill,
        follows=db.to_json(follows) if follows else None,
        **values,
    )
    return added[0][0] if added else None


def pending(job_id: int) -> QuerySet[RunRequest]:
    return RunRequest.objects.filter(job_id=job_id, is_pending=True).order_by("pk")


def first(job: BatchJob, *, only_urgent: bool) -> Pending | None:
    """Return the request whose turn it is, and raise the job's floor to it. The caller may store that."""
    if not job.requested_at:
        return None
    search = {"job_id": job.pk, "only_urgent": only_urgent}
    if not job.keeps_order and (found := db.query(_FIRST, floor=job.request_floor, **search)):
        if not only_urgent:
            job.request_floor = found[0][0]
        return Pending(*found[0])
    found = db.query(_EARLIEST, up_to=job.failed_date if job.keeps_order else None, **search)
    return Pending(*found[0]) if found else None


def any_pending(job: BatchJob) -> bool:
    return bool(job.requested_at and db.query(_EARLIEST, job_id=job.pk, only_urgent=False, up_to=None))


def take(request: Pending, run_id: int) -> None:
    db.query(_TAKE, run_id=run_id, request_id=request.id)


def keep_until_released(job: BatchJob) -> None:
    """Make the job's pending requests wait while it is withheld. Only urgent requests start a withheld job."""
    pending(job.pk).filter(is_urgent=True).update(is_urgent=False)


def withdraw(chosen: QuerySet[RunRequest]) -> int:
    return chosen.filter(is_pending=True).update(is_pending=False, is_noticed=True, final_status=Status.CANCELED)
