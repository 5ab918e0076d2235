"""`batch_each`, and the tasks that hand records to posting's workers."""

import inspect
from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q, Sum
from django.utils.text import camel_case_to_spaces, capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.api import batch_task
from batchjobs.extension import MAX_TRIES, RegisteredTask, RunningTask, Tally, companies_to_work_on
from batchjobs.kit import db
from batchjobs.kit.functions import is_deferred
from batchjobs.kit.text import number
from batchjobs.models import TaskRun
from staging.each import keys, preview
from staging.each.kind import CHOSEN_TASK, PREFIX, PROCESSED, SKIPPED, RecordKind
from staging.each.selections import new_selection
from staging.kinds import Rows, record_kinds
from staging.kinds.registered import FETCH_TIMEOUT_SECONDS
from staging.models import RecordKey, RowStatus, Selection
from staging.posting.backlog import WORKER_TASK, Slice
from staging.posting.chunk_size import MOST_ROWS
from staging.posting.coordinator import MOST_THREADS, THREAD, add_workers
from staging.posting.counts import IN_ERROR

_DONE = (PROCESSED, SKIPPED, IN_ERROR)
_IDS_AT_ONCE = 1_000_000


def register(
    cls: Any,
    *,
    threads: int = 4,
    error_limit: int | None = None,
    rate: str | None = None,
    max_tries: int = MAX_TRIES,
    fetches: int = 0,
    fetch_timeout: float = FETCH_TIMEOUT_SECONDS,
    scope_field: str = "",
    **of_task: Any,
) -> RegisteredTask:
    work = getattr(cls, "process_many", None) or getattr(cls, "process", None)
    if not (isinstance(cls, type) and hasattr(cls, "select") and work) or is_deferred(work):
        raise ImproperlyConfigured(f"{cls.__name__} must be a class with select, and a plain process or process_many.")
    if not 1 <= threads <= MOST_THREADS:
        raise ImproperlyConfigured(f"{cls.__name__} can have 1 to {MOST_THREADS} threads.")
    each = cls()
    kind: RecordKind

    def coordinate(ctx: RunningTask, /, **params: Any) -> None:
        _select_or_resume(ctx, kind)

    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(coordinate, attribute, getattr(cls, attribute))
    ctx = inspect.Parameter("_ctx", inspect.Parameter.POSITIONAL_ONLY)
    coordinate.__signature__ = inspect.Signature([ctx, *inspect.signature(each.select).parameters.values()])  # type: ignore[attr-defined]
    of_task["caption"] = of_task.get("caption") or capfirst(camel_case_to_spaces(cls.__name__))
    task = batch_task(**of_task, replans=True, preview=lambda *asked: preview.describe(kind, *asked))(coordinate)
    kind = RecordKind(
        each,
        task.name,
        threads=threads,
        error_limit=error_limit,
        rate=rate,
        max_tries=max_tries,
        fetches=fetches,
        fetch_timeout=fetch_timeout,
        scope_field=scope_field,
    )
    kind.check_fetching(cls.__name__, each)
    kind.task, record_kinds[kind.name] = task, kind
    return task


def kind_for(task: RegisteredTask) -> RecordKind:
    for kind in record_kinds.values():
        if isinstance(kind, RecordKind) and kind.task.name == getattr(task, "name", None):
            return kind
    raise ImproperlyConfigured(f"{task!r} is not a class with @batch_each.")


def _select_or_resume(ctx: RunningTask, kind: RecordKind) -> None:
    """Run `select` and start the workers.

    A resumed run selects nothing, and goes on with the keys that it gave back.
    """
    if selection := Selection.objects.filter(task_run_id=ctx.claim.id).first():
        _start_workers(ctx, kind, _take(ctx, kind, kind.rows.filter(pk__range=(selection.first_id, selection.last_id))))
        return
    stored = db.from_json(ctx.claim.params)
    selected = kind.select(stored, companies_to_work_on(ctx) if kind.scope_field else None)[1]
    selection = new_selection(kind, stored, selected, ctx.job, task_run_id=ctx.claim.id)
    taken = keys.copy(kind, selection, selected, ctx.job_id, ctx.run_id)
    _start_workers(ctx, kind, taken)
    if not taken.rows:
        selection.delete()


