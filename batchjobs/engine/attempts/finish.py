"""Ending an attempt. Every write here is the fence: it holds only while the attempt is the task's current one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.alerts import raising
from batchjobs.conf import setting
from batchjobs.engine.claiming.claimer import Claim
from batchjobs.engine.lifecycle.advance import Finished, advance
from batchjobs.kit import db
from batchjobs.models import RUNNING, UNSTARTED, BatchJob, Outcome, Status, TaskRun
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry

MAX_CRASHES = 3
MAX_CONTENTIONS = 25


class Superseded(BaseException):
    """The attempt was aborted or taken over. Not an Exception, so that a task's own handlers let it pass."""


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    message: str = ""
    error_class: str = ""
    traceback: str = ""
    # An excused attempt counts against none of the task's limits on retries and crashes.
    excused: bool = False
    # Seconds until the next attempt. With the outcome POSTPONED, None asks for the usual back-off.
    delay: float | None = 0
    is_runaway: bool = False


# Stores a task's state and counts. It matches no row if the attempt is no longer current.
_FENCE = """
UPDATE batchjobs_taskrun SET state = :state::jsonb, counts = :counts::jsonb, contentions = 0, postponements = 0,
    has_children = has_children OR :has_children, crashes = CASE WHEN :forgive_crashes THEN 0 ELSE crashes END
WHERE id = :task_id AND attempt = :attempt AND status IN ('executing', 'canceling') AND NOT aborting RETURNING id
"""
# Marks the tasks and their attempts Ended, where the attempt is still current. It returns the fields of a `Finished`.
_COMPLETE = """
WITH done AS (
    UPDATE batchjobs_taskrun SET status = 'ended', worker_id = NULL, ended_at = clock_timestamp(),
        result = :results::jsonb -> id::text, family_status = CASE WHEN has_children THEN '' ELSE 'ended' END
    WHERE id = ANY(:ids::bigint[]) AND attempt = :attempt AND status IN ('executing', 'canceling') AND NOT aborting
    RETURNING id, parent_id, has_dependants, family_status
), done_attempt AS (
    UPDATE batchjobs_attempt SET outcome = 'ended', ended_at = clock_timestamp()
    WHERE task_id = ANY(ARRAY(SELECT id FROM done)) AND number + 0 /* hide from index */ = :attempt
)
SELECT * FROM done
"""


def fence(claim: Claim, *, state: Any, counts: dict[str, int], has_children: bool, forgive_crashes: bool) -> None:
    """Store the task's state and counts. Raises Superseded if the attempt is no longer current."""
    values = {
        "state": None if state is None else db.to_json(state),
        "counts": db.to_json(counts) if counts else None,
        "has_children": has_children,
        "forgive_crashes": forgive_crashes,
    }
    if not db.query(_FENCE, task_id=claim.id, attempt=claim.attempt, **values):
        raise Superseded


def completing(results: Mapping[Claim, str | None]) -> db.Statement:
    """Return the statement that marks the tasks Ended, with their results. Give its rows to `completed`.

    All the claims must have the same attempt number.
    """
    by_id = ",".join(f'"{claim.id}":{result}' for claim, result in results.items() if result is not None)
    ids, attempt = db.id_array(claim.id for claim in results), next(iter(results)).attempt
    return db.Statement(_COMPLETE, {"ids": ids, "attempt": attempt, "results": f"{{{by_id}}}"})


def completed(rows: list[Any], expected: int) -> list[Finished]:
    """Raises Superseded if any attempt was no longer current."""
    if len(rows) < expected:
        raise Superseded
    return list(map(Finished._make, rows))


@transaction.atomic
def settle(task_id: int, attempt: int, ending: Ending) -> None:
    """End an attempt that did not complete. Does nothing if it has been ended already."""
    current = TaskRun.objects.filter(pk=task_id, attempt=attempt, status__in=RUNNING)
    task = current.select_related("run").select_for_update(no_key=True, of=("self",)).first()
    if task is None:
        return
    job = BatchJob.locked(task.run.job_id)
    if task.aborting:
        ending = Ending(Outcome.ABORTED, task.reason)
    status, ending = _decide(task, ending)
    if status in UNSTARTED and job.status == Status.CANCELING:
        status = Status.CANCELED
    now = db.now()
    family_status = "" if status in UNSTARTED or task.has_children else status
    current.update(
        status=status,
        family_status=family_status,
        reason=ending.message,
        worker_id=None,
        aborting=False,
        ready_at=now + timedelta(seconds=ending.delay or 0),
        ended_at=None if status in UNSTARTED else now,
        is_parked=status == Status.WAITING,
        failures=task.failures,
        crashes=task.crashes,
        contentions=task.contentions,
        postponements=task.postponements,
    )
    task.attempts.filter(number=attempt).update(
        outcome=ending.outcome,
        ended_at=now,
        message=ending.message,
        error_class=ending.error_class,
        traceback=ending.traceback,
    )
    if ending.is_runaway:
        raising.ran_away(job, task.run_id, ending.message)
    if status not in UNSTARTED:
        db.prefer_indexes()
        advance(job, task.run_id, [Finished(task.pk, task.parent_id, task.has_dependants, family_status)])
    wake(Topic.TASKS)


def _decide(task: TaskRun, ending: Ending) -> tuple[Status, Ending]:
    """Return the task's next status and the ending to record, and count the attempt on `task` without saving.

    Errors, lost workers, lock trouble and Retry are counted apart, and each has a limit of its own.
    """
    if ending.outcome in (Outcome.CANCELED, Outcome.ABORTED):
        return Status.CANCELED, ending
    if ending.outcome == Outcome.PARKED:
        return Status.WAITING, ending
    if ending.excused or ending.outcome == Outcome.HANDED_BACK:
        return Status.READY, ending
    if ending.outcome == Outcome.CRASHED:
        task.crashes += 1
        if task.crashes < MAX_CRASHES:
            return Status.READY, ending
        lost = ngettext("Its worker was lost {count} time.", "Its worker was lost {count} times.", MAX_CRASHES)
        return Status.ERROR, replace(ending, message=f"{lost.format(count=MAX_CRASHES)} {ending.message}")
    if ending.outcome == Outcome.CONTENDED:
        task.contentions += 1
        if task.contentions < MAX_CONTENTIONS:
            return Status.READY, replace(ending, delay=db.back_off(task.contentions, 0.02, 3))
    registered = registry.tasks.get(task.name)
    if ending.outcome == Outcome.POSTPONED:
        task.postponements += 1
        if registered and task.postponements < registered.max_tries:
            return Status.READY, replace(ending, delay=pause_before_retry(task.postponements, ending.delay))
        message = _("It gave up after try {number}: {reason}").format(number=task.postponements, reason=ending.message)
        return Status.ERROR, replace(ending, message=message)
    if ending.outcome == Outcome.ERROR:
        task.failures += 1
        if registered and task.failures <= (registered.retries if task.retries is None else task.retries):
            return Status.READY, replace(ending, delay=pause_before_retry(task.failures))
    return Status.ERROR, ending


def pause_before_retry(tries: int, asked: float | None = None) -> float:
    return db.back_off(tries, setting("RETRY_SECONDS"), 300) if asked is None else asked
