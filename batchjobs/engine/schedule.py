"""Starting the jobs that are due. Any number of processes may do so at once."""

import logging
from datetime import datetime, timedelta
from itertools import islice, takewhile

from django.db import IntegrityError, transaction

from batchjobs import db
from batchjobs.engine import alerts, runs, served
from batchjobs.models import BatchJob, JobRecurrence
from batchjobs.recurrence import Recurrence
from batchjobs.states import Status
from batchjobs.text import counted, describe_error

logger = logging.getLogger("batchjobs")

# Under "skip", an occurrence that can start within this time has not been missed.
ON_TIME = timedelta(minutes=1)
_MOST_COUNTED = 1000

_SERVED = f"ARRAY(SELECT id FROM ({served.GROUPS}) g)"
DUE_JOBS = f"""
SELECT j.id, clock_timestamp(), (SELECT true FROM batchjobs_jobrecurrence WHERE job_id = j.id)
FROM batchjobs_batchjob j
WHERE j.status = 'waiting' AND j.due_at <= statement_timestamp()
  AND (j.group_id = ANY({_SERVED})
       OR (SELECT true FROM batchjobs_batchtask WHERE job_id = j.id AND group_id + 0 = ANY({_SERVED}) LIMIT 1))
  AND (j.serial_key = '' OR (
       (SELECT id FROM batchjobs_run r WHERE r.serial_key = j.serial_key AND r.serial_key <> ''
        AND r.status IN ('ready', 'executing', 'canceling')) IS NULL
       AND j.id = (SELECT id FROM batchjobs_batchjob e WHERE e.serial_key = j.serial_key AND e.serial_key <> ''
                   AND e.status = 'waiting' ORDER BY due_at, id LIMIT 1)))
"""
_TAKE_DUE = f"{DUE_JOBS} ORDER BY j.due_at, j.id LIMIT 1 FOR NO KEY UPDATE OF j SKIP LOCKED"


def start_next_job(server_id: int) -> int | None:
    """In the caller's transaction. Returns how many tasks became ready, or None if no job was due."""
    if not (due := db.query(_TAKE_DUE, {"server": server_id})):
        return None
    job_id, now, recurs = due[0]
    return start(job_id, now, recurs=bool(recurs))


def start_due_jobs(server_id: int, limit: int = 200) -> bool:
    """Returns whether more may be due."""
    for _ in range(limit):
        with transaction.atomic():
            db.prefer_indexes()
            if (ready := start_next_job(server_id)) is None:
                return False
            if ready:
                db.notify(db.Topic.TASKS)
    return True


def start(job_id: int, now: datetime, *, recurs: bool) -> int:
    job = runs.lock_job(job_id)
    if not (recurs or job.serial_key or job.active_period_id):
        return _start(job, None, now)  # nothing here can fail, so the commonest case is spared a savepoint
    try:
        with transaction.atomic():
            return _start(job, JobRecurrence.objects.get(job=job).rule() if recurs else None, now)
    except Exception as error:
        if db.is_transient(error):
            raise
        if not (isinstance(error, IntegrityError) and "batchjobs_one_run_per_key" in str(error)):
            logger.exception("Job %s cannot be started", job_id)
            _flag(runs.lock_job(job_id), describe_error(error))
        return 0


def _start(job: BatchJob, rule: Recurrence | None, now: datetime) -> int:
    if job.requested_at:
        moment, is_occurrence, job.requested_at = job.requested_at, False, None
    elif job.active_period and (opening := job.active_period.rule().next_open(now)) > now:
        job.due_at = opening
        runs.store_job(job)
        db.notify(db.Topic.JOBS)
        return 0
    elif rule is None:
        moment, is_occurrence = job.next_occurrence or now, False
    elif occurrence := _take_occurrence(job, rule, now):
        moment, is_occurrence = occurrence, True
    else:
        runs.rest(job, otherwise=Status.ENDED)
        return 0
    if rule is None:
        job.next_occurrence, job.held = None, False
    run_id, ready = runs.open_run(job, moment, zone=rule.time_zone if rule else "", is_occurrence=is_occurrence)
    if not ready:
        runs.finish_run(job, run_id)
    return ready


def _take_occurrence(job: BatchJob, rule: Recurrence, now: datetime) -> datetime | None:
    """Move the job past all that has fallen due, and return the occurrence to run, unless it is skipped."""
    rule.validate()
    first = job.next_occurrence or now
    latest = rule.latest(first, now)
    missed = sum(1 for _ in islice(takewhile(lambda moment: moment <= latest, rule.after(first)), _MOST_COUNTED))
    skipped = rule.missed == "skip" and now - latest > ON_TIME
    if missed or skipped:
        number = ("Over " if missed == _MOST_COUNTED else "") + counted(missed + skipped, "occurrence")
        fate = "skipped" if rule.missed == "skip" else "collapsed into one run"
        runs.record(job, "missed", detail=f"{number} from {first.astimezone(rule.zone):%Y-%m-%d %H:%M %Z}: {fate}.")
    job.scheduled_runs += not skipped
    job.last_occurrence = latest
    job.next_occurrence = next_occurrence(job, rule, now)
    return None if skipped else latest


def next_occurrence(job: BatchJob, rule: Recurrence, after: datetime | None) -> datetime | None:
    if rule.count is not None and job.scheduled_runs >= rule.count:
        return None
    return next(rule.after(max(filter(None, [after, job.last_occurrence]), default=None)), None)


def _flag(job: BatchJob, problem: str) -> None:
    job.problem = problem
    alerts.cannot_start(job)
    runs.record(job, "flagged", detail=problem)
    job.held, job.requested_at = True, None
    runs.rest(job, otherwise=Status.ERROR)
