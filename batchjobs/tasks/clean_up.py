"""The built-in task that deletes history, in sets and in short transactions."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.kit.audit import SPANNED
from batchjobs.models import (
    ACTIVE,
    FINISHED,
    UNDELIVERED,
    Alert,
    AuditEntry,
    BatchJob,
    BatchTask,
    Channel,
    Delivery,
    DeliveryStatus,
    History,
    JobRecurrence,
    Run,
    RunFile,
    RunRequest,
    Status,
    TaskRun,
    Trigger,
    TriggerMark,
    spanning_tasks,
)
from batchjobs.tasks.context import TaskContext

BATCH = 1000
RUNS_WORTH_A_WARNING = 10_000
# This signal is sent with `run_ids` before runs are deleted, while their tasks still exist.
runs_deleting = Signal()

# Deletes one batch of the runs' tasks, with their dependencies, attempts and progress.
_DELETE_TASKS = """
WITH doomed AS MATERIALIZED (
    SELECT ARRAY(SELECT id FROM batchjobs_taskrun WHERE run_id = ANY(:run_ids::bigint[]) LIMIT :batch) AS ids),
edges AS (DELETE FROM batchjobs_rundependency WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])),
dependants AS (DELETE FROM batchjobs_rundependency WHERE depends_on_id = ANY((SELECT ids FROM doomed)::bigint[])),
attempts AS (DELETE FROM batchjobs_attempt WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])),
progress AS (DELETE FROM batchjobs_progress WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[]))
DELETE FROM batchjobs_taskrun WHERE id = ANY((SELECT ids FROM doomed)::bigint[])
"""
_DELETE_LOG = """
DELETE FROM batchjobs_logline WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_logline WHERE run_id = ANY(:run_ids::bigint[]) LIMIT :batch))
"""
# Deletes the runs and their files, and notes the dates that they have done for lasting jobs. A run's request stays,
# with the run's final status, so that whoever has the request's id or key can still learn how the run ended. A request
# that a trigger made, with no key and no client, is deleted too, because nobody will ask about it.
_DELETE_RUNS = """
WITH run AS (DELETE FROM batchjobs_run WHERE id = ANY(:run_ids::bigint[]) RETURNING *),
done AS (
    INSERT INTO batchjobs_donedate (job_id, date) SELECT job_id, date FROM run
    WHERE status = 'ended' AND is_dated AND ((SELECT on_request FROM batchjobs_batchjob WHERE id = job_id)
        OR EXISTS (SELECT FROM batchjobs_jobrecurrence WHERE job_id = run.job_id))
    ON CONFLICT DO NOTHING),
files AS (DELETE FROM batchjobs_runfile WHERE run_id = ANY(:run_ids::bigint[]) RETURNING id),
sent AS (DELETE FROM batchjobs_sentfile WHERE file_id = ANY(ARRAY(SELECT id FROM files))),
spent AS (DELETE FROM batchjobs_runrequest WHERE run_id = ANY(:run_ids::bigint[])
    AND by_trigger AND key = '' AND client_id IS NULL)
UPDATE batchjobs_runrequest SET params = '{}',
    final_status = coalesce((SELECT status FROM batchjobs_run WHERE id = run_id), final_status)
