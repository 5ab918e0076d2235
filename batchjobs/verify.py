"""The guarantees, checked against the database."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db import connection, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from batchjobs.engine import hooks
from batchjobs.models import Attempt, BatchJob, Run, TaskRun, Worker
from batchjobs.states import ACTIVE, RUNNING, UNSTARTED, Outcome, Status

MOST_NAMED = 20


def broken_guarantees() -> list[str]:
    """From one snapshot, so that it can be asked while servers work."""
    outermost = not connection.in_atomic_block
    with transaction.atomic(), connection.cursor() as cursor:
        if outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        return [line for verifier in (_jobs, *hooks.verifiers) for line in verifier()]


def offenders(problem: str, found: QuerySet[Any, Any] | Iterable[object]) -> Iterator[str]:
    """A line that names the first of them, if there are any."""
    if isinstance(found, QuerySet):
        found = found.order_by("pk").values_list("pk", flat=True)[: MOST_NAMED + 1]
    if names := [str(name) for name in islice(found, MOST_NAMED + 1)]:
        yield f"{problem}: {', '.join(names[:MOST_NAMED])}{' and more' if len(names) > MOST_NAMED else ''}"


def _jobs() -> Iterator[str]:
    active_run = Exists(Run.objects.filter(job=OuterRef("pk"), status__in=ACTIVE))
    yield from offenders(
        "Jobs that are active without an active run", BatchJob.objects.filter(~active_run, status__in=ACTIVE)
    )
    yield from offenders(
        "Jobs at rest with an active run", BatchJob.objects.filter(active_run).exclude(status__in=ACTIVE)
    )
    yield from offenders(
        "Waiting jobs that will never be due", BatchJob.objects.filter(status=Status.WAITING, due_at=None)
    )
    moving = Exists(TaskRun.objects.filter(run=OuterRef("pk"), status__in=ACTIVE))
    yield from offenders("Active runs with no task to move them on", Run.objects.filter(~moving, status__in=ACTIVE))
    unfinished = TaskRun.objects.filter(status__in=[*UNSTARTED, *RUNNING])
    yield from offenders("Unfinished tasks of finished runs", unfinished.exclude(run__status__in=ACTIVE))
    completions = Count("attempts", filter=Q(attempts__outcome=Outcome.ENDED))
    replanned = TaskRun.objects.filter(has_children=True).values("pk")
    twice = TaskRun.objects.exclude(pk__in=replanned).annotate(completions=completions).filter(completions__gt=1)
    yield from offenders("Tasks that completed more than once", twice)
    stale = Attempt.objects.filter(outcome="").exclude(task__status__in=RUNNING, number=F("task__attempt"))
    yield from offenders("Open attempts that are not their task's current one", stale)
    live = Worker.objects.filter(lease_until__gt=Now() - timedelta(minutes=5)).values("pk")
    abandoned = TaskRun.objects.filter(status__in=RUNNING, ready_at__lt=Now() - timedelta(minutes=5))
    yield from offenders("Executing tasks whose worker is long gone", abandoned.exclude(worker_id__in=live))
