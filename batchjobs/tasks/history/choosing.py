"""Which runs may be deleted."""

from datetime import datetime, timedelta
from itertools import chain

from django.db.models import DateTimeField, F, Q, QuerySet
from django.db.models.functions import Coalesce, Now

from batchjobs.kit import db
from batchjobs.models import (
    ACTIVE,
    CALL,
    FINISHED,
    UNDELIVERED,
    BatchJob,
    History,
    Run,
    RunFile,
    RunRequest,
    Status,
    TaskRun,
    Trigger,
    TriggerMark,
)


def unwanted_runs() -> QuerySet[Run]:
    """Return the Ended runs of jobs that keep errors only, except each job's latest, which is its present state."""
    jobs = BatchJob.set_up().filter(history=History.ERRORS_ONLY, keep_days=None).values("pk")
    ended = Run.objects.filter(db.among("job", jobs), status=Status.ENDED, is_signed=False)
    awaited = TriggerMark.objects.filter(trigger__after__in=jobs, is_met=True, firings=[]).values("run_id")
    return ended.exclude(job__last_run=F("pk")).exclude(db.among("pk", awaited)).exclude(pk__in=still_needed())


def old_runs(before: datetime) -> QuerySet[Run]:
    """Return the runs that ended before this time, or before their job's `keep_days`, and are not needed any more."""
    limit = Coalesce(Now() - F("job__keep_days") * timedelta(days=1), before, output_field=DateTimeField())
    old = Run.objects.filter(status__in=FINISHED, ended_at__lt=limit, is_signed=False)
    lasting = BatchJob.lasting().exclude(failed_date=None).values("pk")
    open_failures = Run.objects.filter(db.among("job", lasting), needs_someone=True).values("pk")
    return old.exclude(db.among("pk", open_failures)).exclude(pk__in=[*_awaited_by_triggers(), *still_needed()])


def still_needed() -> set[int]:
    """Return the runs with files that are yet to be sent, and those whose results another run has yet to read."""
    unsent = Run.objects.filter(pk__in=TaskRun.objects.filter(UNDELIVERED).values("run"))
    return {*_followed_by_open_work(), *_with_files(unsent), *_called_by_open_runs(unsent)}


def _awaited_by_triggers() -> list[int]:
    unfired = TriggerMark.objects.filter(is_met=True, firings=[]).order_by("trigger", "-at").distinct("trigger")
    return list(unfired.values_list("run_id", flat=True))


def _followed_by_open_work() -> set[int]:
    followers = db.among("job", Trigger.objects.values("job"))
    requests = RunRequest.objects.filter(followers, is_pending=True)
    runs = Run.objects.filter(followers, Q(needs_someone=True) | Q(status__in=ACTIVE))
    lists = chain(requests.values_list("follows", flat=True), runs.values_list("follows", flat=True))
    return {run_id for ids in lists for run_id in ids or ()}


def _with_files(unsent: QuerySet[Run]) -> set[int]:
    """Return those of the runs that have files of their own or from elsewhere, with the runs that they follow."""
    follows = dict(unsent.values_list("pk", "follows"))
    candidates = sorted({*follows, *chain.from_iterable(filter(None, follows.values()))})
    found = set(RunFile.objects.filter(run_id__in=candidates).values_list("run_id", flat=True))
    calling = TaskRun.objects.filter(run__in=follows, name=CALL).values_list("run", flat=True)
    return {*found, *calling, *(pk for pk, sources in follows.items() if found.intersection(sources or ()))}


def _called_by_open_runs(unsent: QuerySet[Run]) -> list[int]:
    calls = RunRequest.objects.filter(caller_id__isnull=False, run_id__isnull=False)
    is_open = Q(run__needs_someone=True) | Q(run__status__in=ACTIVE) | Q(run__in=unsent.values("pk"))
    callers = TaskRun.objects.filter(db.among("pk", calls.values("caller_id")), is_open).values("pk")
    return list(filter(None, calls.filter(caller_id__in=callers).values_list("run_id", flat=True)))
