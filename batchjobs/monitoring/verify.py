"""The guarantees, checked against the database."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from batchjobs.engine import hooks
from batchjobs.kit import db
from batchjobs.kit.text import first_of
from batchjobs.models import (
    ACTIVE,
    RUNNING,
    UNSTARTED,
    Attempt,
    BatchJob,
    Outcome,
    Run,
    RunRequest,
    Status,
    TaskRun,
    Worker,
)

MOST_NAMED = 20


def broken_guarantees() -> list[str]:
    """Return a line for each guarantee that is broken.

    All checks see the database at the same instant, so they can run while servers work.
    """
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost:
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        db.lift_timeouts()
        with db.hash_joins_preferred():
            broken = []
            for verifier in (_jobs, *hooks.verifiers):
                for fault, found in verifier():
                    if names := _first_names(found):
                        broken.append(f"{fault}: {names}")
            return broken


def _first_names(found: Iterable[object]) -> str:
    if isinstance(found, QuerySet):
        found = found.order_by("pk").values_list("pk", flat=True)[: MOST_NAMED + 1]
    return first_of(found, MOST_NAMED)


def _jobs() -> Iterator[tuple[str, Iterable[object]]]:
    jobs, active_run = BatchJob.objects, Exists(Run.objects.filter(job=OuterRef("pk"), status__in=ACTIVE))
    yield "Jobs that are active without an active run", jobs.filter(~active_run, status__in=ACTIVE)
    yield "Jobs at rest with an active run", jobs.filter(active_run).exclude(status__in=ACTIVE)
    yield "Waiting jobs that will never be due", jobs.filter(status=Status.WAITING, due_at=None, on_request=False)
    requests = RunRequest.objects
    overlooked = requests.filter(is_pending=True, is_noticed=True, job__held=False, job__due_at=None)
    yield "Requests that will never start", overlooked.exclude(job__status__in=ACTIVE)
    has_run = Exists(Run.objects.filter(pk=OuterRef("run_id")))
    yield "Requests that were taken and have no run", requests.filter(~has_run, is_pending=False, final_status="")

    moving = Exists(
        TaskRun.objects.filter(Q(status__in=ACTIVE) | Q(status=Status.WAITING, is_parked=True), run=OuterRef("pk"))
    )
    yield "Active runs with no task to move them on", Run.objects.filter(~moving, status__in=ACTIVE)
    unfinished = TaskRun.objects.filter(status__in=[*UNSTARTED, *RUNNING])
    yield "Unfinished tasks of finished runs", unfinished.exclude(run__status__in=ACTIVE)

    completions = Count("attempts", filter=Q(attempts__outcome=Outcome.ENDED))
    # Tasks that added run-time tasks are left out, because a resume may rightly run them a second time.
    childless = TaskRun.objects.filter(has_children=False)
    yield "Tasks that completed more than once", childless.annotate(times=completions).filter(times__gt=1)
    stale = Attempt.objects.filter(outcome="").exclude(task__status__in=RUNNING, number=F("task__attempt"))
    yield "Open attempts that are not their task's current one", stale

    long_ago = Now() - timedelta(minutes=5)
    live = Worker.objects.filter(lease_until__gt=long_ago).values("pk")
    abandoned = TaskRun.objects.filter(status__in=RUNNING, ready_at__lt=long_ago).exclude(worker_id__in=live)
    yield "Executing tasks whose worker is long gone", abandoned
