"""What happens to the waiting job that holds a unique key, when the same task is enqueued with that key again."""

from collections.abc import Collection
from hashlib import sha256

from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.jobs.defining.definition import Columns
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.models import BatchJob, Priority, Status
from batchjobs.scheduling import timetable

# Locks the jobs that hold these keys. The lock is weak enough to let a job start, but the worker waits for it in
# `engine.attempts.execute.prepare` before it calls the task.
_LOCK_HOLDERS = """
SELECT holder.id FROM unnest(:keys::text[]) wanted(key), LATERAL (
    SELECT id FROM batchjobs_batchjob WHERE unique_key = wanted.key AND key_task = :space AND holds_key
    FOR KEY SHARE) holder
"""
_STILL_HOLDING = "SELECT unique_key, id FROM batchjobs_batchjob WHERE id = ANY(:ids::bigint[]) AND holds_key IS TRUE"
# Finds those of the given jobs that are due later than is now wanted, or have a lower priority.
_LATER_OR_LOWER_THAN_WANTED = """
SELECT job.id, wanted.start, wanted.priority, job.priority
FROM (SELECT greatest(:start::timestamptz, statement_timestamp()) AS start,
             coalesce(:priority::int, (SELECT priority FROM batchjobs_batchgroup WHERE name = :group)) AS priority
     ) wanted,
     LATERAL (
        SELECT id, next_occurrence,
               coalesce(priority, (SELECT priority FROM batchjobs_batchgroup WHERE id = group_id)) AS priority
        FROM batchjobs_batchjob WHERE id = ANY(:ids::bigint[]) OFFSET 0 /* do not flatten */) job
WHERE job.next_occurrence > wanted.start OR job.priority < wanted.priority ORDER BY job.id
"""
# Raises the priority of a run's ready tasks. A locked task is skipped, because a worker is already claiming it.
_RAISE_PRIORITY_OF_READY_TASKS = """
UPDATE batchjobs_taskrun SET priority = :priority WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_taskrun WHERE run_id = :run_id AND status || '' /* hide from index */ = 'ready'
    FOR NO KEY UPDATE SKIP LOCKED))
"""


def space_of(task: str, companies: list[str]) -> str:
    """Name the jobs among which a key is unique. One company's job must never stand in for another's."""
    return sha256(repr((task, companies)).encode()).hexdigest() if companies else task


def hold(space: str, keys: Collection[str]) -> dict[str, int]:
    """Lock the jobs that hold any of these keys, and return their ids by key.

    Their tasks will not begin before the caller's transaction has ended, and so will see what it wrote.
    """
    locked = db.query(_LOCK_HOLDERS, space=space, keys=list(keys))
    # A job may have started between the first statement's snapshot and its lock, so each is looked at again.
    return dict(db.query(_STILL_HOLDING, ids=db.id_array(pk for (pk,) in locked))) if locked else {}


def bring_forward(job_ids: Collection[int], wanted: Columns) -> None:
    """Gives each job the wanted start if that is earlier than its own, and the wanted priority if that is higher."""
    if not job_ids:
        return
    asked = {name: wanted[name] for name in ("start", "priority", "group")} | {"ids": db.id_array(job_ids)}
    for job_id, start, priority, own_priority in db.query(_LATER_OR_LOWER_THAN_WANTED, **asked):
        with transaction.atomic():
            job = BatchJob.locked(job_id)
            if is_earlier := bool(job.next_occurrence and job.next_occurrence > start):
                job.start = job.next_occurrence = start
            if is_higher := priority > max(own_priority, job.priority or 0):
                job.priority = priority
                if job.status == Status.READY:
                    db.query(_RAISE_PRIORITY_OF_READY_TASKS, priority=priority, run_id=job.last_run_id)
            if is_earlier or is_higher:
                job.save(update_fields=["start", "priority"])
                job.note("brought forward", _what_changed(priority if is_higher else None, is_earlier=is_earlier))
                timetable.reschedule(job)


@project_language()
def _what_changed(priority: int | None, *, is_earlier: bool) -> str:
    if priority is None:
        return _("It was enqueued again, with an earlier start.")
    words = (
        _("It was enqueued again, with an earlier start and the priority {priority}.")
        if is_earlier
        else _("It was enqueued again, with the priority {priority}.")
    )
    return words.format(priority=Priority(priority).label)
