"""The task that a coordinator adds for each thread or bundle."""

import time
from collections.abc import Callable
from contextlib import closing

from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.api import Canceled, batch_task
from batchjobs.extension import HandBack, RateReached, RunningTask
from batchjobs.kit.text import number
from staging.kinds import RegisteredKind, kind_named, record_kinds
from staging.posting.backlog import WORKER_TASK, Slice
from staging.posting.chunk_size import MOST_ROWS
from staging.posting.counts import IN_ERROR, POSTED, STATEMENTS
from staging.posting.fetcher import Fetcher, Supply
from staging.posting.pickers import LanePicker, TopPicker

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.015, 0.2


class _NothingUnlocked(Exception):
    pass


@batch_task(name=WORKER_TASK, caption=gettext_lazy("Post rows"), atomic=False, listed=False)
def post_rows(
    ctx: RunningTask,
    kind: str,
    threads: int,
    error_limit: int | None,
    earlier_errors: int = 0,
    total: int = 0,
    most_rows: int = MOST_ROWS,
    **part: int,
) -> None:
    """Posts its share of a run's rows, one chunk at a time.

    `earlier_errors` is the number of rows that failed before the run was resumed, which do not count against the limit.
    `total` is only stored for the run's page to read.
    """
    staged = record_kinds.get(kind) or kind_named(kind)
    # The test kit, which has no second connection, tries a postponed row again without waiting.
    heeds_waits = bool(ctx.side.token)
    picker = (
        LanePicker(staged, ctx.run_id, heeds_waits=heeds_waits)
        if staged.has_lanes
        else TopPicker(staged, ctx.run_id, Slice(**part), threads, most_rows, heeds_waits=heeds_waits)
    )
    # A task that still commits chunks is not the cause of its worker's crashes.
    ctx.checkpoints_forgive_crashes = True

    def check() -> None:
        _check_error_limit(ctx, staged, error_limit, earlier_errors)
        if ctx.cancel_requested:
            raise Canceled

    pause = _SHORTEST_PAUSE
    while True:
        check()
        if _fetch_and_post(ctx, staged, picker, check) if staged.fetches else _post_a_chunk(ctx, staged, picker):
            pause = _SHORTEST_PAUSE
        elif picker.has_rows_left():
            picker.hand_back_if_all_wait()
            time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
        else:
            _check_error_limit(ctx, staged, error_limit, earlier_errors)
            return
        ctx.give_way()


def _fetch_and_post(ctx: RunningTask, kind: RegisteredKind, supply: Supply, check: Callable[[], None]) -> bool:
    """Go on for as long as this worker finds rows to fetch for, and return whether it found any.

    Before the thread is handed back, what is in flight is posted, so that it need not be fetched again.
    """
    has_posted, hand_back = False, None
    with closing(Fetcher(kind, supply, ctx.side, ctx.run_id)) as fetcher:
        while True:
            try:
                if fetcher.go_on():
                    has_posted |= _post_a_chunk(ctx, kind, fetcher)
                elif not (fetcher.row_ids or fetcher.has_more_to_look_at):
                    break
                check()
                if not hand_back:
                    ctx.give_way()
            except HandBack as asked:
                hand_back, fetcher.takes_more = asked, False
            except RateReached as reached:
                raise HandBack(str(reached), delay=reached.seconds) from None
    if hand_back:
        raise hand_back
    return has_posted


def _post_a_chunk(ctx: RunningTask, kind: RegisteredKind, picker: LanePicker | TopPicker | Fetcher) -> bool:
    try:
        with ctx.checkpoint(None), kind.worked_by(ctx):
            if not (done := picker.post_next(ctx.side)):
                # Raising rolls the checkpoint back, which saves its write.
                raise _NothingUnlocked
            ctx.count(kind.posted_as, done.posted)
            ctx.count(IN_ERROR, done.failed)
            if kind.posted_as == POSTED:
                ctx.count(STATEMENTS, done.statements)
    except _NothingUnlocked:
        return False
    except RateReached as reached:
        raise HandBack(str(reached), delay=reached.seconds) from None
    return True


def _check_error_limit(ctx: RunningTask, kind: RegisteredKind, limit: int | None, earlier_errors: int) -> None:
    """Fail the task if too many rows have failed among all the workers of its coordinator.

    Another coordinator in the same run has a count of its own.
    """
    if limit is None:
        return
    failed = ctx.family_counts(ctx.claim.parent_id or ctx.claim.id)[IN_ERROR] - earlier_errors
    if failed > limit:
        words = {
            "row": ngettext(
                "{count} row failed, and the limit is {limit}.",
                "{count} rows failed, and the limit is {limit}.",
                failed,
            ),
            "document": ngettext(
                "{count} document failed, and the limit is {limit}.",
                "{count} documents failed, and the limit is {limit}.",
                failed,
            ),
            "record": ngettext(
                "{count} record failed, and the limit is {limit}.",
                "{count} records failed, and the limit is {limit}.",
                failed,
            ),
        }
        raise ValidationError(words[kind.noun].format(count=number(failed), limit=number(limit)))
