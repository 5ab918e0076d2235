"""Controlling a job, from the admin, a command or a program. Each control checks the permission, and is recorded."""

from typing import NoReturn

from django.conf import settings
from django.core.exceptions import ValidationError

from batchjobs.engine.lifecycle import opening
from batchjobs.engine.lifecycle.cancel import cancel_run
from batchjobs.engine.lifecycle.resume import resume_run
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling.requests import Params, run_job_now
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import Refusal
from batchjobs.models import ACTIVE, RUNNING, BatchJob, Status, TaskRun
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.timetable import Turn

MAKE_TASKS_RUN = ("run", "release", "resume")


def fitting_controls(job: BatchJob) -> list[str]:
    """Return the controls that can be applied to the job in its present state. Pages show buttons for these."""
    has_plans = bool(job.next_occurrence or job.requested_at)
    if job.status in ACTIVE:
        fits = {
            # Withholding an active job takes effect after its current run.
            "withhold": (has_plans or job.on_request) and not job.held,
            "release": job.held,
            "run": job.on_request,
            "cancel": job.status != Status.CANCELING,
        }
    else:
        fits = {
            "withhold": job.status == Status.WAITING or (job.on_request and not job.held),
            "release": job.status in (Status.WITHHOLD, Status.CANCELED) or (job.on_request and job.held),
            "run": True,
            "cancel": job.status in (Status.WITHHOLD, Status.WAITING) and has_plans,
            "resume": bool(job.last_run and job.last_run.status in (Status.ERROR, Status.CANCELED)),
        }
    return [control for control, it_fits in fits.items() if it_fits]


@db.operation
def withhold(job_id: int, *, by: Actor) -> None:
    timetable.withhold(_lock_and_record(job_id, "withhold", by))


@db.operation
def release(job_id: int, *, by: Actor) -> None:
    timetable.release(_lock_and_record(job_id, "release", by))


@db.operation
def run(job_id: int, params: Params = None, *, by: Actor) -> int:
    """Run now, outside the recurrence and the active period. Returns the request's id."""
    job = _lock_if_control_fits(job_id, "run", by)
    request_id = run_job_now(job, params, by=by)
    timetable.notice(job, [request_id])
    return request_id


@db.operation
def cancel(job_id: int, *, by: Actor) -> None:
    """Cancel the active run. If no run is active, cancel the job itself, including its recurrence."""
    _cancel(_lock_if_control_fits(job_id, "cancel", by), by)


@db.operation
def cancel_seen_run(job_id: int, newest_seen: int | None, *, by: Actor) -> None:
    """Cancel the active run, if the user has seen it. This never ends a schedule."""
    job = _lock_if_permitted(job_id, "cancel", by)
    if job.status not in ACTIVE:
        _refuse(job, "cancel", "its run has ended" if job.last_run_id else "it is not running")
    _refuse_unseen_run(job, "cancel", newest_seen)
    _cancel(_lock_if_control_fits(job_id, "cancel", by), by)


@db.operation
def call_off(job_id: int, *, by: Actor) -> None:
    """Cancel a job that is not running, recurrence and all."""
    job = _lock_if_control_fits(job_id, "cancel", by)
    if job.status in ACTIVE:
        _refuse(job, "call off", "a run has started")
    _cancel(job, by)


@db.operation
def resume(job_id: int, newest_seen: int | None = None, *, by: Actor) -> None:
    """Rerun the latest run's failed and canceled tasks from their checkpoints, and recheck again what didn't run."""
    job = _lock_if_control_fits(job_id, "resume", by)
    _refuse_unseen_run(job, "resume", newest_seen)
    assert job.last_run_id
    # The run has its own copy of the tasks, which may have been taken out of the job since.
    Rights(by, TaskRun.objects.filter(run=job.last_run_id, parent=None).values("name", "params")).require(
        CONTROL, to_run=True
    )
    job.record("resume", by=by, run_id=job.last_run_id)
    resume_run(job, job.last_run_id)


@db.operation
def abort(task_run_id: int, attempt: int | None = None, *, by: Actor) -> None:
    """Stop one running task by force. From this commit on its attempt cannot commit, and its server kills it."""
    task = TaskRun.objects.select_related("run__job").get(pk=task_run_id)
    Rights.on(task.run.job, by).require(CONTROL)
    running = TaskRun.objects.filter(pk=task_run_id, status__in=RUNNING)
    if attempt is not None:
        running = running.filter(attempt=attempt)
    reason = f"Aborted by {by}." if by.name else "Aborted."
    if not running.update(status=Status.CANCELING, aborting=True, reason=reason):
        raise ValidationError(f"Task {task_run_id} is not executing, or not the attempt that you saw.")
    task.run.job.record("abort", by=by, detail=task.caption, run_id=task.run_id)


def _cancel(job: BatchJob, by: Actor) -> None:
    is_running = job.status in ACTIVE
    if not is_running:
        # A run is opened only to be canceled. That run records the cancellation, raises the alert, and can be resumed.
        # It is opened without the serial key, which another job's run may be holding.
        turn = Turn(job.due_at or db.now(), settings.TIME_ZONE)
        timetable.end(job)
        requests.withdraw(job.requests.all())
        job.serial_key = ""
        opening.open_run(job, turn)
    assert job.last_run_id
    job.record("cancel", by=by, run_id=job.last_run_id, detail="" if is_running else "Before its next run.")
    cancel_run(job, job.last_run_id)


def _lock_and_record(job_id: int, control: str, by: Actor) -> BatchJob:
    job = _lock_if_control_fits(job_id, control, by)
    job.record(control, by=by)
    return job


def _lock_if_control_fits(job_id: int, control: str, by: Actor) -> BatchJob:
    """Lock and return the job, or refuse if the control does not fit the job's present state."""
    job = _lock_if_permitted(job_id, control, by)
    if control not in fitting_controls(job):
        if control == "resume" and job.status not in ACTIVE:
            _refuse(job, control, "it has no failed or canceled run")
        _refuse(job, control, f"it is {Status(job.status).label}")
    return job


def _lock_if_permitted(job_id: int, control: str, by: Actor) -> BatchJob:
    try:
        job = BatchJob.locked(job_id)
    except BatchJob.DoesNotExist as error:
        raise ValidationError(str(error)) from None
    Rights.on(job, by).require(CONTROL, to_run=control in MAKE_TASKS_RUN)
    return job


def _refuse_unseen_run(job: BatchJob, control: str, newest_seen: int | None) -> None:
    if newest_seen is not None and (job.last_run_id or 0) > newest_seen:
        _refuse(job, control, "the run that you saw has ended, and another has started since")


def _refuse(job: BatchJob, control: str, why: str) -> NoReturn:
    raise Refusal(f"Cannot {control} “{job}”: {why}.", why=why)
