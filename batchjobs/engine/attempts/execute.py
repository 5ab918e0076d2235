"""Running one claimed task."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.utils import translation
from django.utils.translation import gettext as _

from batchjobs import logs
from batchjobs.engine.attempts import coroutines, finish, other_code
from batchjobs.engine.attempts.capture import Captured
from batchjobs.engine.attempts.endings import ending_for
from batchjobs.engine.attempts.finish import Ending
from batchjobs.engine.attempts.other_code import Unaccepted
from batchjobs.engine.attempts.running import HandBack, Host, RunningTask, current_task
from batchjobs.engine.attempts.tracing import traced
from batchjobs.engine.claiming.claimer import Claim, mark_started
from batchjobs.engine.lifecycle import closing
from batchjobs.engine.lifecycle.advance import Finished, advance
from batchjobs.kit import db, internals
from batchjobs.kit.language import own_language, project_language
from batchjobs.kit.refusals import UnknownHere, message_of
from batchjobs.models import BatchJob, Outcome
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry
from batchjobs.tasks.context import Canceled
from batchjobs.tasks.rates import RateReached
from batchjobs.tasks.registry import RegisteredTask

logger = logging.getLogger("batchjobs")
T = TypeVar("T")

# A caller of `enqueue` that was given this existing job for its unique key holds a weak lock on the job until it
# commits. This waits for all such callers, so that the task sees what they wrote.
_AWAIT_ENQUEUERS = "SELECT FROM batchjobs_batchjob WHERE id = ANY(:jobs::bigint[]) FOR UPDATE"
# Delays the due tasks of one name and group that wait for a rate. They are spread over the rate's coming windows,
# `starts` tasks to each.
_PUT_OFF = """
WITH due AS (
    SELECT id, ready_at FROM batchjobs_taskrun
    WHERE group_id = :group AND status = 'ready' AND name = :name AND ready_at <= statement_timestamp()
    FOR NO KEY UPDATE SKIP LOCKED
), turns AS (
    SELECT jsonb_object_agg(id, place / :starts) AS by_id
    FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM due) numbered
)
UPDATE batchjobs_taskrun SET reason = :reason,
    ready_at = statement_timestamp() + :wait + :window * ((SELECT by_id FROM turns) ->> id::text)::int
