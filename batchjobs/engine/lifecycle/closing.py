"""The end of runs, and all that follows from it."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db import transaction

from batchjobs.alerts import raising, webhooks
from batchjobs.engine import hooks
from batchjobs.engine.lifecycle import deadlines, failures, followers
from batchjobs.kit import db
from batchjobs.models import BatchJob, Run, Status
from batchjobs.scheduling import timetable
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks.history.runs import delete_runs

logger = logging.getLogger("batchjobs")

# Ends the active run of each of these jobs, unless it has an unfinished task. The run and the job get the status that
# follows from those of the tasks. It returns the fields of `_Closed`.
#
# The search for an unfinished task starts from the newest, so that it does not cross the dead index entries of the
# finished ones.
_CLOSE = """
WITH job AS (
    UPDATE batchjobs_batchjob j SET due_at = NULL, holds_key = false,
        status = CASE WHEN status = 'canceling' THEN 'canceled' ELSE (
            SELECT CASE WHEN bool_or(t.status = 'error' AND NOT t.ignore_failure) THEN 'error'
                        WHEN bool_or(t.status = 'canceled') THEN 'canceled' ELSE 'ended' END
            FROM batchjobs_taskrun t WHERE t.run_id = j.last_run_id AND NOT t.replaced) END
    WHERE id = ANY(:jobs::bigint[]) AND status || '' /* hide from index */ IN ('ready', 'executing', 'canceling') AND (
        SELECT id FROM batchjobs_taskrun WHERE run_id = j.last_run_id AND family_status = '' AND parent_id IS NULL
        ORDER BY parent_id DESC, id DESC LIMIT 1) IS NULL
    RETURNING id, name, last_run_id, status,
        next_occurrence IS NOT NULL OR requested_at IS NOT NULL OR held OR is_stopped OR serial_key <> '' AS has_plans,
        failed_date IS NOT NULL AS has_failures
), run AS (
    UPDATE batchjobs_run r SET ended_at = clock_timestamp(), status = CASE
        WHEN id = ANY(ARRAY(SELECT last_run_id FROM job WHERE status = 'ended')) THEN 'ended'
        ELSE (SELECT status FROM job WHERE last_run_id = r.id) END
    WHERE id = ANY(ARRAY(SELECT last_run_id FROM job))
    RETURNING id, resumes
)
SELECT id, last_run_id, name, status <> 'ended', has_plans, has_failures,
    last_run_id = ANY(ARRAY(SELECT id FROM run WHERE resumes > 0)),
    (SELECT id FROM batchjobs_taskrun WHERE run_id = last_run_id AND counts IS NOT NULL LIMIT 1) IS NOT NULL,
    (SELECT id FROM batchjobs_alertrule WHERE job_id = job.id LIMIT 1) IS NOT NULL,
    (SELECT id FROM batchjobs_trigger WHERE after_id = job.id LIMIT 1) IS NOT NULL,
    (SELECT id FROM batchjobs_jobdeadline WHERE job_id = job.id) IS NOT NULL
FROM job
"""
_SUM_COUNTS = """
UPDATE batchjobs_run SET counts = (
    SELECT coalesce(jsonb_object_agg(key, total), '{}') FROM (
        SELECT key, sum(value::bigint) AS total FROM batchjobs_taskrun t, jsonb_each_text(t.counts)
        WHERE t.run_id = :run AND t.counts IS NOT NULL GROUP BY key) sums)
WHERE id = :run
"""


class _Closed(NamedTuple):
    """A run that has just been closed. Each of the flags is a reason to do more."""

    job_id: int
    run_id: int
    job_name: str
    is_unsuccessful: bool
    has_plans: bool
    has_failures: bool
    was_resumed: bool
    has_counts: bool
    has_alert_rules: bool
    has_followers: bool
    has_deadline: bool


def closing(job_ids: Iterable[int]) -> db.Statement:
    """Return the statement that closes these jobs' runs if they are over. Give its rows to `follow_up`.

    A job's lock must be held already, unless the caller has just completed the only task of its run.
    """
    return db.Statement(_CLOSE, {"jobs": db.id_array(job_ids)})


def close_if_over(job_id: int) -> None:
    sql, params = closing([job_id])
    follow_up(db.query(sql, **params))


def follow_up(closed_rows: Sequence[Any]) -> set[int]:
    """Do what follows from the end of these runs, in the same transaction, and return the runs' ids."""
    receivers = list(webhooks.listening_to("run.ended")) if closed_rows else []
    for row in closed_rows:
        if any(row[3:]) or (receivers and any(receiver.hears_of(row[2]) for receiver in receivers)):
            _follow_up(_Closed(*row))
    return {row[1] for row in closed_rows}


def _follow_up(closed: _Closed) -> None:
    if closed.has_counts:
        db.query(_SUM_COUNTS, run=closed.run_id)
    job, run = BatchJob.locked(closed.job_id), Run.objects.get(pk=closed.run_id)
    run.job = job
    assert run.ended_at
    if (closed.is_unsuccessful or run.counts) and hooks.run_finishing.has_listeners():
        _tell_listeners(run)
    if run.was_idle:
        _forget_idle_run_before(run)
    else:
        raising.run_finished(job, run, has_alert_rules=closed.has_alert_rules)
    if closed.has_followers:
        followers.count_run(run)
    if closed.has_deadline and run.status == Status.ENDED:
        deadlines.meet(run)
    if run.status == Status.ERROR or closed.has_failures:
        failures.judge(job, run)
    if closed.was_resumed:
        _show_newest_run(job)
    if closed.has_plans:
        timetable.after_run(job, run.ended_at)
    if run.serial_key:
        wake(Topic.JOBS)


def _show_newest_run(job: BatchJob) -> None:
    """While an older run was being repaired, the job pointed to that one."""
    newest = job.runs.latest("pk")
    if newest.pk != job.last_run_id:
        job.last_run, job.status = newest, newest.status
        job.store_state()


def _forget_idle_run_before(run: Run) -> None:
    """Delete the previous run if it was idle too, so that the history keeps only the last of a series of idle runs."""
    before = run.job.runs.filter(pk__lt=run.pk).order_by("-pk").first()
    if before and before.was_idle and not before.is_dated:
        delete_runs([before.pk])


def _tell_listeners(run: Run) -> None:
    try:
        with transaction.atomic():
            hooks.run_finishing.send(Run, run=run)
    except Exception as error:
        if db.is_transient(error):
            raise
        logger.exception("Could not tidy up after run %s", run.pk)
