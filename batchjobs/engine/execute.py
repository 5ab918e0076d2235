"""Running one claimed task."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.db import connection, transaction

from batchjobs import db, logs, registry
from batchjobs.engine import finish, runs
from batchjobs.engine.advance import advance
from batchjobs.engine.claim import Claim, mark_started
from batchjobs.engine.context import Canceled, HandBack, Host, TaskContext
from batchjobs.engine.finish import Ending
from batchjobs.states import Outcome, Status
from batchjobs.text import describe_error, storable, traceback_of

logger = logging.getLogger("batchjobs")
T = TypeVar("T")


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
        raise NotCompleted from raised


def _run(claim: Claim, host: Host) -> Claim | None:
    if claim.run_status == Status.CANCELING:
        raise Canceled("The run was canceled as this task was about to start.")
    if claim.run_status == Status.READY:
        mark_started(claim, wait=True)
    if (task := registry.tasks.get(claim.name)) is None:
        raise LookupError(f"The task {claim.name} is not registered on this server. Has its code been removed?")
    ctx = TaskContext(claim, host, atomic=task.atomic)

    def body() -> None:
        try:
            task.function(ctx, **task.arguments(db.from_json(claim.params)))
        finally:
            ctx._reporter.flush()

    if task.atomic:
        with transaction.atomic():
            body()
            return _complete(ctx, claim, host)
    body()
    return _until_stored(transaction.atomic(lambda: _complete(ctx, claim, host)))


def _complete(ctx: TaskContext, claim: Claim, host: Host) -> Claim | None:
    db.prefer_indexes()
    ctx._commit_leftovers()
    finished = finish.complete(claim)
    # A task claimed now would have to wait for the commit hooks of this one.
    may_go_on = not connection.run_on_commit
    if may_go_on and finished.family_status and not finished.has_dependants and (sibling := host.claim_sibling(claim)):
        return sibling
    ready = advance(runs.lock_job(claim.job_id), claim.run_id, [finished])
    following = host.claim_next() if may_go_on else None
    if claim.limited or (ready and ready != [following and following.id]):
        db.notify(db.Topic.TASKS)
    return following


def _ending_for(error: BaseException) -> Ending:
    if isinstance(error, Canceled):
        return Ending(Outcome.CANCELED, storable(str(error)) or "The task stopped when it was asked to.")
    if isinstance(error, HandBack):
        return Ending(Outcome.HANDED_BACK, str(error), delay=error.delay)
    if isinstance(error, finish.Superseded):
        return Ending(Outcome.HANDED_BACK)
    message = storable(" ".join(error.messages)) if isinstance(error, ValidationError) else describe_error(error)
    error_class = storable(f"{type(error).__module__}.{type(error).__qualname__}")
    return Ending(
        Outcome.CONTENDED if db.is_transient(error) else Outcome.ERROR, message, error_class, traceback_of(error)
    )


def _until_stored(write: Callable[[], T]) -> T:
    """Outlast an outage: the task's body has run, and only its record is missing."""
    tries = 0
    while True:
        try:
            return write()
        except Exception as error:
            if not db.is_transient(error) or connection.in_atomic_block:
                raise
        tries += 1
        connection.close()
        time.sleep(db.back_off(tries, 0.05, 2))
