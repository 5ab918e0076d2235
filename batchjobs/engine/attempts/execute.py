"""Running one claimed task."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import TypeVar

from django.db import connection, transaction

from batchjobs import logs
from batchjobs.engine.attempts import finish
from batchjobs.engine.attempts.endings import ending_for
from batchjobs.engine.attempts.finish import Ending
from batchjobs.engine.attempts.running import HandBack, Host, RunningTask, current_task
from batchjobs.engine.attempts.tracing import traced
from batchjobs.engine.claiming.claimer import Claim, mark_started
from batchjobs.engine.lifecycle.advance import Finished, advance
from batchjobs.kit import db, internals
from batchjobs.models import BatchJob, Outcome
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry
from batchjobs.tasks.context import Canceled
from batchjobs.tasks.rates import RateReached
from batchjobs.tasks.registry import RegisteredTask

logger = logging.getLogger("batchjobs")
T = TypeVar("T")

# Whoever was given this job for its unique key holds a weak lock on it until they commit.
_AWAIT_ENQUEUERS = "SELECT FROM batchjobs_batchjob WHERE id = :job_id FOR UPDATE"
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
    """The attempt has been settled. Its cause is what the task raised."""


def execute(claim: Claim, host: Host) -> list[Claim]:
    """Returns what was claimed next, in the transaction that completed this task."""
    try:
        with traced(claim):
            return _run(claim, host)
    except BaseException as error:
        raised = error
    # Outside the handler, or a failure to settle would be judged by the task's error in its context.
    settle_failure(claim, raised)
    raise NotCompleted from raised


def _run(claim: Claim, host: Host) -> list[Claim]:
    prepare(claim)
    if (task := registry.tasks.get(claim.name)) is None:
        _heed_cancel(claim)
        if host.is_known_elsewhere(claim):
            raise HandBack("This server lacks the task, and left it to one that has it.")
        raise LookupError(f"The task {claim.name} is not registered on this server. Has its code been removed?")
    ctx = RunningTask(claim, host, atomic=task.atomic)
    if not task.atomic:
        run_body(task, ctx)
        return _until_stored(transaction.atomic(lambda: complete([ctx], host)))
    with transaction.atomic():
        began = time.monotonic()
        run_body(task, ctx)
        if task.quick:
            host.sizes.learn(task.name, 1, time.monotonic() - began)
        return complete([ctx], host)


def prepare(claim: Claim, *, first: str = "") -> None:
    """Wait for what the claim could not, outside the task's transaction. `first` is SQL that limits the wait."""
    if claim.run_was_unstarted and not claim.has_started_run:
        mark_started(claim)
    if claim.has_unique_key:
        with transaction.atomic():
            db.script(first)
            db.query(_AWAIT_ENQUEUERS, job_id=claim.job_id)
            transaction.set_rollback(True)  # which is spared the wait for the disk


def run_body(task: RegisteredTask, ctx: RunningTask) -> None:
    _heed_cancel(ctx.claim)
    outer = current_task.set(ctx)
    try:
        arguments = task.arguments(db.from_json(ctx.claim.params))
        with task.rate.turn(ctx.side.execute) if task.rate and ctx.side.token else nullcontext():
            ctx.keep_result(task.function(ctx, **arguments))
    finally:
        current_task.reset(outer)
        ctx.reporter.flush()


def complete(done: Sequence[RunningTask], host: Host, *, may_go_on: bool = True) -> list[Claim]:
    """In the transaction of their writes. Returns what it claimed next."""
    db.prefer_indexes()
    for ctx in done:
        ctx.write_leftovers()
    may_go_on = may_go_on and not internals.count_commit_hooks()  # a task claimed now would have to wait for the hooks
    claims = {ctx.claim.id: ctx.claim for ctx in done}
    finished = finish.complete({ctx.claim: ctx.result for ctx in done})
    if may_go_on and len(done) == 1 and (followers := _claim_followers(done[0].claim, finished, host)):
        return followers
    ready = _advance_runs(finished, claims)
    following = host.claim_next() if may_go_on else []
    if ready - {claim.id for claim in following} or done[0].claim.limited:
        wake(Topic.TASKS)
    return following


def settle_failure(claim: Claim, raised: BaseException) -> None:
    ending = ending_for(raised)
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
        raise Canceled("The run was canceled as this task was about to start.")


def _claim_followers(claim: Claim, finished: list[Finished], host: Host) -> list[Claim]:
    """Where the run needs no look: it is closed, or holding a sibling proves the family unfinished."""
    if not finished:
        return host.claim_followers(claim, of_its_family=False)
    nothing_follows = finished[0].family_status and not finished[0].has_dependants
    return host.claim_followers(claim, of_its_family=True) if nothing_follows and not claim.is_whole_job else []


def _advance_runs(finished: list[Finished], claims: dict[int, Claim]) -> set[int]:
    """Returns the tasks that became ready. Jobs are locked by id."""
    by_run = defaultdict(list)
    for task in finished:
        by_run[claims[task.id].job_id, claims[task.id].run_id].append(task)
    ready = set()
    for (job_id, run_id), tasks in sorted(by_run.items()):
        ready.update(advance(BatchJob.locked(job_id), run_id, tasks))
    return ready


def _put_off_others(claim: Claim, reached: RateReached) -> None:
    """Each until about its turn. Otherwise all of a long queue would be claimed and handed back, again and again."""
    rate = reached.rate
    wait = {"wait": timedelta(seconds=reached.seconds), "window": rate.window, "starts": rate.starts}
    db.query(_PUT_OFF, name=claim.name, group=claim.group_id, reason=str(reached), **wait)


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
