"""The guarantees, checked against the database."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils.text import capfirst

from batchjobs.engine import hooks
from batchjobs.kit import db
from batchjobs.kit.text import first_of
from batchjobs.models import (
    ACTIVE,
    RUNNING,
    UNSTARTED,
    Attempt,
    AuditEntry,
    BatchJob,
    BatchTask,
    OnError,
    Outcome,
    Run,
    RunRequest,
    Status,
    TaskRun,
    Worker,
)

MOST_NAMED = 20
# Dated runs that followed a run of a later date, or whose dated runs were all of earlier dates.
_JOINED_ACROSS_DATES = """
SELECT r.id FROM batchjobs_run r, jsonb_array_elements_text(r.follows) followed(id), batchjobs_run source
WHERE r.is_dated AND source.id = followed.id::bigint GROUP BY r.id
HAVING count(*) = jsonb_array_length(r.follows) AND max(source.date) FILTER (WHERE source.is_dated) <> r.date
ORDER BY r.id
"""
# Requests that repeat an earlier one's firing, although none of the runs that fired it has been repaired.
_FIRED_TWICE = """
SELECT max(id) FROM batchjobs_runrequest q WHERE follows IS NOT NULL AND NOT EXISTS (
    SELECT FROM jsonb_array_elements_text(q.follows) followed(id)
        LEFT JOIN batchjobs_run r ON r.id = followed.id::bigint
    WHERE r.resumes > 0 OR r.id IS NULL)
GROUP BY job_id, follows, date
HAVING count(*) > (SELECT count(DISTINCT number) FROM batchjobs_trigger WHERE job_id = q.job_id AND event = '')
    AND count(*) > 1
ORDER BY 1
"""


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
            for verifier in (_jobs, _dates, _references, *hooks.verifiers):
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
    held_back = Q(job__on_error=OnError.HOLD, job__failed_date__isnull=False) | Q(job__is_stopped=True)
    overlooked = requests.filter(is_pending=True, is_noticed=True, job__held=False, job__due_at=None)
    yield "Requests that will never start", overlooked.exclude(job__status__in=ACTIVE).exclude(held_back)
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


def _dates() -> Iterator[tuple[str, Iterable[object]]]:
    yield "Runs that joined runs of different dates", (run_id for (run_id,) in db.fetch(_JOINED_ACROSS_DATES))
    yield "Requests from a trigger that had fired already", (request_id for (request_id,) in db.fetch(_FIRED_TWICE))
    open_failures = Run.objects.filter(needs_someone=True)
    yield "Runs that need someone, and have not failed", open_failures.exclude(status=Status.ERROR)
    unnoticed = Q(job__failed_date=None) | Q(job__failed_date__gt=F("date"))
    yield "Failed runs that their job does not know of", open_failures.filter(unnoticed)
    overtaking = Run.objects.filter(
        job=OuterRef("job"), pk__gt=OuterRef("pk"), date__gt=OuterRef("date"), started_at__gt=OuterRef("ended_at")
    )
    # A job that has been changed since the failure may not have held its order at the time.
    changes = AuditEntry.objects.filter(
        topic="job", job_id=OuterRef("job"), action="changed", at__gt=OuterRef("ended_at")
    )
    holding = open_failures.filter(~Exists(changes), job__on_error=OnError.HOLD)
    yield "Failed runs that a later date has overtaken", holding.filter(Exists(overtaking))


def _references() -> Iterator[tuple[str, Iterable[object]]]:
    """These keys have no constraints, because checking those took three quarters of the clean-up's time."""
    for model, field, owner in (
        (BatchTask, "job", BatchJob),
        (Run, "job", BatchJob),
        (TaskRun, "run", Run),
        (Attempt, "task", TaskRun),
    ):
        orphans = model._base_manager.filter(~Exists(owner._base_manager.filter(pk=OuterRef(f"{field}_id"))))
        yield f"{capfirst(str(model._meta.verbose_name_plural))} whose {field} is gone", orphans
