"""Mending a run: resuming it, running it again from a task, skipping a task, or accepting its failure."""

from collections.abc import Collection
from datetime import date
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from batchjobs.alerts import raising
from batchjobs.engine.lifecycle import failures, followers
from batchjobs.engine.lifecycle.present_definition import PresentDefinition
from batchjobs.engine.lifecycle.resume import Repair
from batchjobs.jobs import sign_offs
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling.controls import lock_if_permitted, refuse
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.kit.text import MESSAGE_LIMIT, calendar_date, first_of, number, quoted, storable
from batchjobs.models import (
    ACTIVE,
    UNDELIVERED,
    UNSTARTED,
    AlertKind,
    BatchGroup,
    BatchJob,
    Priority,
    Run,
    RunFile,
    SentFile,
    Status,
    TaskRun,
)
from batchjobs.scheduling import timetable
from batchjobs.tasks import registry

RESUMABLE = (Status.ERROR, Status.CANCELED)


def find_run(job: BatchJob, day: date | None, run_id: int | None, *, or_latest: bool = False) -> Run | None:
    """Return the run with this id, or else the latest that failed, of this date if one is given.

    A failure that has been made good or dismissed is passed over. With `or_latest`, any run will do if none failed.
    """
    if day and run_id:
        raise ValidationError("Name either a date or a run.")
    if run_id:
        if not (found := job.runs.filter(pk=run_id).first()):
            raise ValidationError(_("“{job}” has no run {run}.").format(job=job, run=run_id))
        return found
    runs = (job.runs.filter(date=day) if day else job.runs.all()).order_by("-pk")
    if (latest := runs.first()) is None and day:
        raise ValidationError(_("“{job}” has no run for {date}.").format(job=job, date=calendar_date(day)))
    if latest and latest.status in RESUMABLE:
        return latest
    return runs.filter(needs_someone=True).first() or (latest if or_latest else None)


def resumable_run(job: BatchJob) -> Run | None:
    """Return the run that a job's page offers to resume. That is never one that was canceled before it started."""
    run = None if job.status in ACTIVE else find_run(job, None, None)
    return run if run and run.started_at else None


def find_task(run: Run, caption: str, among: Q) -> TaskRun:
    tasks = run.tasks.filter(among, replaced=False).order_by("pk")
    if len(found := list(tasks.filter(caption=storable(caption))[:2])) != 1:
        message = (
            _("Run {run} has several tasks “{task}”. To choose from: {choices}.")
            if found
            else _("Run {run} has no such task as “{task}”. To choose from: {choices}.")
        )
        choices = first_of((quoted(task) for task in tasks[:21]), 20) or pgettext("empty list of tasks", "none")
        raise ValidationError(message.format(run=run.pk, task=storable(caption, 200), choices=choices))
    return found[0]


def why_not_resumable(job: BatchJob, run: Run, *, from_a_task: bool = False) -> str:
    if job.status in ACTIVE and not (from_a_task and job.last_run_id == run.pk and job.status != Status.CANCELING):
        return _one_run_at_a_time(job)
    return "" if from_a_task or run.status in RESUMABLE else _("that run has not failed")


def _one_run_at_a_time(job: BatchJob) -> str:
    # Translators: This is why something cannot be done to a job. It follows a colon, or stands in brackets.
    return _("it is {status}, and a job has one run at a time").format(status=Status(job.status).label)


def may_skip(task: TaskRun) -> bool:
    has_failed = task.status in RESUMABLE or task.family_status in RESUMABLE
    return (has_failed or task.status in UNSTARTED) and not (task.replaced or task.is_skipped or _is_sign_off(task))


@db.operation
def resume(run_id: int, from_ids: Collection[int] = (), *, with_followers: bool = False, by: Actor) -> None:
    """Go on with the run's failed and canceled tasks, and run again those in `from_ids` and all that depend on them."""
    job, run = _lock(run_id, by)
    if why := why_not_resumable(job, run, from_a_task=bool(from_ids)):
        refuse(job, "resume", why)
    captions = list(run.tasks.filter(pk__in=from_ids, parent=None, replaced=False).values_list("caption", flat=True))
    if len(captions) < len(set(from_ids)):
        refuse(job, "resume", _("that task has been run again already"))
    repair = Repair(run).resume(from_ids)
    _refuse_if_busy(job, repair)
    with project_language():
        tasks = first_of((quoted(caption) for caption in captions), 20)
        said = [
            # Translators: A run was resumed, starting with these tasks.
            _("From {tasks}.").format(tasks=tasks) if captions else "",
            _("The jobs that followed it run again.") if with_followers else "",
            files_given_up(repair),
        ]
        job.record("resume", by=by, run_id=run.pk, detail=" ".join(filter(None, said)), changes=changes_in(job, repair))
    if with_followers:
        for follower in {later.job for later in followers.runs_after(run)}:
            Rights.on(follower, by).require(CONTROL, to_run=True)
        followers.fire_again_after(run)
    raising.call_off(sign_offs.alerts_about(job, repair.afresh))
    repair.apply(job)