def _permission(kind: str) -> str | None:
    """Return the task's permission if it is a fixed one.

    A permission that depends on the parameters was checked when the records were chosen.
    """
    found = record_kinds.get(kind)
    return found.task.permission if isinstance(found, RecordKind) and isinstance(found.task.permission, str) else None


@batch_task(
    name=CHOSEN_TASK, caption=gettext_lazy("Process chosen records"), listed=False, replans=True, permission=_permission
)
def process_chosen(ctx: RunningTask, kind: str, **of_posting: Any) -> None:
    if not isinstance(found := record_kinds.get(kind), RecordKind):
        refusal = _("The task {task} is not registered on this server.")
        raise ValidationError(refusal.format(task=kind.removeprefix(PREFIX)))
    _start_workers(ctx, found, _take(ctx, found, found.rows))


def _take(ctx: RunningTask, kind: RecordKind, rows: Rows) -> keys.Taken:
    """Set In processing the keys that were chosen for this job."""
    kind.lock_for_bulk_change()
    chosen = rows.filter(chosen_for_job=ctx.job_id, status=RowStatus.TO_BE_PROCESSED)
    with db.indexes_preferred():
        taken = chosen.aggregate(
            rows=Count("*"), records=Sum("size", default=0), first_id=Min("pk"), last_id=Max(F("pk") + F("size"))
        )
        chosen.update(status=RowStatus.IN_PROCESSING, run_id=ctx.run_id)
    return keys.Taken(**taken)


def _start_workers(ctx: RunningTask, kind: RecordKind, taken: keys.Taken) -> None:
    earlier = ctx.family_counts(ctx.claim.id)
    for name in _DONE:
        ctx.count(name, 0)
    words = ngettext("{count} record to process.", "{count} records to process.", taken.records)
    ctx.log(words.format(count=number(taken.records)))
    if threads := min(kind.threads, taken.rows):
        params = {
            "kind": kind.name,
            "threads": threads,
            "total": taken.records + sum(earlier[name] for name in _DONE),
            "error_limit": kind.error_limit,
            "earlier_errors": earlier[IN_ERROR],
            "most_rows": MOST_ROWS * taken.rows // taken.records,
        }
        add_workers(ctx, THREAD, [Slice(taken.rows, taken.first_id, taken.last_id)] * threads, params)


def _workers_of(run_ids: Sequence[int]) -> Rows:
    workers = TaskRun.objects.filter(name=WORKER_TASK, params__kind__startswith=PREFIX)
    return db.with_ids(workers, run_ids, "run_id")


def _records_of_run(run_id: int) -> int:
    return sum(dict(_workers_of([run_id]).order_by("pk").values_list("parent_id", "params__total")).values())


TALLY = Tally(total="records", done=_DONE, unlisted=(), remark=lambda counts: "", size=_records_of_run)


def forget_keys(run_ids: Sequence[int], **kwargs: Any) -> None:
    """Delete the keys that these runs gave back or processed on a retry, since the runs are being deleted.

    The keys of records in Error stay, as their errors do. A selection is deleted once it has no keys and cannot be
    resumed.
    """
    ranges = _workers_of(run_ids).values_list("params__kind", "params__first_id", "params__last_id", "run", "run__job")
    for kind, first, last, run_id, job_id in set(ranges):
        given_back = Q(status=RowStatus.TO_BE_PROCESSED, chosen_for_job=job_id)
        spent = RecordKey.objects.filter(Q(status=RowStatus.PROCESSED, run_id=run_id) | given_back, kind=kind)
        for start in range(first, last + 1, _IDS_AT_ONCE):
            spent.filter(pk__range=(start, min(start + _IDS_AT_ONCE - 1, last))).delete()
        left = RecordKey.objects.filter(
            pk__range=(OuterRef("first_id"), OuterRef("last_id")), selection_id=OuterRef("pk")
        )
        resumable = TaskRun.objects.filter(pk=OuterRef("task_run_id")).exclude(run_id__in=run_ids)
        Selection.objects.filter(~Exists(left), ~Exists(resumable), first_id__lte=last, last_id__gte=first).delete()
