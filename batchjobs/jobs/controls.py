"""Controlling a job, from the admin, a command or a program. Each checks the permission, and is recorded."""

from django.conf import settings
from django.core.exceptions import ValidationError

from batchjobs.engine import runs
from batchjobs.engine.cancel import cancel_run
from batchjobs.engine.resume import resume_run
from batchjobs.kit import db
from batchjobs.kit.actors import require
from batchjobs.kit.refusals import Refusal
from batchjobs.models import ACTIVE, RUNNING, BatchJob, Status, TaskRun
from batchjobs.scheduling import timetable
from batchjobs.scheduling.timetable import Turn

PERMISSION = "batchjobs.control_batchjob"


def fitting_controls(job: BatchJob) -> list[str]:
    """The controls that fit the job as it stands. Buttons follow these."""
    if job.status in ACTIVE:
        fits = {
            "withhold": bool(job.next_occurrence) and not job.held,  # it takes effect after this run
            "release": job.held,
            "cancel": job.status != Status.CANCELING,
        }
    else:
        fits = {
            "withhold": job.status == Status.WAITING,
            "release": job.status in (Status.WITHHOLD, Status.CANCELED),
            "run": True,
            "cancel": job.status in (Status.WITHHOLD, Status.WAITING),
            "resume": bool(job.last_run and job.last_run.status in (Status.ERROR, Status.CANCELED)),
        }
    return [control for control, it_fits in fits.items() if it_fits]


@db.operation
def withhold(job_id: int, *, by: object = None) -> None:
    timetable.withhold(_begin(job_id, "withhold", by))


@db.operation
def release(job_id: int, *, by: object = None) -> None:
    timetable.release(_begin(job_id, "release", by))


@db.operation
def run(job_id: int, *, by: object = None) -> None:
    """Run now, outside the recurrence and the active period."""
    timetable.request_run(_begin(job_id, "run", by))


@db.operation
def cancel(job_id: int, *, by: object = None) -> None:
    """Cancel the active run. With none, cancel the job itself, recurrence and all."""
    job = _begin(job_id, "cancel", by)
    if job.status not in ACTIVE:
        # A run in which nothing ran keeps the record, raises the alert, and can be resumed. It never holds the key.
        turn = Turn(job.due_at or db.now(), settings.TIME_ZONE)
        timetable.end(job)
        job.serial_key = ""
        runs.open_run(job, turn)
    assert job.last_run_id
    cancel_run(job, job.last_run_id)


@db.operation
def resume(job_id: int, *, by: object = None) -> None:
    """Rerun the latest run's failed and canceled tasks from their checkpoints, and weigh again what didn't run."""
    job = _begin(job_id, "resume", by)
    assert job.last_run_id
    resume_run(job, job.last_run_id)


@db.operation
def abort(task_run_id: int, *, by: object = None) -> None:
    """Stop one running task by force. From this commit on its attempt cannot commit, and its server kills it."""
    require(by, PERMISSION)
    running = TaskRun.objects.filter(pk=task_run_id, status__in=RUNNING)
    if not running.update(status=Status.CANCELING, aborting=True, reason=f"Aborted by {by}." if by else "Aborted."):
        raise ValidationError(f"Task {task_run_id} is not executing.")
    task = TaskRun.objects.select_related("run__job").get(pk=task_run_id)
    task.run.job.record("abort", by=by, detail=task.caption)


def _begin(job_id: int, control: str, by: object) -> BatchJob:
    require(by, PERMISSION)
    try:
        job = BatchJob.locked(job_id)
    except BatchJob.DoesNotExist as error:
        raise ValidationError(str(error)) from None
    if control not in fitting_controls(job):
        has_nothing_to_resume = control == "resume" and job.status not in ACTIVE
        why = "it has no failed or canceled run" if has_nothing_to_resume else f"it is {Status(job.status).label}"
        raise Refusal(f"Cannot {control} “{job}”: {why}.", why=why)
    job.record(control, by=by)
    return job
