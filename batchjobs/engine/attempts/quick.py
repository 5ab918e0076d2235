"""Running a batch of quick tasks: one transaction, with a savepoint for each.

A batch ends at the first task that fails, or when it has taken too long. What it has not begun goes back as it came.
If the transaction itself fails, nobody knows whose fault that is. All are then handed back, and since only first
attempts are batched, each runs alone the next time.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from django.db import transaction

from batchjobs import logs
from batchjobs.engine.attempts import execute, finish
from batchjobs.engine.attempts.running import Host, RunningTask
from batchjobs.engine.attempts.tracing import traced
from batchjobs.engine.claiming import batch_sizes
from batchjobs.engine.claiming.claimer import Claim, put_back
from batchjobs.kit import db, internals
from batchjobs.models import Outcome
from batchjobs.tasks import registry

logger = logging.getLogger("batchjobs")

LONGEST_SECONDS = 0.25
# While a task waits for a lock, those before it keep theirs and those after it cannot start.
_IMPATIENT = "SET LOCAL lock_timeout = '200ms'"
_HAS_WRITTEN = "SELECT pg_current_xact_id_if_assigned() IS NOT NULL"


@dataclass
class _Batch:
    done: list[RunningTask] = field(default_factory=list)
    raised: BaseException | None = None  # by the task after those
    hooks: list[Callable[[], None]] = field(default_factory=list)
    seconds: float = 0
    has_written: bool = False


def execute_batch(claims: Sequence[Claim], host: Host) -> list[Claim]:
    """Like `execute`, for several claims of one task."""
    try:
        for claim in claims:
            execute.prepare(claim, first=_IMPATIENT)
        with transaction.atomic():
            batch = _run_in_turn(claims, host)
            may_go_on = len(batch.done) == len(claims) and not batch.hooks
            following = execute.complete(batch.done, host, may_go_on=may_go_on) if batch.done else []
    except BaseException as error:
        _hand_back(claims, error)
        raise execute.NotCompleted from error
    try:
        _let_go(claims[len(batch.done) :], batch.raised)
    finally:  # only now, since a worker that holds tasks for long is taken for hung
        began = time.monotonic()
        for hook in batch.hooks:
            hook()
        batch.seconds += time.monotonic() - began
    _learn(claims[0].name, host, batch)
    if batch.raised is not None:
        raise execute.NotCompleted from batch.raised
    return following


def _run_in_turn(claims: Sequence[Claim], host: Host) -> _Batch:
    task, batch, began = registry.tasks[claims[0].name], _Batch(), time.monotonic()
    db.script(f"{_IMPATIENT}; SAVEPOINT quick")
    for claim in claims:
        ctx = RunningTask(claim, host, atomic=True)
        try:
            with traced(claim):
                execute.run_body(task, ctx)
                db.refuse_hidden_failure()
        except BaseException as error:
            batch.raised = error
            break
        db.script("RELEASE quick; SAVEPOINT quick")
        batch.done.append(ctx)
        if hooks := internals.take_commit_hooks():
            batch.hooks.append(partial(_run_hooks, claim, hooks))
        if time.monotonic() - began > LONGEST_SECONDS:
            break
    db.script("ROLLBACK TO quick; RELEASE quick; SET LOCAL lock_timeout TO DEFAULT")
    transaction.set_rollback(False)
    internals.take_commit_hooks()
    batch.seconds, batch.has_written = time.monotonic() - began, db.query(_HAS_WRITTEN)[0][0]
    return batch


def _let_go(rest: Sequence[Claim], raised: BaseException | None) -> None:
    """If something was raised, it was by the first of them."""
    for claim in put_back(rest if raised is None else rest[1:]):
        execute.settle(claim, finish.Ending(Outcome.HANDED_BACK))
    if raised is not None:
        execute.settle_failure(rest[0], raised)


def _learn(task_name: str, host: Host, batch: _Batch) -> None:
    most = db.MOST_SAVEPOINTS if batch.has_written else batch_sizes.MOST
    if batch.raised is not None:
        most = len(batch.done)  # where many fail, a large batch would be claimed only to be put back
        if db.is_lock_trouble(batch.raised):
            host.sizes.met_lock_trouble(task_name)
    host.sizes.learn(task_name, len(batch.done), batch.seconds, most=most)


def _run_hooks(claim: Claim, hooks: Sequence[internals.CommitHook]) -> None:
    """As Django would for this task alone: a hook that raises skips that task's later ones, and no other's."""
    with logs.about(claim.job_id, claim.id, claim.attempt):
        for hook, is_robust in hooks:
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
