"""The coordinator and its workers."""

import time
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction

from batchjobs import db, queries
from batchjobs.api import Canceled, TaskContext, batch_task
from batchjobs.engine.context import Underside
from batchjobs.models import Run
from batchjobs.states import Status
from batchjobs.text import counted
from staging.kinds import RegisteredKind, kind_named, kinds
from staging.models import Import, ImportStatus
from staging.posting import backlog
from staging.posting.backlog import LanePicker, TopPicker

MOST_THREADS = 16
MOST_TASKS = 100_000
STRATEGIES = {"top-picking": "Top picking", "bundling": "Bundling", "individual": "Individual"}

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.015, 0.2
_SLICES = (
    "SELECT min(id), max(id), count(*) FROM (SELECT id, ({}) AS slice FROM ({}) r(id)) s GROUP BY slice ORDER BY 1"
)


class PostForm(forms.Form):
    kind = forms.ChoiceField(choices=lambda: [(kind.name, kind.label) for kind in kinds.values()])
    threads = forms.IntegerField(min_value=1, max_value=MOST_THREADS, initial=4)
    strategy = forms.ChoiceField(
        choices=list(STRATEGIES.items()),
        initial="top-picking",
        help_text="Top picking suits almost everything. Bundling suits even rows, and individual a few heavy ones.",
    )
    bundle_size = forms.IntegerField(
        min_value=1, required=False, help_text="For bundling. Empty for a bundle per thread."
    )
    source_import = forms.IntegerField(
        label="Import", min_value=1, required=False, help_text="Its number, to post it alone."
    )
    error_limit = forms.IntegerField(
        min_value=0, required=False, help_text="Stop in Error once more rows than this have failed."
    )
    chosen = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def clean(self) -> None:
        number, kind = self.cleaned_data.get("source_import"), self.cleaned_data.get("kind")
        if number and kind and not Import.objects.filter(pk=number, kind=kind, status=ImportStatus.STAGED).exists():
            raise ValidationError(f"There is no staged import {number} of {kind}.")


@batch_task(name="staging.post", caption="Post staged rows", form=PostForm, replans=True)
def coordinate(
    ctx: TaskContext,
    kind: str,
    threads: int,
    strategy: str,
    bundle_size: int | None,
    source_import: int | None,
    error_limit: int | None,
    chosen: bool,
) -> None:
    staged = kind_named(kind)
    rows = staged.rows_of(Import.objects.get(pk=source_import)) if source_import else staged.rows
    if chosen:
        rows = rows.filter(chosen_for_job=ctx.job_id)
    taken, first_id, last_id = backlog.snapshot(staged, rows, ctx.run_id)
    counts = _counts(ctx)
    ctx.count("rows", taken)
    if Underside(ctx).counts["rows"] > taken:  # resumed: what it gave back must not count twice
        ctx.count("rows", _done(counts) - counts["rows"])
    ctx.log(f"{counted(taken, 'row')} of {kind} to post." if taken else f"There are no rows of {kind} to post.")
    if not taken:
        return
    if staged.has_lanes and strategy != "top-picking":
        ctx.log("These rows keep their order in lanes, so the workers pick lanes and not slices.")
    if strategy == "top-picking" or staged.has_lanes:
        title, slices, sharing = "thread", [(first_id, last_id, taken)] * threads, threads
    else:
        size = 1 if strategy == "individual" else bundle_size
        title, slices, sharing = "row" if size == 1 else "bundle", _slices(staged, ctx.run_id, taken, threads, size), 1
    limit = None if error_limit is None else error_limit + counts.get("in error", 0)
    for number, (first, last, size) in enumerate(slices, 1):
        params = {
            "kind": kind,
            "first_id": first,
            "last_id": last,
            "rows": size,
            "threads": sharing,
            "error_limit": limit,
        }
        ctx.header.add_runtime_task(post_rows, params=params, caption=f"{title} {number} of {len(slices)}")
    ctx.header.save()


@batch_task(name=backlog.WORKER_TASK, caption="Post rows", atomic=False, listed=False)
def post_rows(ctx: TaskContext, kind: str, error_limit: int | None, **share: int) -> None:
    staged = kind_named(kind)
    picker: LanePicker | TopPicker
    picker = LanePicker(staged, ctx.run_id) if staged.has_lanes else TopPicker(staged, ctx.run_id, **share)
    task = Underside(ctx)
    task.forgive_crashes()  # a worker that commits chunks is not what kills its process
    pause = _SHORTEST_PAUSE
    while True:
        _heed_limit(ctx, error_limit)
        if ctx.cancel_requested:
            raise Canceled
        try:
            with ctx.checkpoint(None):
                if not (done := picker.post_next(task.side)):
                    raise _NothingUnlocked
                ctx.count("posted", done.posted)
                ctx.count("in error", done.failed)
                ctx.count("statements", done.statements)
            pause = _SHORTEST_PAUSE
        except _NothingUnlocked:
            with transaction.atomic():
                has_rows_left = picker.has_rows_left()
            if not has_rows_left:
                _heed_limit(ctx, error_limit)
                return
            if pause == _LONGEST_PAUSE and isinstance(picker, LanePicker):
                picker.make_way_for_other_runs()
            time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
        task.give_way()


class _NothingUnlocked(Exception):
    pass


def _heed_limit(ctx: TaskContext, limit: int | None) -> None:
    if limit is not None and (failed := _counts(ctx).get("in error", 0)) > limit:
        raise ValidationError(f"{counted(failed, 'row')} failed, and the limit is {limit:,}.")


def _counts(ctx: TaskContext) -> dict[str, int]:
    return queries.counts_of(Run(pk=ctx.run_id, status=Status.EXECUTING))


def _done(counts: dict[str, int]) -> int:
    return counts.get("posted", 0) + counts.get("in error", 0)


def _slices(kind: RegisteredKind, run_id: int, rows: int, threads: int, size: int | None) -> list[Any]:
    if size and rows / size > MOST_TASKS:
        raise ValidationError(
            f"{rows:,} rows would make over {MOST_TASKS:,} tasks. Use top picking, or larger bundles."
        )
    slice_of = "(row_number() OVER (ORDER BY id) - 1) / %s" if size else "ntile(%s) OVER (ORDER BY id)"
    return db.fetch(
        _SLICES.format(slice_of, db.literal_sql(backlog.rows_of_run(kind, run_id).values("pk"))), [size or threads]
    )
