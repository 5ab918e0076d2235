"""A failed run needs someone until it is resumed, done again or dismissed. The caller holds the job's lock."""

from django.db.models import Min, Q, QuerySet

from batchjobs.kit import db
from batchjobs.models import UNDELIVERED, BatchJob, Run, RunFile, Status, TaskRun
from batchjobs.tasks import registry


def judge(job: BatchJob, run: Run) -> None:
    """Open the failure of a run that has just finished, or close those that its success has made good."""
    if run.status == Status.ERROR:
        Run.objects.filter(pk=run.pk).update(needs_someone=True)
    elif run.status == Status.ENDED and job.failed_date:
        made_good = [
            failed.pk
            for failed in _alike(job, run)
            if (_is_done_again_by(run, failed) and not _has_unsent_file(failed)) or _left_nothing(failed)
        ]
        Run.objects.filter(pk__in=made_good).update(needs_someone=False)
    update_job(job)


def update_job(job: BatchJob) -> None:
    """Store on the job the earliest date that needs someone. The caller then reschedules the job."""
    earliest = job.runs.filter(needs_someone=True).aggregate(earliest=Min("date"))["earliest"]
    if earliest != job.failed_date:
        if job.is_held_by_failure:
            job.held_back_until = db.now()
        job.failed_date = earliest
        job.store_state()


def committed_tasks(run: Run) -> QuerySet[TaskRun]:
    """Return the run's tasks that have committed something, or may have."""
    # A task that is not atomic may have written anything. One that replans finds out for itself what is left to do.
    not_atomic = [name for name, task in registry.tasks.items() if not (task.atomic or task.replans)]
    has_written = Q(status=Status.ENDED, is_skipped=False) | Q(state__isnull=False) | Q(counts__isnull=False)
    return run.tasks.filter(has_written | Q(has_children=True) | Q(name__in=not_atomic), attempt__gt=0)


def _alike(job: BatchJob, run: Run) -> QuerySet[Run]:
    """Return the open failures that have the run's parameters, and are not of another date."""
    same_date = Q(date=run.date) if run.is_dated else Q(date=run.date) | Q(is_dated=False)
    return job.runs.filter(same_date, needs_someone=True, params=run.params, pk__lt=run.pk)


def _is_done_again_by(run: Run, failed: Run) -> bool:
    """Whether someone asked for the failed run's date by name. The job's next ordinary run is no such thing."""
    return run.is_dated and run.date == failed.date and not (run.is_occurrence or _comes_from_a_task(run))


def _comes_from_a_task(run: Run) -> bool:
    return run.has_inherited_date and not run.follows


def _has_unsent_file(failed: Run) -> bool:
    """No other run sends that file, or makes the same one."""
    return failed.tasks.filter(UNDELIVERED, replaced=False).exists() and RunFile.current(failed.pk).exists()


def _left_nothing(failed: Run) -> bool:
    return not committed_tasks(failed).exists()