WHERE run_id = ANY(:run_ids::bigint[]) AND NOT (by_trigger AND key = '' AND client_id IS NULL)
"""

TASK = "batchjobs.clean_up"
# These entries say who may see a job, who made it, and why it is withheld. They stay for as long as the job does.
_NEEDED_BY_JOB = (SPANNED, "created", "flagged")


class CleanUpForm(forms.Form):
    days = forms.IntegerField(min_value=0, max_value=36_500, initial=90, label="Days of history to keep")


def clean_up(ctx: TaskContext, days: int) -> None:
    """Deletes old runs and alerts, and nothing that tasks have written."""
    if ctx.scope:
        raise ValidationError("The history of all companies is cleaned up together, by a job that has no company.")
    before = timezone.now() - timedelta(days=days)
    passes = {
        "runs deleted": chain(_prune_all(unwanted_runs()), _prune_all(old_runs(before))),
        "alerts, events and spent jobs deleted": chain(_prune_spent_jobs(before), _prune_notices(before)),
    }
    for count, steps in passes.items():
        for deleted in filter(None, steps):
            with ctx.checkpoint(None):
                ctx.count(count, deleted)
            if ctx.cancel_requested:
                return


spanning_tasks.append(lambda: Q(name=TASK))


def is_overdue() -> bool:
    """Whether history has grown large, and no job is due to clean it up."""
    if not Run.objects.order_by("pk")[RUNS_WORTH_A_WARNING:].exists():
        return False
    recurring = JobRecurrence.objects.filter(job__held=False, job__next_occurrence__isnull=False).values("job")
    return not BatchTask.objects.filter(db.among("job", recurring), name=TASK).exists()


def unwanted_runs() -> QuerySet[Run]:
    """Return the Ended runs of jobs that keep errors only, except each job's latest, which is its present state."""
    jobs = BatchJob.set_up().filter(history=History.ERRORS_ONLY).values("pk")
    ended = Run.objects.filter(db.among("job", jobs), status=Status.ENDED, is_signed=False)
    awaited = TriggerMark.objects.filter(trigger__after__in=jobs, is_met=True, firings=[]).values("run_id")
    return ended.exclude(job__last_run=F("pk")).exclude(db.among("pk", awaited)).exclude(pk__in=_still_needed())


def old_runs(before: datetime) -> QuerySet[Run]:
    """Return the old runs, except the open failures of lasting jobs, and runs whose results are still wanted."""
    old = Run.objects.filter(status__in=FINISHED, ended_at__lt=before, is_signed=False)
    lasting = BatchJob.lasting().exclude(failed_date=None).values("pk")
    open_failures = Run.objects.filter(db.among("job", lasting), needs_someone=True).values("pk")
    unfired = TriggerMark.objects.filter(is_met=True, firings=[]).order_by("trigger", "-at").distinct("trigger")
    awaited = [*unfired.values_list("run_id", flat=True), *_still_needed()]
    return old.exclude(db.among("pk", open_failures)).exclude(pk__in=awaited).order_by("ended_at")


def _still_needed() -> set[int]:
    """Return the runs whose results or files a follower or a caller has yet to read, and those with unsent files."""
    followers = db.among("job", Trigger.objects.values("job"))
    requests = RunRequest.objects.filter(followers, is_pending=True)
    runs = Run.objects.filter(followers, Q(needs_someone=True) | Q(status__in=ACTIVE))
    lists = chain(requests.values_list("follows", flat=True), runs.values_list("follows", flat=True))
    unsent = dict(
        Run.objects.filter(pk__in=TaskRun.objects.filter(UNDELIVERED).values("run")).values_list("pk", "follows")
    )
    with_files = set(
        RunFile.objects.filter(run_id__in=[*unsent, *chain(*filter(None, unsent.values()))]).values_list(
            "run_id", flat=True
        )
    )
    open_runs = Run.objects.filter(Q(needs_someone=True) | Q(status__in=ACTIVE) | Q(pk__in=unsent)).values("pk")
    calls = RunRequest.objects.filter(caller_id__isnull=False, run_id__isnull=False)
    callers = TaskRun.objects.filter(pk__in=calls.values("caller_id"), run__in=open_runs).values("pk")
    called = calls.filter(caller_id__in=callers).values_list("run_id", flat=True)
    return {run_id for ids in (*lists, with_files, called) for run_id in ids or () if run_id}


