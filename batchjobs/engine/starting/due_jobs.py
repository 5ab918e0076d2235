"""Starting the jobs that are due. Any number of processes may do so at once."""

import logging
from datetime import datetime
from typing import NamedTuple

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from batchjobs.alerts import raising
from batchjobs.engine.lifecycle import opening
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.kit.text import calendar_date, describe_error
from batchjobs.models import BatchJob, Status
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.stored import rule_of
from batchjobs.scheduling.wakeups import Topic, wake

logger = logging.getLogger("batchjobs")

# At most this many jobs are taken from each queue at once.
MOST_OPENED = 250

# Locks the oldest due jobs that have a task for this server, and are next in line on their serial keys. Jobs wait in a
# queue for each group and priority, so that a backlog in one hides no other. Priority 0 stands for the group's own. The
# few jobs that have tasks in other groups are also looked at one by one.
#
# The last column says whether the timetable has a choice to make. If not, the job runs once, for the time it was due.
_LOCK_DUE = """
WITH served AS (
    SELECT g.id FROM batchjobs_batchgroup g
    WHERE NOT g.paused AND NOT (SELECT draining FROM batchjobs_batchserver WHERE id = :server)
      AND (SELECT bool_or(batchgroup_id = g.id) FROM batchjobs_batchserver_groups WHERE batchserver_id = :server)
          IS NOT FALSE
), queued AS (
    SELECT job.id FROM served, unnest(ARRAY[0, 5, 10, 15, 30]) p(weight), LATERAL (
        SELECT id FROM batchjobs_batchjob j
        WHERE status = 'waiting' AND NOT is_behind AND group_id = served.id AND coalesce(priority, 0) = p.weight
          AND due_at <= statement_timestamp()
          AND (serial_key = '' OR (
            SELECT id FROM batchjobs_run
            WHERE serial_key = j.serial_key AND serial_key <> '' AND status IN ('ready', 'executing', 'canceling')
          ) IS NULL)
        ORDER BY due_at, id LIMIT :most FOR NO KEY UPDATE SKIP LOCKED) job
), of_other_groups AS (
    SELECT id FROM batchjobs_batchjob j
    WHERE status = 'waiting' AND spans_groups AND due_at <= statement_timestamp()
      AND group_id <> ALL(ARRAY(SELECT id FROM served)) AND (
        SELECT true FROM batchjobs_batchtask
        WHERE job_id = j.id AND group_id + 0 /* hide from index */ = ANY(ARRAY(SELECT id FROM served)) LIMIT 1)
    ORDER BY due_at LIMIT :most FOR NO KEY UPDATE SKIP LOCKED
)
SELECT id, name <> '' OR requested_at IS NOT NULL OR serial_key <> '' OR active_period_id IS NOT NULL
    OR (SELECT id FROM batchjobs_jobrecurrence WHERE job_id = j.id) IS NOT NULL
FROM batchjobs_batchjob j
WHERE id = ANY(ARRAY(SELECT id FROM queued UNION ALL SELECT id FROM of_other_groups))
  AND (serial_key = '' OR (
    (SELECT id FROM batchjobs_run
     WHERE serial_key = j.serial_key AND serial_key <> '' AND status IN ('ready', 'executing', 'canceling')) IS NULL
    AND id = (
        SELECT id FROM batchjobs_batchjob WHERE serial_key = j.serial_key AND serial_key <> '' AND status = 'waiting'
        ORDER BY due_at, id LIMIT 1)))
ORDER BY due_at, id
"""


class Started(NamedTuple):
    # The number of tasks that became ready.
    ready: int
    more_may_be_due: bool


def start_some(server_id: int) -> Started:
    """Start the oldest due jobs, in the caller's transaction. Indexes are preferred for the rest of it."""
    _nothing, due = db.in_one_trip(
        db.PREFER_INDEXES, db.Statement(_LOCK_DUE, {"server": server_id, "most": MOST_OPENED})
    )
    ready = opening.open_runs([job_id for job_id, has_choice in due if not has_choice])
    with_choice = [job_id for job_id, has_choice in due if has_choice]
    # Each of these takes a savepoint.
    for job_id in with_choice[: db.MOST_SAVEPOINTS // 2]:
        ready += start_job(job_id, db.now())
    return Started(ready, len(due) >= MOST_OPENED or len(with_choice) > db.MOST_SAVEPOINTS // 2)


@transaction.atomic
def start_due_jobs(server_id: int) -> bool:
    """Start some jobs in a transaction of their own, and wake the workers. Returns whether more may be due."""
    if (started := start_some(server_id)).ready:
        wake(Topic.TASKS)
    return started.more_may_be_due


@project_language()
def start_job(job_id: int, now: datetime) -> int:
    """Let the timetable choose what the job runs for, and open that run. Returns how many tasks became ready."""
    job = BatchJob.locked(job_id)
    try:
        with transaction.atomic():
            turn = timetable.take_turn(job, rule_of(job), now)
            if turn and turn.is_occurrence and turn.is_dated and _is_seen_to(job, turn):
                timetable.reschedule(job)
                return 0
            return opening.open_run(job, turn) if turn else 0
    except Exception as error:
        if db.is_transient(error):
            raise
        lost_its_turn = isinstance(error, IntegrityError) and "batchjobs_one_run_per_key" in str(error)
        if not lost_its_turn:
            logger.exception("Job %s cannot be started", job_id)
            _set_aside(BatchJob.locked(job_id), describe_error(error))
        return 0


def _is_seen_to(job: BatchJob, turn: timetable.Turn) -> bool:
    """Whether someone has asked by name for this occurrence's date, so that running it would do that date twice."""
    assert turn.day
    alike = {"date": turn.day, "is_dated": True, "params": opening.params_for(job, turn)}
    pending = requests.pending(job.pk).filter(**alike, by_trigger=False, lineage__date="")
    pending |= requests.pending(job.pk).filter(**alike, by_trigger=False, lineage__isnull=True)
    if request_id := pending.values_list("pk", flat=True).first():
        # The request takes the occurrence's place, and so no longer gives way as a backfill does.
        job.requests.filter(pk=request_id).update(is_backfill=False, lineage=None)
        job.request_floor = min(job.request_floor, request_id)
        # Translators: This follows "Left out" in a job's history.
        detail = _("The occurrence of {date}, because request {request} is for that date.")
        job.note("left out", detail.format(date=calendar_date(turn.day), request=request_id))
        return True
    for run in job.runs.filter(**alike, is_occurrence=False, status=Status.ENDED):
        if not run.has_inherited_date:
            # Translators: This follows "Left out" in a job's history.
            detail = _("The occurrence of {date}, because run {run} has done that date.")
            job.note("left out", detail.format(date=calendar_date(turn.day), run=run.pk))
            return True
    return False


def _set_aside(job: BatchJob, problem: str) -> None:
    raising.cannot_start(job, problem)
    job.note("flagged", problem)
    timetable.set_aside(job, problem)
