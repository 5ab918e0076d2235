"""Deleting runs, with all that belongs to them."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal

from batchjobs.kit import db
from batchjobs.models import BatchJob, Run

# One statement deletes at most this many tasks or log lines.
BATCH = 2500
# This signal is sent with `run_ids` before runs are deleted, while their tasks still exist.
runs_deleting = Signal()

# Deletes one batch of the runs' tasks, with their dependencies, attempts and progress.
_DELETE_TASKS = """
WITH doomed AS MATERIALIZED (
    SELECT ARRAY(SELECT id FROM batchjobs_taskrun WHERE run_id = ANY(:run_ids::bigint[]) LIMIT :batch) AS ids),
edges AS (DELETE FROM batchjobs_rundependency WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])),
dependants AS (DELETE FROM batchjobs_rundependency WHERE depends_on_id = ANY((SELECT ids FROM doomed)::bigint[])),
attempts AS (DELETE FROM batchjobs_attempt WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])),
progress AS (DELETE FROM batchjobs_progress WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[]))
DELETE FROM batchjobs_taskrun WHERE id = ANY((SELECT ids FROM doomed)::bigint[])
"""
_DELETE_LOG = """
DELETE FROM batchjobs_logline WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_logline WHERE run_id = ANY(:run_ids::bigint[]) LIMIT :batch))
"""
# Deletes the runs and their files, and notes the dates that they have done for lasting jobs. A run's request stays,
# with the run's final status, so that whoever has the request's id or key can still learn how the run ended. A request
# that a trigger made, with no key and no client, is deleted too, because nobody will ask about it.
_DELETE_RUNS = """
WITH run AS (DELETE FROM batchjobs_run WHERE id = ANY(:run_ids::bigint[]) RETURNING *),
done AS (
    INSERT INTO batchjobs_donedate (job_id, date) SELECT job_id, date FROM run
    WHERE status = 'ended' AND is_dated AND ((SELECT on_request FROM batchjobs_batchjob WHERE id = job_id)
        OR EXISTS (SELECT FROM batchjobs_jobrecurrence WHERE job_id = run.job_id))
    ON CONFLICT DO NOTHING),
files AS (DELETE FROM batchjobs_runfile WHERE run_id = ANY(:run_ids::bigint[]) RETURNING id),
sent AS (DELETE FROM batchjobs_sentfile WHERE file_id = ANY(ARRAY(SELECT id FROM files))),
spent AS (DELETE FROM batchjobs_runrequest WHERE run_id = ANY(:run_ids::bigint[])
    AND by_trigger AND key = '' AND client_id IS NULL)
UPDATE batchjobs_runrequest SET params = '{}',
    final_status = coalesce((SELECT status FROM batchjobs_run WHERE id = run_id), final_status)
WHERE run_id = ANY(:run_ids::bigint[]) AND NOT (by_trigger AND key = '' AND client_id IS NULL)
"""


def prune_runs(doomed: QuerySet[Run], limit: int) -> int:
    """Delete up to `limit` of the given runs, and return how many were deleted."""
    with transaction.atomic(), db.indexes_preferred():
        if not (jobs_by_run := dict(doomed.values_list("pk", "job_id")[:limit])):
            return 0
        jobs = _lock_some(sorted(set(jobs_by_run.values())))
        chosen = sorted(run_id for run_id, job_id in jobs_by_run.items() if job_id in jobs)
        not_resumed = db.with_ids(doomed.order_by(), chosen).values_list("pk", flat=True)
        run_ids = sorted(not_resumed)
        # Once no job has these runs as its last run, they cannot be resumed, and are safe to delete without the locks.
        db.with_ids(db.with_ids(BatchJob.objects.all(), sorted(jobs)), run_ids, "last_run").update(last_run=None)
    delete_runs(run_ids)
    return len(run_ids)


def delete_runs(run_ids: Sequence[int]) -> None:
    runs_deleting.send(Run, run_ids=run_ids)
    for statement in (_DELETE_LOG, _DELETE_TASKS):
        while _delete(statement, run_ids) == BATCH:
            pass
    _delete(_DELETE_RUNS, run_ids)


def _delete(statement: str, run_ids: Sequence[int]) -> int:
    with transaction.atomic(), db.indexes_preferred():
        return db.execute(statement, run_ids=db.id_array(run_ids), batch=BATCH)


def _lock_some(job_ids: list[int]) -> set[int]:
    """Lock the first job and whichever others are free, and return the ids of the locked jobs.

    Waiting for the first ensures progress. Waiting for no other means that no job stays locked during a wait.
    """
    jobs = BatchJob.objects.values_list("pk", flat=True)
    first = jobs.filter(pk=job_ids[0]).select_for_update(no_key=True)
    return {*first, *db.with_ids(jobs, job_ids).select_for_update(no_key=True, skip_locked=True)}
