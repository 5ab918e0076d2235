"""Running a batch of quick tasks: one transaction, with a savepoint for each that uses the database.

A batch ends at the first task that fails, or when it has taken too long. The tasks that it has not begun are put back
as if they had never been claimed. If the transaction itself fails, nobody knows which task is at fault. All the tasks
are then handed back, and since only first attempts are batched, each runs alone the next time.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.engine.attempts import execute, finish
from batchjobs.engine.attempts.running import Host, RunningTask
from batchjobs.engine.attempts.tracing import on_behalf_of, traced
from batchjobs.engine.claiming import batch_sizes
from batchjobs.engine.claiming.claimer import Claim, put_back
from batchjobs.kit import db, internals
from batchjobs.kit.language import own_language
from batchjobs.models import Outcome
from batchjobs.tasks import registry

logger = logging.getLogger("batchjobs")

LONGEST_SECONDS = 0.25
# A task may wait only briefly for a lock, because meanwhile the batch's earlier tasks keep their locks and its later
# tasks cannot start.
_SHORT_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '200ms'"
_END_OF_BATCH = "SET LOCAL lock_timeout TO DEFAULT; SELECT pg_current_xact_id_if_assigned() IS NOT NULL"


@dataclass
class _Batch:
    done: list[RunningTask] = field(default_factory=list)
    # What was raised by the first task that is not in `done`.
    raised: BaseException | None = None
    hooks: list[Callable[[], None]] = field(default_factory=list)
    seconds: float = 0
    overhead: float = 0
    has_written: bool = False


def execute_batch(claims: Sequence[Claim], host: Host) -> list[Claim]:
    """Like `execute`, for several claims of one task."""
    try:
        execute.prepare(claims, lock_timeout_sql=_SHORT_LOCK_TIMEOUT)
        with own_language(), transaction.atomic():
            batch = _run_in_turn(claims, host)
            completing = time.monotonic()
            may_claim_next = len(batch.done) == len(claims) and not batch.hooks
            following = execute.complete(batch.done, host, may_claim_next=may_claim_next) if batch.done else []
        batch.overhead = time.monotonic() - completing
    except BaseException as error:
        _hand_back(claims, error)
        raise execute.NotCompleted from error
    try:
        _release_rest(claims[len(batch.done) :], batch.raised, host)
    finally:
        # The hooks run after the rest is released, because a worker that holds a batch for long is killed as hung.
        began = time.monotonic()
        for hook in batch.hooks:
            hook()
        batch.seconds += time.monotonic() - began
    _adjust_batch_size(claims[0].name, host, batch)
    if batch.raised is not None:
        raise execute.NotCompleted from batch.raised
    return following


def _run_in_turn(claims: Sequence[Claim], host: Host) -> _Batch:
    task, batch, began = registry.tasks[claims[0].name], _Batch(), time.monotonic()
    # Looking the connection up for each task would take a fifth of an empty task's time.
    wrapper = transaction.get_connection()
    savepoints = db.LazySavepoints(prelude=_SHORT_LOCK_TIMEOUT)
    with savepoints.watching():
        for claim in claims:
            ctx = RunningTask(claim, host, atomic=True)
            savepoints.begin_step()
            try:
                with traced(claim):
                    execute.run_body(task, ctx)
                    db.refuse_hidden_failure(wrapper)
            except BaseException as error:
                batch.raised = error
                break
            batch.done.append(ctx)
            if hooks := internals.take_commit_hooks(of=wrapper):
                batch.hooks.append(partial(_run_hooks, claim, hooks))
            if time.monotonic() - began > LONGEST_SECONDS:
                break
    batch.seconds = time.monotonic() - began
    if batch.raised is not None:
        savepoints.undo_step()
        internals.take_commit_hooks()
    batch.has_written = bool(savepoints.made) and db.fetch(_END_OF_BATCH)[0][0]
    return batch


def _release_rest(rest: Sequence[Claim], raised: BaseException | None, host: Host) -> None:
    """Give up the claims that the batch did not complete. If `raised` is given, the first of them raised it."""
    for claim in put_back(rest if raised is None else rest[1:]):
        execute.settle(claim, finish.Ending(Outcome.HANDED_BACK))
    if raised is not None:
        execute.settle_failure(rest[0], raised, host)


def _adjust_batch_size(task_name: str, host: Host, batch: _Batch) -> None:
    most = db.MOST_SAVEPOINTS if batch.has_written else batch_sizes.MOST
    if batch.raised is not None:
        # If many of these tasks fail, a large batch would be claimed only to be put back.
        most = len(batch.done)
        if db.is_lock_trouble(batch.raised):
            host.sizes.met_lock_trouble(task_name)
    host.sizes.learn(task_name, len(batch.done), batch.seconds, most=most, overhead=batch.overhead)


def _run_hooks(claim: Claim, hooks: Sequence[internals.CommitHook]) -> None:
    """Run one task's on_commit hooks. As in Django, a failure skips its later hooks unless the hook is robust."""
    with own_language(), on_behalf_of(claim):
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
    ending = finish.Ending(Outcome.HANDED_BACK, _("Its batch could not commit. It runs alone next."))
    for claim in claims:
        execute.settle(claim, ending)
