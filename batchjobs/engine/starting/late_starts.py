"""Runs that opened within their active period, and whose first task had not started when it closed.

No worker claims a task whose `start_by` has passed. This duty then lets the task go on, or puts it off.
"""

from django.db import transaction
from django.db.models.functions import Now
from django.utils.translation import gettext as _

from batchjobs.kit import db
from batchjobs.models import UNSTARTED, BatchJob, Status, TaskRun
from batchjobs.scheduling.stored import period_from
from batchjobs.scheduling.wakeups import Topic, wake


def put_off_late_starts() -> None:
    if not db.any_row(TaskRun, "status = 'ready' AND start_by IS NOT NULL AND start_by <= statement_timestamp()"):
        return
    late = TaskRun.objects.filter(status=Status.READY, start_by__isnull=False, start_by__lte=Now())
    for run_id, job_id in set(late.values_list("run", "run__job")):
        with transaction.atomic():
            if job := BatchJob.locked_if_free(job_id):
                _put_off(job, run_id)


def _put_off(job: BatchJob, run_id: int) -> None:
    tasks = TaskRun.objects.filter(run=run_id, start_by__isnull=False)
    if job.active_period and not TaskRun.objects.filter(run=run_id, attempt__gt=0).exists():
        opens, closes = period_from(job.active_period).next_span(db.now())
        reason = _("The active period “{period}” closed before the run could start.").format(
            period=job.active_period.name
        )
        tasks.filter(status=Status.READY).update(ready_at=opens, start_by=closes, reason=reason)
    else:
        # A run that has started goes on to its end.
        tasks.filter(status__in=UNSTARTED).update(start_by=None)
    wake(Topic.TASKS)