def prune_runs(doomed: QuerySet[Run], limit: int) -> int:
    """Delete up to `limit` of the given runs, and return how many were deleted."""
    with transaction.atomic(), db.indexes_preferred():
        if not (jobs_by_run := dict(doomed.values_list("pk", "job_id")[:limit])):
            return 0
        jobs = _lock_some(sorted(set(jobs_by_run.values())))
        chosen = sorted(run_id for run_id, job_id in jobs_by_run.items() if job_id in jobs)
        not_resumed = db.with_ids(doomed.order_by(), chosen).values_list("pk", flat=True)
        run_ids = sorted(not_resumed)
        # Once no job has these runs as its last run, they cannot be resumed, and are safe to delete without the locks.
        db.with_ids(db.with_ids(BatchJob.objects.all(), sorted(jobs)), run_ids, "last_run").update(last_run=None)
    delete_runs(run_ids)
    return len(run_ids)


def delete_runs(run_ids: Sequence[int]) -> None:
    runs_deleting.send(Run, run_ids=run_ids)
    for statement in (_DELETE_LOG, _DELETE_TASKS):
        while _delete(statement, run_ids) == BATCH:
            pass
    _delete(_DELETE_RUNS, run_ids)


def _delete(statement: str, run_ids: Sequence[int]) -> int:
    with transaction.atomic(), db.indexes_preferred():
        return db.execute(statement, run_ids=db.id_array(run_ids), batch=BATCH)


def _lock_some(job_ids: list[int]) -> set[int]:
    """Lock the first job and whichever others are free, and return the ids of the locked jobs.

    Waiting for the first ensures progress. Waiting for no other means that no job stays locked during a wait.
    """
    jobs = BatchJob.objects.values_list("pk", flat=True)
    first = jobs.filter(pk=job_ids[0]).select_for_update(no_key=True)
    return {*first, *db.with_ids(jobs, job_ids).select_for_update(no_key=True, skip_locked=True)}


def _prune_all(doomed: QuerySet[Run]) -> Iterator[int]:
    while deleted := prune_runs(doomed, BATCH):
        yield deleted


def _prune_notices(before: datetime) -> Iterator[int]:
    is_sendable = Q(status=DeliveryStatus.PENDING) & (~Q(channel=Channel.WEBHOOK) | Q(receiver__in=setting("WEBHOOKS")))
    unsent = Delivery.objects.filter(is_sendable, alert=OuterRef("pk"))
    its_job = BatchJob.objects.filter(pk=OuterRef("job_id"))
    for doomed in (
        Delivery.objects.filter(~is_sendable, created_at__lt=before),
        Alert.objects.filter(~Exists(unsent), raised_at__lt=before),
        AuditEntry.objects.filter(~Q(Exists(its_job), action__in=_NEEDED_BY_JOB), is_routine=True, at__lt=before),
    ):
        while deleted := _delete_unlocked(doomed):
            yield deleted


def _prune_spent_jobs(before: datetime) -> Iterator[int]:
    """Delete old, finished jobs that programs made and that nothing refers to. Yield the number in each batch.

    Older jobs have lower ids, so the search stops at the first batch that holds no old job.
    """
    awaited = RunRequest.objects.filter(~Q(key="") | Q(is_pending=True), job=OuterRef("pk"))
    spent = BatchJob.objects.filter(
        Q(owner=None) | Q(is_enqueued=True), ~Exists(awaited), status__in=FINISHED, last_run=None, on_request=False
    ).filter(runs=None, recurrence=None, deadline=None, followers=None)
    last_id = 0
    while True:
        window = BatchJob.objects.filter(pk__gt=last_id).order_by("pk").values_list("pk", "created_at")[:BATCH]
        if not (old := [job_id for job_id, created_at in window if created_at < before]):
            return
        yield _delete_unlocked(db.with_ids(spent, old))
        last_id = old[-1]


@transaction.atomic
def _delete_unlocked(doomed: QuerySet[Any]) -> int:
    with db.indexes_preferred():
        locked = doomed.order_by().select_for_update(skip_locked=True, of=("self",))
        ids = sorted(locked.values_list("pk", flat=True)[:BATCH])
    db.with_ids(doomed.model._default_manager.only("pk"), ids).delete()
    return len(ids)
