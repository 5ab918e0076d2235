"""Controlling a job, from the admin, a command or a program. Each control checks the permission, and is recorded."""

from datetime import date
from typing import NoReturn

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.alerts import raising
from batchjobs.engine.lifecycle import opening
from batchjobs.engine.lifecycle.cancel import cancel_run
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling import moves
from batchjobs.jobs.controlling.requests import Params, run_job_now
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.refusals import Refusal
from batchjobs.models import ACTIVE, RUNNING, BatchJob, Status, TaskRun
from batchjobs.scheduling import timetable
from batchjobs.scheduling.timetable import Turn

_REFUSALS = {
    # Translators: In these refusals {why} is a whole clause, which begins in lower case and has no full stop.
    "run": gettext_lazy("Cannot run “{job}”: {why}."),
    "withhold": gettext_lazy("Cannot withhold “{job}”: {why}."),
    "release": gettext_lazy("Cannot release “{job}”: {why}."),
    "cancel": gettext_lazy("Cannot cancel “{job}”: {why}."),
    "call off": gettext_lazy("Cannot call off “{job}”: {why}."),
    "resume": gettext_lazy("Cannot resume “{job}”: {why}."),
    "repair": gettext_lazy("Cannot repair “{job}”: {why}."),
    "skip a task of": gettext_lazy("Cannot skip a task of “{job}”: {why}."),
    "dismiss a run of": gettext_lazy("Cannot dismiss a run of “{job}”: {why}."),
}


@db.operation
def withhold(job_id: int, *, by: Actor) -> None:
    job = _lock_if_fitting(job_id, "withhold", by)
    job.record("withhold", by=by)
    timetable.withhold(job)


@db.operation
def release(job_id: int, *, by: Actor) -> None:
    job = lock_if_permitted(job_id, by, to_run=True)
    # A job whose requests were called off is open to new ones already, so releasing it has nothing to do.
    if moves.state_of(job) == moves.State.ON_REQUEST and job.status == Status.CANCELED:
        return
    _refuse_unless_fitting(job, "release")
    job.record("release", by=by)
    timetable.release(job)


@db.operation
def run(job_id: int, params: Params = None, *, day: date | None = None, by: Actor) -> int:
    """Run now, outside the recurrence and the active period. Returns the request's id."""
    job = _lock_if_fitting(job_id, "run", by)
    request_id = run_job_now(job, params, date=day, by=by)
    timetable.notice(job, [request_id])
    return request_id


@db.operation
def cancel(job_id: int, *, by: Actor) -> None:
    """Cancel the active run. If no run is active, cancel the job itself, including its recurrence."""
    if lock_if_permitted(job_id, by).status in ACTIVE:
        cancel_seen_run(job_id, None, by=by)
    else:
        call_off(job_id, by=by)


@db.operation
def cancel_seen_run(job_id: int, newest_seen: int | None, *, by: Actor) -> None:
    """Cancel the active run, if the user has seen it. This never ends a schedule."""
    job = lock_if_permitted(job_id, by)
    if job.status not in ACTIVE:
        refuse(job, "cancel", _("its run has ended") if job.last_run_id else _("it is not running"))
    assert job.last_run_id
    if newest_seen is not None and job.last_run_id > newest_seen:
        refuse(job, "cancel", _("the run that you saw has ended, and another has started since"))
    _refuse_unless_fitting(job, "cancel")
    job.record("cancel", by=by, run_id=job.last_run_id)
    cancel_run(job, job.last_run_id)


@db.operation
def call_off(job_id: int, *, by: Actor) -> None:
    """Cancel a job that is not running, recurrence and all."""
    job = lock_if_permitted(job_id, by)
    if job.status in ACTIVE:
        refuse(job, "call off", _("a run has started"))
    _refuse_unless_fitting(job, "end" if moves.recurs(job) else "call_off", verb="cancel")
    turn = Turn(job.due_at or db.now(), settings.TIME_ZONE)
    timetable.stop(job)
    if job.last_run_id or job.on_request or moves.recurs(job):
        with project_language():
            # Translators: This says when a job was canceled.
            job.record("cancel", by=by, detail=_("Before its next run."))
        timetable.reschedule(job)
        raising.called_off(job)
        return
    # Whoever waits for a one-off job waits for its run, so that run is opened and canceled. It is opened without the
    # serial key, which another job's run may be holding.
    job.serial_key = ""
    opening.open_run(job, turn)
    assert job.last_run_id
    with project_language():
        # Translators: This says when a job was canceled.
        job.record("cancel", by=by, run_id=job.last_run_id, detail=_("Before it started."))
    cancel_run(job, job.last_run_id)


@db.operation
def abort(task_run_id: int, attempt: int | None = None, *, by: Actor) -> None:
    """Stop one running task by force. From this commit on its attempt cannot commit, and its server kills it."""
    task = TaskRun.objects.select_related("run__job").get(pk=task_run_id)
    Rights.on(task.run.job, by).require(CONTROL)
    running = TaskRun.objects.filter(pk=task_run_id, status__in=RUNNING)
    if attempt is not None:
        running = running.filter(attempt=attempt)
    with project_language():
        reason = _("Aborted by {user}.").format(user=by) if by.name else _("Aborted.")
    if not running.update(status=Status.CANCELING, aborting=True, reason=reason):
        message = _("Task {task} is not executing, or not the attempt that you saw.")
        raise ValidationError(message.format(task=task_run_id))
    task.run.job.record("abort", by=by, detail=task.caption, run_id=task.run_id)


def lock_if_permitted(job_id: int, by: Actor, *, to_run: bool = False) -> BatchJob:
    try:
        job = BatchJob.locked(job_id)
    except BatchJob.DoesNotExist as error:
        raise ValidationError(str(error)) from None
    Rights.on(job, by).require(CONTROL, to_run=to_run)
    return job


def refuse(job: BatchJob, verb: str, why: Words) -> NoReturn:
    """`verb` is a key of `_REFUSALS`. `why` is a whole clause, since a list action shows it alone."""
    raise Refusal(_REFUSALS[verb].format(job=job, why=why), why=str(why))


def its_status(job: BatchJob) -> str:
    # Translators: This is why something cannot be done to a job. It follows a colon, or stands in brackets.
    return _("it is {status}").format(status=Status(job.status).label)


def _lock_if_fitting(job_id: int, move: str, by: Actor) -> BatchJob:
    job = lock_if_permitted(job_id, by, to_run=moves.MOVES[move].makes_tasks_run)
    _refuse_unless_fitting(job, move)
    return job


def _refuse_unless_fitting(job: BatchJob, move: str, *, verb: str = "") -> None:
    if moves.fits(move, job):
        return
    if move == "release" and job.status == Status.CANCELED and not (job.on_request or moves.recurs(job)):
        # Translators: This is why a job cannot be released. It follows a colon, and a full stop is added.
        refuse(job, move, _("it was canceled part-way. Resume it, or run it again from its start"))
    refuse(job, verb or move, its_status(job))
