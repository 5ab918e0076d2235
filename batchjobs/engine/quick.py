"""Running a batch of quick tasks: one transaction, with a savepoint for each.

A batch ends at the first task that fails, or when it has taken too long. What it has not begun goes back as it came.
If the transaction itself fails, nobody knows whose fault that is. All are then handed back, and since only first
attempts are batched, each runs alone the next time.
"""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from django.db import connection, transaction

from batchjobs import logs
from batchjobs.engine import batch_sizes, execute, finish
from batchjobs.engine.claim import Claim, put_back
from batchjobs.engine.running import Host, RunningTask
from batchjobs.engine.tracing import traced
from batchjobs.kit import db
from batchjobs.models import Outcome
from batchjobs.tasks import registry

logger = logging.getLogger("batchjobs")

LONGEST_SECONDS = 0.25
# The tasks before this one still hold their locks, so it must not wait long for more. Set outside any savepoint.
_AFTER_THE_FIRST = "RELEASE quick; SET LOCAL lock_timeout = '200ms'; SAVEPOINT quick"
_AFTER_ANOTHER = "RELEASE quick; SAVEPOINT quick"
_AT_THE_END = "RELEASE quick; SET LOCAL lock_timeout TO DEFAULT"
_HAS_WRITTEN = "SELECT pg_current_xact_id_if_assigned() IS NOT NULL"


def execute_batch(claims: Sequence[Claim], host: Host) -> list[Claim]:
    """Like `execute`, for several claims of one task."""
    try:
        for claim in claims:
            execute.prepare(claim)
        with transaction.atomic():
            done, raised = _run_in_turn(claims, host)
            following = execute.complete(done, host, may_go_on=len(done) == len(claims)) if done else []
    except BaseException as error:
        _hand_back(claims, error)
        raise execute.NotCompleted from error
    unbegun = claims[len(done) + (raised is not None) :]
    for claim in put_back(unbegun):
        execute.settle(claim, finish.Ending(Outcome.HANDED_BACK))
    if raised is not None:
        execute.settle_failure(claims[len(done)], raised)
        raise execute.NotCompleted from raised
    return following


def _run_in_turn(claims: Sequence[Claim], host: Host) -> tuple[list[RunningTask], BaseException | None]:
    """Returns the tasks that returned, and what the next one raised."""
    task, began = registry.tasks[claims[0].name], time.monotonic()
    done: list[RunningTask] = []
    raised, hooks = None, list[Callable[[], None]]()
    db.script("SAVEPOINT quick")
    for claim in claims:
        ctx = RunningTask(claim, host, atomic=True)
        try:
            with traced(claim):
                execute.run_body(task, ctx)
                db.refuse_hidden_failure()
        except BaseException as error:
            raised = error
            break
        db.script(_AFTER_ANOTHER if done else _AFTER_THE_FIRST)
        done.append(ctx)
        if connection.run_on_commit:
            hooks.append(partial(_run_hooks, claim, connection.run_on_commit))
            connection.run_on_commit = []
        if time.monotonic() - began > LONGEST_SECONDS:
            break
    if raised is not None:
        db.script("ROLLBACK TO quick")
        transaction.set_rollback(False)
        connection.run_on_commit = []
    for hook in hooks:
        transaction.on_commit(hook)
    db.script(_AT_THE_END)
    _learn(task.name, host, len(done), time.monotonic() - began, raised)
    return done, raised


def _learn(task_name: str, host: Host, done: int, seconds: float, raised: BaseException | None) -> None:
    if raised is None:
        most = db.MOST_SAVEPOINTS if db.query(_HAS_WRITTEN)[0][0] else batch_sizes.MOST
        host.sizes.learn(task_name, done, seconds, most=most)
    elif db.is_lock_trouble(raised):
        host.sizes.met_lock_trouble(task_name)
    else:  # where many fail, a large batch would be claimed only to be put back
        host.sizes.learn(task_name, done, seconds, most=done)


def _run_hooks(claim: Claim, hooks: Sequence[tuple[object, Callable[[], object], bool]]) -> None:
    """As Django would for this task alone: a hook that raises skips that task's later ones, and no other's."""
    with logs.about(claim.job_id, claim.id, claim.attempt):
        for _, hook, is_robust in hooks:
            try:
                hook()
            except BaseException:
                logger.exception("An on_commit hook of “%s” failed", claim.caption)
                if not is_robust:
                    return


def _hand_back(claims: Sequence[Claim], error: BaseException) -> None:
    if not (db.is_transient(error) or isinstance(error, finish.Superseded)):
        logger.warning("A batch of “%s” failed, so its tasks run singly: %r", claims[0].caption, error)
    for claim in claims:
        execute.settle(claim, finish.Ending(Outcome.HANDED_BACK, "Its batch could not commit. It runs alone next."))