@db.operation
def skip(task_id: int, comment: str, *, by: Actor) -> None:
    job, run = _lock(TaskRun.objects.values_list("run", flat=True).get(pk=task_id), by)
    task = TaskRun.objects.get(pk=task_id)
    comment = checked_comment(comment, _("Say in a comment why the task is skipped, in at most {most} characters."))
    if job.status == Status.CANCELING or (job.status in ACTIVE and job.last_run_id != run.pk):
        refuse(job, "skip a task of", _one_run_at_a_time(job))
    repair = Repair(run).skip(task_id) if not task.replaced else Repair(run)
    if db.with_ids(run.tasks.all(), sorted(repair.skipped)).filter(name=sign_offs.TASK).exists():
        raise ValidationError(_("A sign-off cannot be skipped."))
    if not may_skip(task):
        message = _("Only a task that has failed or waits can be skipped, and “{task}” does neither.")
        raise ValidationError(message.format(task=task))
    _refuse_if_busy(job, repair)
    with project_language():
        job.record("skip", by=by, run_id=run.pk, detail=f"{task}: {comment}", changes=changes_in(job, repair))
        reason = _("Skipped by {user}: {comment}") if by.name else _("Skipped by a program: {comment}")
    repair.apply(job, skip_reason=reason.format(user=by, comment=comment))


@db.operation
def dismiss(run_id: int, comment: str, *, by: Actor) -> None:
    """Accept a failure. The run stays in Error, and needs nobody any more."""
    job = lock_if_permitted(Run.objects.values_list("job", flat=True).get(pk=run_id), by)
    comment = checked_comment(comment, _("Say in a comment why the failure is accepted, in at most {most} characters."))
    if not Run.objects.filter(pk=run_id, needs_someone=True).update(needs_someone=False):
        refuse(job, "dismiss a run of", _("that run has not failed, or has been seen to"))
    job.record("dismiss", by=by, run_id=run_id, detail=comment)
    job.alerts.filter(run_id=run_id, kind=AlertKind.ERROR, read_at=None).update(read_at=db.now())
    failures.update_job(job)
    timetable.reschedule(job)


def files_given_up(repair: Repair) -> str:
    """Say which files were to be delivered, and will not be because their tasks start afresh."""
    if not repair.run.tasks.filter(UNDELIVERED, replaced=False).exists():
        return ""
    made = RunFile.current(repair.run.pk).filter(task__in=repair.afresh)
    unsent = made.exclude(pk__in=SentFile.objects.filter(run_id=repair.run.pk).values("file"))
    listed = first_of((quoted(file.name) for file in unsent), 20)
    words = _("These files have not been delivered, and never will be, so the new ones must hold all of it: {files}.")
    return listed and words.format(files=listed)


def changes_in(job: BatchJob, repair: Repair) -> dict[str, list[str]]:
    """Return the old and new value of each setting that has changed, of the tasks that the repair runs."""
    present, said = PresentDefinition(job, repair.run.pk), dict[str, list[str]]()
    to_run = sorted((repair.reopened | repair.afresh) - repair.skipped)
    for task in db.with_ids(repair.run.tasks.filter(parent=None), to_run).defer("result").order_by("pk"):
        for column, new in present.changes_to(task).items():
            old = getattr(task, column)
            if column == "params":
                differing = [name for name in {**old, **new} if old.get(name) != new.get(name)]
                old, new = (registry.without_secrets(task.name, params) for params in (old, new))
                said |= {
                    f"{task}: {name}": [_shown("", old.get(name)), _shown("", new.get(name))] for name in differing
                }
            else:
                label = TaskRun._meta.get_field(column).verbose_name  # type: ignore[union-attr]
                said[f"{task}: {label}"] = [_shown(column, old), _shown(column, new)]
    return said


def _shown(column: str, value: Any) -> str:
    if column == "group_id":
        return str(BatchGroup.objects.filter(pk=value).first() or "")
    if column == "priority":
        return str(Priority(value).label)
    return "" if value is None else storable(str(value), 1000)


def _lock(run_id: int, by: Actor) -> tuple[BatchJob, Run]:
    job = lock_if_permitted(Run.objects.values_list("job", flat=True).get(pk=run_id), by, to_run=True)
    run = Run.objects.get(pk=run_id)
    # The run has its own copy of the tasks, which may have been taken out of the job since.
    Rights(by, run.tasks.filter(parent=None, replaced=False).values("name", "params")).require(CONTROL, to_run=True)
    run.job = job
    return job, run


def _refuse_if_busy(job: BatchJob, repair: Repair) -> None:
    if busy := repair.busy_ones():
        # Translators: This is why a run cannot be repaired. It follows a colon, and a full stop is added.
        why = _("“{task}” is under way. Wait for it, or cancel the run")
        refuse(job, "repair", why.format(task=TaskRun.objects.get(pk=busy[0])))


def _is_sign_off(task: TaskRun) -> bool:
    return task.name == sign_offs.TASK


def checked_comment(comment: str, refusal: str) -> str:
    """The text of the refusal has the placeholder `most`, for the greatest length."""
    if not comment.strip() or len(comment) > MESSAGE_LIMIT:
        raise ValidationError(refusal.format(most=number(MESSAGE_LIMIT)))
    return storable(comment.strip())
