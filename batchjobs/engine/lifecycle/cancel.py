"""Asking a run's tasks to stop. The caller holds the job's lock."""

from batchjobs.alerts import raising
from batchjobs.engine.lifecycle.advance import advance
from batchjobs.kit import db
from batchjobs.models import ACTIVE, AlertKind, BatchJob, Run, Status, TaskRun
from batchjobs.scheduling.wakeups import Topic, wake


def cancel_run(job: BatchJob, run_id: int) -> None:
    """Tasks that have not started are dropped. The run ends once those that are executing have."""
    job.status = Status.CANCELING
    job.store_state()
    with db.indexes_preferred():
        Run.objects.filter(pk=run_id, status__in=ACTIVE).update(status=Status.CANCELING)
        executing = TaskRun.objects.filter(run_id=run_id, status=Status.EXECUTING)
        ids = list(executing.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True))
        executing.filter(pk__in=ids).update(status=Status.CANCELING)
        advance(job, run_id)
    raising.call_off(job.alerts.filter(run_id=run_id, kind=AlertKind.SIGN_OFF))
    wake(Topic.JOBS)