WHERE id = ANY(ARRAY(SELECT id FROM due))
"""


class NotCompleted(Exception):
    """The task did not complete, and its attempt has been ended. `__cause__` is what was raised."""


def execute(claim: Claim, host: Host) -> list[Claim]:
    """Run the task, and return the next claims, which were made in the transaction that completed it."""
    try:
        with own_language(), traced(claim):
            return _run(claim, host)
    except BaseException as error:
        raised = error
    # This is outside the `except` block on purpose. Inside it, a new error would carry the task's error as its context,
    # and could be judged transient or not by the wrong error.
    settle_failure(claim, raised, host)
    raise NotCompleted from raised


def _run(claim: Claim, host: Host) -> list[Claim]:
    prepare([claim])
    if (task := registry.tasks.get(claim.name)) is None:
        _heed_cancel(claim)
        if host.is_known_elsewhere(claim):
            raise HandBack(_("This server lacks the task, and left it to one that has it."))
        unknown = _("The task {task} is not registered on this server. Has its code been removed?")
        raise LookupError(unknown.format(task=claim.name))
    ctx = RunningTask(claim, host, atomic=task.atomic)
    if not task.atomic:
        run_body(task, ctx)
        return _until_stored(transaction.atomic(lambda: complete([ctx], host)))
    with transaction.atomic():
        began = time.monotonic()
        link = connection.connection
        try:
            run_body(task, ctx)
        finally:
            db.refuse_if_closed(link)
        if task.quick:
            host.sizes.learn(task.name, 1, time.monotonic() - began)
        return complete([ctx], host)


def prepare(claims: Sequence[Claim], *, lock_timeout_sql: str = "") -> None:
    """Wait for the locks that the claims could not wait for, before the tasks' transaction begins.

    `lock_timeout_sql` is a statement that limits the wait for callers of `enqueue`.
    """
    for claim in claims:
        if claim.run_was_unstarted and not claim.has_started_run:
            mark_started(claim)
    if with_keys := [claim.job_id for claim in claims if claim.has_unique_key]:
        with transaction.atomic():
            db.script(f"{db.PREFER_INDEXES.sql}; {lock_timeout_sql}")
            db.query(_AWAIT_ENQUEUERS, jobs=db.id_array(with_keys))
            # A rollback frees the lock too, and unlike a commit it does not wait for the disk.
            transaction.set_rollback(True)


def run_body(task: RegisteredTask, ctx: RunningTask) -> None:
    _heed_cancel(ctx.claim)
    outer = current_task.set(ctx)
    try:
        try:
            arguments = task.accepted(db.from_json(ctx.claim.params))
        except ValidationError as refusal:
            raise Unaccepted(message_of(refusal)) from None
        turn = task.rate.turn(ctx.side.execute) if task.rate and ctx.side.token else nullcontext()
        with turn, Captured(ctx.reporter, task.function.__module__):
            try:
                result = coroutines.call(task.function, ctx, arguments)
            finally:
                # A language that the task has activated must reach neither stored texts nor the batch's next task.
                translation.deactivate()
            ctx.keep_result(result)
    finally:
        current_task.reset(outer)
        ctx.reporter.flush()


def complete(done: Sequence[RunningTask], host: Host, *, may_claim_next: bool = True) -> list[Claim]:
    """Record that the tasks have Ended, in the transaction of their own writes. Returns the next claims."""
    if with_leftovers := [ctx for ctx in done if ctx.has_leftovers]:
        db.prefer_indexes()
        for ctx in with_leftovers:
            ctx.write_leftovers()
    # Claim nothing if there are on_commit hooks, because the claimed task would have to wait for them.
    claimer = host.claimer_if_free() if may_claim_next and not internals.count_commit_hooks() else None
    claims = {ctx.claim.id: ctx.claim for ctx in done}
    # Where a task is all that its run has, the run can be closed in the same round trip.
    of_one_task = [claim.job_id for claim in claims.values() if claim.is_only_task]
    statements = (
        db.PREFER_INDEXES,
        finish.completing({ctx.claim: ctx.result for ctx in done}),
        closing.closing(of_one_task) if of_one_task else None,
    )
    rows, following = (
        claimer.claim_follower_after(done[0].claim, *statements) if claimer else (db.in_one_trip(*statements), [])
    )
    finished, closed_runs = finish.completed(rows[1], len(done)), closing.follow_up(rows[2])
    ready = _advance_runs([task for task in finished if claims[task.id].run_id not in closed_runs], claims, following)
    if claimer and not following:
        following = claimer.claim()
    if ready - {claim.id for claim in following} or done[0].claim.group_has_limit:
        wake(Topic.TASKS)
    return following


@project_language()
def settle_failure(claim: Claim, raised: BaseException, host: Host) -> None:
    ending = ending_for(raised)
    if isinstance(raised, Unaccepted | UnknownHere) and host.side.token and other_code.leave_to_others(claim):
        ending = Ending(Outcome.HANDED_BACK, " ".join([_("It is left to a server with other code."), ending.message]))
    if ending.outcome == Outcome.ERROR and host.is_terminated:
        message = " ".join([_("Its server was stopped."), ending.message])
        ending = replace(ending, outcome=Outcome.HANDED_BACK, message=message)
    if ending.outcome == Outcome.ERROR:
        with logs.about(claim.job_id, claim.id, claim.attempt):
            logger.error("“%s” failed\n%s", claim.caption, ending.traceback)
    settle(claim, ending)
    if isinstance(raised, RateReached):
        _put_off_others(claim, raised)


def settle(claim: Claim, ending: Ending) -> None:
    _until_stored(lambda: finish.settle(claim.id, claim.attempt, ending))


def _heed_cancel(claim: Claim) -> None:
    if claim.run_is_canceling:
        raise Canceled(_("The run was canceled as this task was about to start."))


def _advance_runs(finished: list[Finished], claims: dict[int, Claim], following: list[Claim]) -> set[int]:
    """Advance each task's run, and return the ids of the tasks that became ready.

    A task with no dependants is left out if this worker has just claimed one of its siblings, which proves that neither
    their family nor the run is finished. So the many tasks of one run do not queue for its job's lock.

    The jobs are locked in the order of their ids, so that two batches cannot deadlock.
    """
    open_families = {(claim.run_id, claim.parent_id) for claim in following}
    by_run = defaultdict(list)
    for task in finished:
        claim = claims[task.id]
        if task.has_dependants or not task.family_status or (claim.run_id, claim.parent_id) not in open_families:
            by_run[claim.job_id, claim.run_id].append(task)
    ready = set()
    for (job_id, run_id), tasks in sorted(by_run.items()):
        ready.update(advance(BatchJob.locked(job_id), run_id, tasks))
    return ready


def _put_off_others(claim: Claim, reached: RateReached) -> None:
    """Delay the other due tasks of this name and group, each until about when the rate will let it start.

    Otherwise every task of a long queue would be claimed and handed back, again and again.
    """
    rate = reached.rate
    wait = {"wait": timedelta(seconds=reached.seconds), "window": rate.window, "starts": rate.starts}
    db.query(_PUT_OFF, name=claim.name, group=claim.group_id, reason=str(reached), **wait)


def _until_stored(write: Callable[[], T]) -> T:
    """Call `write` again and again through an outage, since the task has run and only its record is missing."""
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
