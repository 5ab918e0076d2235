"""Deleting history, in short transactions. Staged rows and postings are not history, and are never touched."""

from datetime import datetime

from django.db import connection, transaction
from django.db.models import F, QuerySet

from batchjobs import db
from batchjobs.engine import runs
from batchjobs.models import Alert, BatchJob, History, JobEvent, Run
from batchjobs.states import FINISHED, Status

BATCH = 1000

_DELETE_TASKS = """
WITH doomed AS MATERIALIZED (SELECT ARRAY(SELECT id FROM batchjobs_taskrun WHERE run_id = %s LIMIT %s) AS ids),
edges AS (DELETE FROM batchjobs_rundependency WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])
                                                 OR depends_on_id = ANY((SELECT ids FROM doomed)::bigint[])),
attempts AS (DELETE FROM batchjobs_attempt WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[])),
progress AS (DELETE FROM batchjobs_progress WHERE task_id = ANY((SELECT ids FROM doomed)::bigint[]))
DELETE FROM batchjobs_taskrun WHERE id = ANY((SELECT ids FROM doomed)::bigint[])
"""
_DELETE_LOG = """
DELETE FROM batchjobs_logline WHERE id = ANY(ARRAY(SELECT id FROM batchjobs_logline WHERE run_id = %s LIMIT %s))
"""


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
                job = runs.lock_job(job_id)
            except BatchJob.DoesNotExist:
                continue
            if not doomed.filter(pk=run_id).exists():  # resumed meanwhile
                continue
            if job.last_run_id == run_id:  # from here on it cannot be resumed
                job.last_run_id = None
                runs.store_job(job)
        delete_run(run_id)
        deleted += 1
    return deleted


def delete_run(run_id: int) -> None:
    with connection.cursor() as cursor:
        for statement in (_DELETE_LOG, _DELETE_TASKS):
            deleted = BATCH
            while deleted == BATCH:
                cursor.execute(statement, [run_id, BATCH])
                deleted = cursor.rowcount
    db.query("DELETE FROM batchjobs_run WHERE id = %s", [run_id])


def prune_leftovers(before: datetime) -> int:
    """Old alerts and records of missed occurrences, and finished jobs that the Batch API made and nobody owns."""
    spent = BatchJob.objects.filter(status__in=FINISHED, created_at__lt=before, last_run=None, runs=None, owner=None)
    alerts = Alert.objects.filter(raised_at__lt=before, email_due=None, signal_due=False)
    deleted = 0
    for doomed in (alerts, JobEvent.objects.filter(at__lt=before, action="missed"), spent.filter(recurrence=None)):
        with transaction.atomic():
            ids = list(doomed.select_for_update(skip_locked=True, of=("self",)).values_list("pk", flat=True)[:100])
            doomed.model._default_manager.filter(pk__in=ids).delete()
        deleted += len(ids)
    return deleted
