"""The controls by their names, as `batch_control` and programs give them."""

from django.core.exceptions import ValidationError

from batchjobs.jobs import names, sign_offs
from batchjobs.jobs.access.acting import By, actor_for
from batchjobs.jobs.controlling import controls, requests
from batchjobs.jobs.defining import editing
from batchjobs.kit.actors import Sort
from batchjobs.models import RUNNING, BatchJob, TaskRun

_CONTROLS_WITHOUT_OPTIONS = ("withhold", "release", "run", "cancel", "resume")
ACTIONS = (*_CONTROLS_WITHOUT_OPTIONS, "copy", "abort", "withdraw", "approve", "reject")


def control_job(
    action: str,
    job: names.JobRef,
    *,
    task: str | None = None,
    request: int | None = None,
    comment: str = "",
    by: By = None,
) -> BatchJob:
    """Apply the named action to the job. Return the job as it is afterwards or, for "copy", the new job."""
    found, by = names.find(job), actor_for(by)
    if action in _CONTROLS_WITHOUT_OPTIONS:
        getattr(controls, action)(found.pk, by=by)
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


def _executing_task_id(job: BatchJob, caption: str | None) -> int:
    executing = list(TaskRun.objects.filter(run__job=job, status__in=RUNNING))
    chosen = [task for task in executing if caption in (None, task.caption)]
    if len(chosen) != 1:
        found = ", ".join(f"“{task}”" for task in executing) or "none"
        raise ValidationError(f"Name one executing task of job {job.pk} with --task. Executing now: {found}.")
    return chosen[0].pk
