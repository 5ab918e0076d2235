"""Starting the jobs that are due. Any number of processes may do so at once."""

import logging
from datetime import datetime

from django.db import IntegrityError, transaction

from batchjobs.alerts import raising
from batchjobs.engine.claiming.eligible import SERVED_GROUPS
from batchjobs.engine.lifecycle import runs
from batchjobs.engine.starting import simple
from batchjobs.kit import db
from batchjobs.kit.text import describe_error
from batchjobs.models import BatchJob
from batchjobs.scheduling import timetable
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import rule_of
from batchjobs.scheduling.wakeups import Topic, wake

logger = logging.getLogger("batchjobs")

# The oldest due job that has a task for this server, and is next in line on its serial key.
NEXT_DUE = f"""
SELECT j.id, clock_timestamp(), (SELECT true FROM batchjobs_jobrecurrence WHERE job_id = j.id)
FROM batchjobs_batchjob j
WHERE j.status = 'waiting' AND NOT j.is_behind AND NOT j.is_simple AND j.due_at <= statement_timestamp()
  AND (j.group_id = ANY(ARRAY(SELECT id FROM {SERVED_GROUPS} g)) OR (
       SELECT true FROM batchjobs_batchtask
       WHERE job_id = j.id
         AND group_id + 0 /* hide from index */ = ANY(ARRAY(SELECT id FROM {SERVED_GROUPS} g)) LIMIT 1))
  AND (j.serial_key = '' OR (
       (SELECT id FROM batchjobs_run r WHERE r.serial_key = j.serial_key AND r.serial_key <> ''
        AND r.status IN ('ready', 'executing', 'canceling')) IS NULL
       AND j.id = (SELECT id FROM batchjobs_batchjob e WHERE e.serial_key = j.serial_key AND e.serial_key <> ''
                   AND e.status = 'waiting' ORDER BY due_at, id LIMIT 1)))
ORDER BY j.due_at, j.id LIMIT 1
"""
_TAKE_NEXT_DUE = f"{NEXT_DUE} FOR NO KEY UPDATE OF j SKIP LOCKED"


def start_next_job(server_id: int) -> int | None:
    """Start the oldest due job, in the caller's transaction.

    Returns how many tasks became ready, or None if no job was due.
    """
    if not (due := db.query(_TAKE_NEXT_DUE, server=server_id)):
        return None
    job_id, now, recurs = due[0]
    return start_job(job_id, now, recurs=bool(recurs))


def start_due_jobs(server_id: int, limit: int = 200) -> bool:
    """Open the due simple jobs and start up to `limit` other jobs. Returns whether more may be due."""
    with transaction.atomic():
        db.prefer_indexes()
        if simple.open_due(server_id):
            wake(Topic.TASKS)
    for _ in range(limit):
        with transaction.atomic():
            db.prefer_indexes()
            if (ready := start_next_job(server_id)) is None:
                return False
            if ready:
                wake(Topic.TASKS)
    return True


def start_job(job_id: int, now: datetime, *, recurs: bool) -> int:
    """Returns how many tasks became ready."""
    job = BatchJob.locked(job_id)
    if not (recurs or job.serial_key or job.active_period_id):
        # Nothing here can fail, so the commonest case is spared a savepoint.
        return _open_run(job, None, now)
    try:
        with transaction.atomic():
            return _open_run(job, rule_of(job) if recurs else None, now)
    except Exception as error:
        if db.is_transient(error):
            raise
        lost_its_turn = isinstance(error, IntegrityError) and "batchjobs_one_run_per_key" in str(error)
        if not lost_its_turn:
            logger.exception("Job %s cannot be started", job_id)
            _set_aside(BatchJob.locked(job_id), describe_error(error))
        return 0


def _open_run(job: BatchJob, rule: Recurrence | None, now: datetime) -> int:
    if not (turn := timetable.take_turn(job, rule, now)):
        return 0
    run_id, ready = runs.open_run(job, turn)
    if not ready:
        runs.finish_run(job, run_id)
    return ready


def _set_aside(job: BatchJob, problem: str) -> None:
    raising.cannot_start(job, problem)
    job.record("flagged", detail=problem)
    timetable.set_aside(job, problem)
