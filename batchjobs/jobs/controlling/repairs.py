"""Mending a run: resuming it, running it again from a task, skipping a task, or accepting its failure."""

from collections.abc import Collection
from datetime import date
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q

from batchjobs.alerts import raising
from batchjobs.engine.lifecycle import failures, followers
from batchjobs.engine.lifecycle.present_definition import PresentDefinition
from batchjobs.engine.lifecycle.resume import Repair
from batchjobs.jobs import sign_offs
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling.controls import lock_if_permitted, refuse
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import MESSAGE_LIMIT, first_of, storable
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
            raise ValidationError(f"“{job}” has no run {run_id}.")
        return found
    runs = (job.runs.filter(date=day) if day else job.runs.all()).order_by("-pk")
    if (latest := runs.first()) is None and day:
        raise ValidationError(f"“{job}” has no run for {day}.")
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
        problem = "several tasks" if found else "no such task as"
        choices = first_of((f"“{task}”" for task in tasks[:21]), 20) or "none"
        raise ValidationError(f"Run {run.pk} has {problem} “{storable(caption, 200)}”. To choose from: {choices}.")
    return found[0]


def why_not_resumable(job: BatchJob, run: Run, *, from_a_task: bool = False) -> str:
    if job.status in ACTIVE and not (from_a_task and job.last_run_id == run.pk and job.status != Status.CANCELING):
        return f"it is {Status(job.status).label}, and a job has one run at a time"
    return "" if from_a_task or run.status in RESUMABLE else "that run has not failed"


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
        refuse(job, "resume", "that task has been run again already")
    repair = Repair(run).resume(from_ids)
    _refuse_if_busy(job, repair)
    detail = f"From {first_of((f'“{caption}”' for caption in captions), 20)}." if captions else ""
    detail += " The jobs that followed it run again." if with_followers else ""
    detail += f" {files_given_up(repair)}"
    job.record("resume", by=by, run_id=run.pk, detail=detail.strip(), changes=changes_in(job, repair))
    if with_followers:
        for follower in {later.job for later in followers.runs_after(run)}:
            Rights.on(follower, by).require(CONTROL, to_run=True)
        followers.fire_again_after(run)
    raising.call_off(sign_offs.alerts_about(job, repair.afresh))
    repair.apply(job)


@db.operation
def skip(task_id: int, comment: str, *, by: Actor) -> None:
    job, run = _lock(TaskRun.objects.values_list("run", flat=True).get(pk=task_id), by)
    task, comment = TaskRun.objects.get(pk=task_id), checked_comment(comment, "why the task is skipped")
    if job.status == Status.CANCELING or (job.status in ACTIVE and job.last_run_id != run.pk):
        refuse(job, "skip a task of", f"it is {Status(job.status).label}, and a job has one run at a time")
    repair = Repair(run).skip(task_id) if not task.replaced else Repair(run)
    if db.with_ids(run.tasks.all(), sorted(repair.skipped)).filter(name=sign_offs.TASK).exists():
        raise ValidationError("A sign-off cannot be skipped.")
    if not may_skip(task):
        raise ValidationError(f"Only a task that has failed or waits can be skipped, and “{task}” does neither.")
    _refuse_if_busy(job, repair)
    job.record("skip", by=by, run_id=run.pk, detail=f"{task}: {comment}", changes=changes_in(job, repair))
    repair.apply(job, skip_reason=f"Skipped by {by}: {comment}")


@db.operation
def dismiss(run_id: int, comment: str, *, by: Actor) -> None:
    """Accept a failure. The run stays in Error, and needs nobody any more."""
    job = lock_if_permitted(Run.objects.values_list("job", flat=True).get(pk=run_id), by)
    comment = checked_comment(comment, "why the failure is accepted")
    if not Run.objects.filter(pk=run_id, needs_someone=True).update(needs_someone=False):
        refuse(job, "dismiss a run of", "that run has not failed, or has been seen to")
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
    listed = first_of((f"“{file.name}”" for file in unsent), 20)
    return (
        listed
        and f"These files have not been delivered, and never will be, so the new ones must hold all of it: {listed}."
    )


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
        return Priority(value).label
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
        refuse(job, "repair", f"“{TaskRun.objects.get(pk=busy[0])}” is under way. Wait for it, or cancel the run")


def _is_sign_off(task: TaskRun) -> bool:
    return task.name == sign_offs.TASK


def checked_comment(comment: str, about: str) -> str:
    if not comment.strip() or len(comment) > MESSAGE_LIMIT:
        raise ValidationError(f"Say in a comment {about}, in at most {MESSAGE_LIMIT:,} characters.")
    return storable(comment.strip())
