"""Deleting finished one-off jobs that programs made. There can be millions, so they go by ranges of ids."""

from collections.abc import Iterator
from datetime import datetime

from django.db import transaction

from batchjobs.kit import db
from batchjobs.tasks.history import choosing, runs

JOBS_AT_ONCE = 2000

_END_OF_RANGE = "SELECT max(id) FROM (SELECT id FROM batchjobs_batchjob WHERE id > :after ORDER BY id LIMIT :most) next"
# Locks the spent jobs in a range of ids. An enqueued job takes its runs along, unless one of them must stay or has
# many tasks. Any other job is spent only once its runs have gone.
_LOCK_SPENT = """
SELECT ARRAY(
    SELECT id FROM batchjobs_batchjob
    WHERE id > :after AND id <= :until AND status || '' /* hide from index */ IN ('ended', 'error', 'canceled')
      AND (owner_id IS NULL OR is_enqueued) AND NOT on_request
      AND created_at < coalesce(statement_timestamp() - keep_days * interval '1 day', :before)
      AND (is_enqueued AND keep_days IS NULL OR last_run_id IS NULL)
      AND id NOT IN (
        SELECT job_id FROM batchjobs_run WHERE job_id > :after AND job_id <= :until
          AND (ended_at IS NULL OR ended_at >= :before OR is_signed OR counts <> '{}' OR id = ANY(:needed::bigint[]))
        UNION ALL SELECT job_id FROM batchjobs_runrequest
        WHERE job_id > :after AND job_id <= :until AND (key <> '' OR is_pending)
        UNION ALL SELECT job_id FROM batchjobs_alert WHERE job_id > :after AND job_id <= :until
        UNION ALL SELECT job_id FROM batchjobs_jobrecurrence WHERE job_id > :after AND job_id <= :until
        UNION ALL SELECT job_id FROM batchjobs_jobdeadline WHERE job_id > :after AND job_id <= :until
        UNION ALL SELECT after_id FROM batchjobs_trigger WHERE after_id > :after AND after_id <= :until)
    ORDER BY id FOR UPDATE SKIP LOCKED)
"""
_RUNS = "SELECT ARRAY(SELECT id FROM batchjobs_run WHERE job_id = ANY(:ids::bigint[]))"
_DELETE = """
WITH task AS (DELETE FROM batchjobs_batchtask WHERE job_id = ANY(:ids::bigint[]) RETURNING id),
edges AS (DELETE FROM batchjobs_dependency WHERE task_id = ANY(ARRAY(SELECT id FROM task))),
rules AS (DELETE FROM batchjobs_alertrule WHERE job_id = ANY(:ids::bigint[])),
requests AS (DELETE FROM batchjobs_runrequest WHERE job_id = ANY(:ids::bigint[])),
dates AS (DELETE FROM batchjobs_donedate WHERE job_id = ANY(:ids::bigint[]))
DELETE FROM batchjobs_batchjob WHERE id = ANY(:ids::bigint[])
"""


def prune(before: datetime) -> Iterator[tuple[int, int]]:
    """Yield the numbers of jobs and of runs that were deleted in each range. Jobs made meanwhile are left."""
    [(newest,)] = db.fetch("SELECT coalesce(max(id), 0) FROM batchjobs_batchjob")
    needed, after = db.id_array(choosing.still_needed()), 0
    while after < newest and (until := db.fetch_by_index(_END_OF_RANGE, after=after, most=JOBS_AT_ONCE)[0][0]):
        yield _delete_spent({"after": after, "until": min(until, newest), "before": before, "needed": needed})
        after = until


@transaction.atomic
def _delete_spent(search: dict[str, object]) -> tuple[int, int]:
    with db.indexes_preferred():
        [(job_ids,)] = db.fetch(_LOCK_SPENT, **search)
        if not job_ids:
            return 0, 0
        [(run_ids,)] = db.fetch(_RUNS, ids=(ids := db.id_array(job_ids)))
        runs.delete_runs(sorted(run_ids))
        db.execute(_DELETE, ids=ids)
    return len(job_ids), len(run_ids)
