"""The task that a coordinator adds for each thread or bundle."""

import time

from django.core.exceptions import ValidationError

from batchjobs.api import Canceled, batch_task
from batchjobs.extension import RunningTask
from batchjobs.kit.text import counted
from staging.kinds import kind_named
from staging.posting.backlog import WORKER_TASK, Slice
from staging.posting.counts import IN_ERROR, POSTED, STATEMENTS
from staging.posting.pickers import LanePicker, TopPicker

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.015, 0.2


class _NothingUnlocked(Exception):
    pass


@batch_task(name=WORKER_TASK, caption="Post rows", atomic=False, listed=False)
def post_rows(
    ctx: RunningTask, kind: str, threads: int, error_limit: int | None, earlier_errors: int = 0, **part: int
) -> None:
    """`earlier_errors` failed before the run was resumed, and do not count against the limit."""
    staged = kind_named(kind)
    picker = (
        LanePicker(staged, ctx.run_id) if staged.has_lanes else TopPicker(staged, ctx.run_id, Slice(**part), threads)
    )
    ctx.checkpoints_forgive_crashes = True  # a worker that commits chunks is not what kills its process
    pause = _SHORTEST_PAUSE
    while True:
        _heed_limit(ctx, error_limit, earlier_errors)
        if ctx.cancel_requested:
            raise Canceled
        if _post_a_chunk(ctx, picker):
            pause = _SHORTEST_PAUSE
        elif picker.has_rows_left():
            if isinstance(picker, LanePicker):
                picker.make_way_for_other_runs()
            time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
        else:
            _heed_limit(ctx, error_limit, earlier_errors)
            return
        ctx.give_way()


def _post_a_chunk(ctx: RunningTask, picker: LanePicker | TopPicker) -> bool:
    try:
        with ctx.checkpoint(None):
            if not (done := picker.post_next(ctx.side)):
                raise _NothingUnlocked  # which spares the checkpoint its write
            ctx.count(POSTED, done.posted)
            ctx.count(IN_ERROR, done.failed)
            ctx.count(STATEMENTS, done.statements)
    except _NothingUnlocked:
        return False
    return True


def _heed_limit(ctx: RunningTask, limit: int | None, earlier_errors: int) -> None:
    """The limit is its coordinator's. Another posting task of the same run has a count of its own."""
    if limit is None:
        return
    failed = ctx.family_counts(ctx.claim.parent_id or ctx.claim.id)[IN_ERROR] - earlier_errors
    if failed > limit:
        raise ValidationError(f"{counted(failed, 'row')} failed, and the limit is {limit:,}.")
