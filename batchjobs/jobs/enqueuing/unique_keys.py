"""What happens to the waiting job that holds a unique key, when the same task is enqueued with that key again."""

from collections.abc import Collection

from django.db import transaction

from batchjobs.jobs.defining.definition import Columns
from batchjobs.kit import db
from batchjobs.models import BatchJob, Priority, Status
from batchjobs.scheduling import timetable

# This lock stops nobody but `engine.execute.prepare`, which waits for it once the job has started.
_LOCK_HOLDERS = """
SELECT holder.id FROM unnest(:keys::text[]) wanted(key), LATERAL (
    SELECT id FROM batchjobs_batchjob WHERE unique_key = wanted.key AND key_task = :task AND holds_key
    FOR KEY SHARE) holder
"""
_STILL_HOLDING = "SELECT unique_key, id FROM batchjobs_batchjob WHERE id = ANY(:ids::bigint[]) AND holds_key IS TRUE"
_LAGGING = """
SELECT job.id, wanted.start, wanted.priority, job.priority
FROM (SELECT greatest(:start::timestamptz, statement_timestamp()) AS start,
             coalesce(:priority::int, (SELECT priority FROM batchjobs_batchgroup WHERE name = :group)) AS priority
     ) wanted,
     LATERAL (
        SELECT id, next_occurrence,
               coalesce(priority, (SELECT priority FROM batchjobs_batchgroup WHERE id = group_id)) AS priority
        FROM batchjobs_batchjob WHERE id = ANY(:ids::bigint[]) OFFSET 0) job
WHERE job.next_occurrence > wanted.start OR job.priority < wanted.priority ORDER BY job.id
"""
# A task that is locked is being claimed, and has no more need of a priority.
_RAISE_READY_TASKS = """
UPDATE batchjobs_taskrun SET priority = :priority WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_taskrun WHERE run_id = :run AND status || '' = 'ready' FOR NO KEY UPDATE SKIP LOCKED))
"""


def hold(task: str, keys: Collection[str]) -> dict[str, int]:
    """The ids of the jobs that hold any of these keys, by key.

    Their tasks will not begin before the caller's transaction has ended, and so will see what it wrote.
    """
    locked = db.query(_LOCK_HOLDERS, task=task, keys=list(keys))
    # A job may have started between the first statement's snapshot and its lock, so each is looked at again.
    return dict(db.query(_STILL_HOLDING, ids=db.id_array(pk for (pk,) in locked))) if locked else {}


def bring_forward(job_ids: Collection[int], wanted: Columns) -> None:
    """Gives each job the wanted start if that is earlier than its own, and the wanted priority if that is higher."""
    asked = {name: wanted[name] for name in ("start", "priority", "group")} | {"ids": db.id_array(job_ids)}
    for job_id, start, priority, own_priority in db.query(_LAGGING, **asked) if job_ids else ():
        with transaction.atomic():
            job, changes = BatchJob.locked(job_id), []
            if job.next_occurrence and job.next_occurrence > start:
                job.start = job.next_occurrence = start
                changes.append("an earlier start")
            if priority > max(own_priority, job.priority or 0):
                job.priority = priority
                changes.append(f"the priority {Priority(priority).label}")
                if job.status == Status.READY:
                    db.query(_RAISE_READY_TASKS, priority=priority, run=job.last_run_id)
            if changes:
                job.save(update_fields=["start", "priority"])
                job.record("brought forward", detail=f"It was enqueued again, with {' and '.join(changes)}.")
                timetable.reschedule(job)
