"""The built-in task that deletes history, in short transactions."""

from datetime import datetime, timedelta

from django import forms
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from batchjobs.kit import db
from batchjobs.models import FINISHED, Alert, BatchJob, History, JobEvent, Run, RunRequest, Status
from batchjobs.tasks.context import TaskContext
from batchjobs.tasks.registry import batch_task

BATCH = 1000
run_deleting = Signal()  # with `run_id`, while its tasks are still there

_DELETE_TASKS = """
WITH doomed AS MATERIALIZED (SELECT ARRAY(SELECT id FROM batchjobs_taskrun WHERE run_id = {run} LIMIT {batch}) AS ids),
edges AS (DELETE FROM batchjobs_rundependency WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])
                                                 OR depends_on_id = ANY((SELECT ids FROM doomed)::bigint[])),
attempts AS (DELETE FROM batchjobs_attempt WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])),
progress AS (DELETE FROM batchjobs_progress WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[]))
DELETE FROM batchjobs_taskrun WHERE id = ANY((SELECT ids FROM doomed)::bigint[])
"""
_DELETE_LOG = """
DELETE FROM batchjobs_logline WHERE id = ANY(ARRAY(SELECT id FROM batchjobs_logline WHERE run_id = {run} LIMIT {batch}))
"""
# Whoever holds a request's id or key can still learn how its run ended. Nobody holds those that a trigger made.
_DELETE_RUN = """
WITH run AS (DELETE FROM batchjobs_run WHERE id = {run} RETURNING status),
files AS (DELETE FROM batchjobs_runfile WHERE run_id = {run}),
spent AS (DELETE FROM batchjobs_runrequest WHERE run_id = {run} AND by_trigger AND key = '')
UPDATE batchjobs_runrequest SET final_status = run.status, params = '{{}}' FROM run
WHERE run_id = {run} AND NOT (by_trigger AND key = '')
"""


class CleanUpForm(forms.Form):
    days = forms.IntegerField(min_value=0, max_value=36_500, initial=90, label="Days of history to keep")


@batch_task(caption="Clean up batch history", form=CleanUpForm, atomic=False, permission="batchjobs.clean_up_history")
def clean_up(ctx: TaskContext, days: int) -> None:
    """Deletes old runs and alerts, and nothing that tasks have written."""
    before = timezone.now() - timedelta(days=days)
    for doomed in (unwanted_runs(), old_runs(before)):
        while not ctx.cancel_requested and (deleted := prune_runs(doomed, limit=100)):
            with ctx.checkpoint(None):
                ctx.count("runs deleted", deleted)
    while not ctx.cancel_requested and (deleted := prune_leftovers(before)):
        with ctx.checkpoint(None):
            ctx.count("alerts, events and spent jobs deleted", deleted)


def unwanted_runs() -> QuerySet[Run]:
    """Of jobs that keep errors only. The latest run stays, since it is the job's present state."""
    return Run.objects.filter(job__history=History.ERRORS_ONLY, status=Status.ENDED).exclude(job__last_run=F("pk"))


def old_runs(before: datetime) -> QuerySet[Run]:
    return Run.objects.filter(status__in=FINISHED, ended_at__lt=before)


def prune_runs(doomed: QuerySet[Run], limit: int) -> int:
    deleted = 0
    for run_id, job_id in doomed.order_by("id").values_list("pk", "job_id")[:limit]:
        with transaction.atomic():
            try:
                job = BatchJob.locked(job_id)
            except BatchJob.DoesNotExist:
                continue
            if not doomed.filter(pk=run_id).exists():  # resumed meanwhile
                continue
            if job.last_run_id == run_id:  # from here on it cannot be resumed
                job.last_run_id = None
                job.store_state()
        delete_run(run_id)
        deleted += 1
    return deleted


def delete_run(run_id: int) -> None:
    run_deleting.send(Run, run_id=run_id)
    for statement in (_DELETE_LOG, _DELETE_TASKS):
        while db.execute(statement, run=run_id, batch=BATCH) == BATCH:
            pass
    db.execute(_DELETE_RUN, run=run_id)


def prune_leftovers(before: datetime) -> int:
    """Old alerts and records of missed occurrences, and finished jobs that the Batch API made and nobody owns."""
    spent = BatchJob.objects.filter(status__in=FINISHED, created_at__lt=before, last_run=None, runs=None, owner=None)
    awaited = RunRequest.objects.filter(~Q(key="") | Q(is_pending=True), job=OuterRef("pk"))
    spent = spent.filter(~Exists(awaited), recurrence=None, deadline=None, followers=None, on_request=False)
    alerts = Alert.objects.filter(raised_at__lt=before, email_due=None, signal_due=False)
    deleted = 0
    for doomed in (alerts, JobEvent.objects.filter(at__lt=before, action="missed"), spent):
        with transaction.atomic():
            ids = list(doomed.select_for_update(skip_locked=True, of=("self",)).values_list("pk", flat=True)[:100])
            doomed.model._default_manager.filter(pk__in=ids).delete()
        deleted += len(ids)
    return deleted
