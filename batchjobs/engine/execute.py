"""Running one claimed task."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.db import connection, transaction

from batchjobs import logs
from batchjobs.engine import finish
from batchjobs.engine.advance import advance
from batchjobs.engine.claim import Claim, mark_started
from batchjobs.engine.finish import Ending
from batchjobs.engine.running import HandBack, Host, Park, RunningTask
from batchjobs.kit import db
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error, storable, traceback_of
from batchjobs.models import BatchJob, Outcome, Status
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry
from batchjobs.tasks.context import Canceled, Retry
from batchjobs.tasks.rates import RateReached

logger = logging.getLogger("batchjobs")
T = TypeVar("T")

_PUT_OFF = """
WITH due AS (
    SELECT id, ready_at FROM batchjobs_taskrun
    WHERE group_id = %(group)s AND status = 'ready' AND name = %(name)s AND ready_at <= statement_timestamp()
    FOR NO KEY UPDATE SKIP LOCKED
), turns AS (
    SELECT jsonb_object_agg(id, place / %(starts)s) AS by_id
    FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM due) numbered
)
UPDATE batchjobs_taskrun SET reason = %(reason)s,
    ready_at = statement_timestamp() + %(wait)s + %(window)s * ((SELECT by_id FROM turns) ->> id::text)::int
WHERE id = ANY(ARRAY(SELECT id FROM due))
"""


class NotCompleted(Exception):
    """The attempt has been settled. Its cause is what the task raised."""


def execute(claim: Claim, host: Host) -> Claim | None:
    """Returns the next task, if one was claimed in the transaction that completed this one."""
    with logs.about(claim.job_id, claim.id, claim.attempt):
        try:
            return _run(claim, host)
        except BaseException as error:
            raised = error
        # Outside the handler, or a failure to settle would be judged by the task's error in its context.
        ending = _ending_for(raised)
        if ending.outcome == Outcome.ERROR:
            logger.error("“%s” failed\n%s", claim.caption, ending.traceback)
        _until_stored(lambda: finish.settle(claim.id, claim.attempt, ending))
        if isinstance(raised, RateReached):
            _put_off_others(claim, raised)
        raise NotCompleted from raised


def _run(claim: Claim, host: Host) -> Claim | None:
    if claim.run_status == Status.CANCELING:
        raise Canceled("The run was canceled as this task was about to start.")
    if claim.run_status == Status.READY:
        with transaction.atomic():  # the claim found the job locked, and could not wait
            BatchJob.locked(claim.job_id)
            mark_started(claim)
    if (task := registry.tasks.get(claim.name)) is None:
        if host.is_known_elsewhere(claim):
            raise HandBack("This server lacks the task, and left it to one that has it.")
        raise LookupError(f"The task {claim.name} is not registered on this server. Has its code been removed?")
    ctx = RunningTask(claim, host, atomic=task.atomic)

    def body() -> None:
        try:
            arguments = task.arguments(db.from_json(claim.params))
            with task.rate.turn(host.side.execute) if task.rate and host.side.token else nullcontext():
                ctx.keep_result(task.function(ctx, **arguments))
        finally:
            ctx.reporter.flush()

    if task.atomic:
        with transaction.atomic():
            body()
            return _complete(ctx, claim, host)
    body()
    return _until_stored(transaction.atomic(lambda: _complete(ctx, claim, host)))


def _complete(ctx: RunningTask, claim: Claim, host: Host) -> Claim | None:
    db.prefer_indexes()
    ctx.write_leftovers()
    finished = finish.complete(claim, ctx.result)
    may_go_on = not connection.run_on_commit  # a task claimed now would have to wait for this one's commit hooks
    nothing_follows = finished.family_status and not finished.has_dependants
    if may_go_on and nothing_follows and (sibling := host.claim_sibling(claim)):
        return sibling
    ready = advance(BatchJob.locked(claim.job_id), claim.run_id, [finished])
    following = host.claim_next() if may_go_on else None
    left_for_others = [task_id for task_id in ready if not following or task_id != following.id]
    if left_for_others or claim.limited:
        wake(Topic.TASKS)
    return following


def _ending_for(error: BaseException) -> Ending:
    if isinstance(error, Canceled):
        return Ending(Outcome.CANCELED, storable(str(error)) or "The task stopped when it was asked to.")
    if isinstance(error, HandBack):
        return Ending(Outcome.HANDED_BACK, str(error), delay=error.delay)
    if isinstance(error, Park):
        return Ending(Outcome.PARKED, storable(str(error)))
    if isinstance(error, RateReached):
        return Ending(Outcome.HANDED_BACK, str(error), delay=error.seconds)
    if isinstance(error, Retry):
        return Ending(Outcome.POSTPONED, error.cause, traceback=traceback_of(error), delay=error.after)
    if isinstance(error, finish.Superseded):
        return Ending(Outcome.HANDED_BACK)
    message = storable(message_of(error)) if isinstance(error, ValidationError) else describe_error(error)
    error_class = storable(f"{type(error).__module__}.{type(error).__qualname__}")
    return Ending(
        Outcome.CONTENDED if db.is_transient(error) else Outcome.ERROR, message, error_class, traceback_of(error)
    )


def _put_off_others(claim: Claim, reached: RateReached) -> None:
    """Each until about its turn. Otherwise all of a long queue would be claimed and handed back, again and again."""
    rate = reached.rate
    wait = {"wait": timedelta(seconds=reached.seconds), "window": rate.window, "starts": rate.starts}
    db.query(_PUT_OFF, {"name": claim.name, "group": claim.group_id, "reason": str(reached), **wait})


def _until_stored(write: Callable[[], T]) -> T:
    """Outlast an outage: the task's body has run, and only its record is missing."""
    tries = 0
    while True:
        try:
            if not connection.in_atomic_block and db.is_lost():
                connection.close()
            return write()
        except Exception as error:
            if not db.is_transient(error) or connection.in_atomic_block:
                raise
        tries += 1
        connection.close()
        time.sleep(db.back_off(tries, 0.05, 2))
