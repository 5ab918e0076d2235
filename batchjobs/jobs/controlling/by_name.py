"""The controls by their names, as `batch_control` and programs give them."""

import datetime

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils.translation import gettext as _

from batchjobs.jobs import names, sign_offs
from batchjobs.jobs.access.acting import By, actor_for
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling import controls, doubts, repairs, requests
from batchjobs.jobs.defining import editing
from batchjobs.kit.actors import Actor, Sort
from batchjobs.kit.business_days import checked_date
from batchjobs.kit.text import calendar_date, quoted
from batchjobs.models import ACTIVE, RUNNING, BatchJob, TaskRun

_CONTROLS_WITHOUT_OPTIONS = ("withhold", "release", "cancel")
_REPAIRS = ("resume", "skip", "dismiss", "arrived", "resend")
ACTIONS = (*_CONTROLS_WITHOUT_OPTIONS, "run", *_REPAIRS, "copy", "abort", "withdraw", "approve", "reject")


def control_job(
    action: str,
    job: names.JobRef,
    *,
    task: str | None = None,
    request: int | None = None,
    comment: str = "",
    date: datetime.date | str | None = None,
    run: int | None = None,
    from_task: str | None = None,
    followers: bool = False,
    by: By = None,
) -> BatchJob:
    """Apply the named action to the job. Return the job as it is afterwards or, for "copy", the new job."""
    found, by, day = names.find(job), actor_for(by), checked_date(date)
    if (from_task or followers) and action != "resume":
        raise ValidationError("Only resume runs tasks or followers again.")
    if (run or (day and action != "run")) and action not in _REPAIRS:
        raise ValidationError(f"“{action}” is about the job as it is now, so it takes no date or run.")
    if action in _CONTROLS_WITHOUT_OPTIONS:
        getattr(controls, action)(found.pk, by=by)
    elif action == "run":
        controls.run(found.pk, day=day, by=by)
    elif action == "resume":
        _resume(found, day, run, from_task, followers, by)
    elif action == "skip":
        _skip(found, day, run, task, comment, by)
    elif action == "dismiss":
        _dismiss(found, day, run, comment, by)
    elif action in ("arrived", "resend"):
        if not ((failed := repairs.find_run(found, day, run)) and (sent := doubts.in_doubt(failed.pk))):
            raise ValidationError(_("No file of “{job}” is in doubt.").format(job=found))
        doubts.answer(failed.pk, sent.pk, comment, has_arrived=action == "arrived", by=by)
    elif action == "copy":
        found = editing.copy(found.pk, by=by)
    elif action == "abort":
        controls.abort(_executing_task_id(found, task), by=by)
    elif action == "withdraw":
        if request is None:
            raise ValidationError("Say which request to withdraw.")
        requests.withdraw(found.pk, request, by=by)
    elif action in ("approve", "reject"):
        if by.sort != Sort.USER:
            raise ValidationError("A sign-off takes the user who gives it.")
        sign_offs.decide(sign_offs.find(found, task).pk, by.user, approve=action == "approve", comment=comment)
    else:
        raise ValidationError(f"“{action}” is not one of {', '.join(ACTIONS)}.")
    return names.find(found)


def _resume(
    job: BatchJob, day: datetime.date | None, run_id: int | None, caption: str | None, followers: bool, by: Actor
) -> None:
    Rights.on(job, by).require(CONTROL, to_run=True)
    if not (run := repairs.find_run(job, day, run_id, or_latest=bool(caption))):
        why = controls.its_status(job) if job.status in ACTIVE else _("it has no failed or canceled run")
        controls.refuse(job, "resume", why)
    from_ids = [repairs.find_task(run, caption, Q(parent=None)).pk] if caption else []
    repairs.resume(run.pk, from_ids, with_followers=followers, by=by)


def _skip(
    job: BatchJob, day: datetime.date | None, run_id: int | None, caption: str | None, comment: str, by: Actor
) -> None:
    if not caption:
        raise ValidationError("Say which task to skip.")
    is_about_active_run = job.status in ACTIVE and not (day or run_id)
    if not (run := job.last_run if is_about_active_run else repairs.find_run(job, day, run_id, or_latest=True)):
        controls.refuse(job, "skip a task of", _("it has not run"))
    repairs.skip(repairs.find_task(run, caption, Q()).pk, comment, by=by)


def _dismiss(job: BatchJob, day: datetime.date | None, run_id: int | None, comment: str, by: Actor) -> None:
    open_failures = job.runs.filter(needs_someone=True, **{"date": day} if day else {})
    if not (run := repairs.find_run(job, day, run_id) if run_id else open_failures.order_by("pk").last()):
        # Translators: This is why no failed run of a job can be dismissed. "None" stands for "no run".
        why = _("none for {date} needs anyone").format(date=calendar_date(day)) if day else _("none needs anyone")
        controls.refuse(job, "dismiss a run of", why)
    repairs.dismiss(run.pk, comment, by=by)


def _executing_task_id(job: BatchJob, caption: str | None) -> int:
    executing = list(TaskRun.objects.filter(run__job=job, status__in=RUNNING))
    chosen = [task for task in executing if caption in (None, task.caption)]
    if len(chosen) != 1:
        found = ", ".join(quoted(task) for task in executing) or "none"
        raise ValidationError(f"Name one executing task of job {job.pk} with --task. Executing now: {found}.")
    return chosen[0].pk
