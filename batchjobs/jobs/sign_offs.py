"""Sign-offs: a task that alerts a group of users and then waits without a worker, and the decision that ends it."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from batchjobs.alerts import raising
from batchjobs.alerts.raising import address_of, raise_alert
from batchjobs.engine.attempts.running import Park, RunningTask
from batchjobs.engine.lifecycle.advance import Finished, advance
from batchjobs.kit import db
from batchjobs.kit.actors import Actor, user_with_id
from batchjobs.kit.language import project_language
from batchjobs.kit.scopes import is_within_reach, within_reach
from batchjobs.kit.text import MESSAGE_LIMIT, first_of, number, quoted, storable
from batchjobs.models import (
    APPROVAL,
    Alert,
    AlertKind,
    AlertRule,
    AuditEntry,
    BatchJob,
    People,
    Run,
    RunFile,
    Status,
    TaskRun,
)
from batchjobs.scheduling.wakeups import Topic, wake

TASK = APPROVAL
MOST_OFFERED = 20
# This marks the docstring of `approval`, which the list of tasks shows.
_SUMMARY = gettext_lazy("Waits, with no thread, until a member of a group approves or rejects.")
# The keys are the codes of `People.involved`.
_WHY_NOT = {
    "author": gettext_lazy("{user} made, changed or released this job, so another member must approve it."),
    "run_by": gettext_lazy("{user} is this job's run-by user, so another member must approve it."),
    "earlier_requester": gettext_lazy(
        "{user} requested the work that led to this run, so another member must approve it."
    ),
    "requester": gettext_lazy("{user} requested this run, so another member must approve it."),
}
# Finds the tasks that a task depends on, directly or through other tasks, and the run-time tasks that those added.
_TASKS_BEFORE = """
WITH RECURSIVE before(id) AS (
    SELECT depends_on_id FROM batchjobs_rundependency WHERE task_id = :task_id
    UNION
    SELECT linked.id FROM before, LATERAL (
        SELECT depends_on_id FROM batchjobs_rundependency WHERE task_id = before.id
        UNION ALL
        SELECT id FROM batchjobs_taskrun WHERE run_id = :run_id AND parent_id = before.id AND NOT replaced) linked(id)
)
SELECT id FROM before ORDER BY id
"""


class ApprovalForm(forms.Form):
    group = forms.ModelChoiceField(
        Group.objects.order_by("name"),
        to_field_name="name",
        label=gettext_lazy("Group"),
        help_text=gettext_lazy("One of its members approves or rejects."),
        error_messages={"invalid_choice": gettext_lazy("There is no group of users named “%(value)s”.")},
    )


def approval(ctx: RunningTask, group: Group) -> None:
    """Waits, with no thread, until a member of a group approves or rejects."""
    run = Run.objects.select_related("job").get(pk=ctx.run_id)
    asked = signers(run, group)
    reason = _("It waits for a member of “{group}” to approve or reject it.").format(group=group)
    if not asked:
        reason += " " + _("When it asked, the group had no member who could approve.")
    rules = [AlertRule(user=user, popup=True, email=bool(address_of(user))) for user in asked]
    # The task goes by the group's id from here on, so the group may be renamed while it waits.
    with ctx.checkpoint({"group_id": group.pk}):
        raise_alert(
            rules or [AlertRule(popup=True)],
            f"{_alert_key_prefix(ctx.claim.id)}{run.resumes}",
            subject=_("“{job}” waits for a sign-off: {task}").format(job=run.job, task=ctx.claim.caption),
            message=reason,
            kind=AlertKind.SIGN_OFF,
            job=run.job,
            run_id=run.pk,
            page=f"batchjobs_alert_sign_off {ctx.claim.id}",
        )
    raise Park(reason)


def signers(run: Run, group: Group) -> list[Any]:
    """Return the members of the group who may approve a sign-off of this run."""
    members, involved = get_user_model()._default_manager.filter(groups=group), People(run).involved
    others = (user for user in members if user.is_active and str(user.pk) not in involved)
    return [user for user in others if is_within_reach(run.job, Actor.of(user))]


def group_of(task: TaskRun) -> Group | None:
    """Return the group that was asked or, if that has been deleted, a new one of the same name."""
    asked = Group.objects.filter(pk=(task.state or {}).get("group_id", 0)).first()
    return asked or Group.objects.filter(name=task.params.get("group")).first()


def stranded(by: Actor) -> list[TaskRun]:
    """Return those of the oldest waiting sign-offs that nobody can approve."""
    tasks = within_reach(waiting(), by)[:MOST_OFFERED]
    return [task for task in tasks if not ((group := group_of(task)) and signers(task.run, group))]


def waiting() -> QuerySet[TaskRun]:
    return (
        TaskRun.objects.filter(status=Status.WAITING, is_parked=True, name=TASK)
        .select_related("run__job")
        .order_by("pk")
    )


def offered_to(user: Any) -> list[tuple[TaskRun, list[RunFile]]]:
    """Return the oldest sign-offs that wait for one of the user's groups, each with its first few files."""
    if not (groups := _groups_of(user)):
        return []
    theirs = (task for task in within_reach(waiting(), Actor.of(user)) if _is_among(task, groups))
    return [(task, list(files_before(task)[:5])) for task in islice(theirs, MOST_OFFERED)]


def tasks_before(task: TaskRun) -> QuerySet[TaskRun]:
    """Return all the tasks that this task runs after, however far back, with their run-time tasks."""
    ids = [task_id for (task_id,) in db.query(_TASKS_BEFORE, task_id=task.pk, run_id=task.run_id)]
    return db.with_ids(TaskRun.objects.all(), ids)


def files_before(task: TaskRun) -> QuerySet[RunFile]:
    return RunFile.of_run(task.run_id).filter(db.among("task", tasks_before(task).values("pk")))


def is_for(user: Any, task: TaskRun) -> bool:
    return task.name == TASK and _is_among(task, _groups_of(user)) and is_within_reach(task, Actor.of(user))


def why_not(user: Any, task: TaskRun) -> str:
    """Return why this member of the group may not approve, or "" if they may."""
    part = People(task.run).involved.get(str(user.pk))
    return _WHY_NOT[part].format(user=user) if part else ""


def find(job: BatchJob, caption: str | None) -> TaskRun:
    tasks = list(waiting().filter(run__job=job))
    if len(chosen := [task for task in tasks if caption in (None, task.caption)]) != 1:
        found = first_of((quoted(task) for task in tasks), 10) or pgettext("empty list of tasks", "none")
        message = _("Name one sign-off that “{job}” waits for. Waiting now: {choices}.")
        raise ValidationError(message.format(job=job, choices=found))
    return chosen[0]


@db.operation
def decide(task_id: int, user: Any, *, approve: bool, comment: str = "", attempt: int | None = None) -> None:
    """Approve or reject a sign-off, and let its run go on.

    `attempt` is the attempt that the user saw. It must still be current, because after a resume the same task asks
    about other results.
    """
    job = BatchJob.locked(TaskRun.objects.values_list("run__job", flat=True).get(pk=task_id))
    task = TaskRun.objects.select_related("run").get(pk=task_id)
    _check(task, user, approve=approve, comment=comment, attempt=attempt)
    now, comment, by = db.now(), storable(comment.strip()), Actor.of(user)
    status = Status.ENDED if approve else Status.ERROR
    reason, subject = _decision_in_words(job, task, by, comment, approve=approve)
    waiting().filter(pk=task_id).update(
        status=status,
        family_status=status,
        is_parked=False,
        ended_at=now,
        reason=reason,
        result={"approved": approve, "by": by.name, "comment": comment, "at": now.isoformat()},
    )
    Run.objects.filter(pk=task.run_id).update(is_signed=True)
    detail = f"{task}: {comment}" if comment else task.caption
    job.record("approve" if approve else "reject", by=by, detail=detail, run_id=task.run_id)
    raising.call_off(job.alerts.filter(key__startswith=_alert_key_prefix(task_id)))
    raising.tell(
        filter(None, map(user_with_id, People(task.run).involved.keys() - {by.user_id})),
        f"task {task_id} decided {task.attempt}",
        by_mail=not approve,
        subject=subject,
        message=comment,
        kind=AlertKind.DECISION,
        job=job,
        run_id=task.run_id,
    )
    with db.indexes_preferred():
        advance(job, task.run_id, [Finished(task.pk, task.parent_id, task.has_dependants, status)])
    wake(Topic.TASKS)


@project_language()
def _decision_in_words(job: BatchJob, task: TaskRun, by: Actor, comment: str, *, approve: bool) -> tuple[str, str]:
    """Return the task's reason, and the subject of the alert. A rejection always has a comment."""
    if approve:
        reason = _("Approved by {user}: {comment}") if comment else _("Approved by {user}.")
        subject = _("{user} has approved “{task}” of “{job}”")
    else:
        reason, subject = _("Rejected by {user}: {comment}"), _("{user} has rejected “{task}” of “{job}”")
    return reason.format(user=by, comment=comment), subject.format(user=by, task=task, job=job)


def alerts_about(job: BatchJob, task_ids: Collection[int]) -> QuerySet[Alert]:
    """Return the alerts that call for a decision on any of these tasks."""
    ids = waiting().filter(pk__in=task_ids).values_list("pk", flat=True)
    return job.alerts.filter(Q(Q(pk=None), *(Q(key__startswith=_alert_key_prefix(pk)) for pk in ids), _connector=Q.OR))


def rejections(run: Run) -> QuerySet[AuditEntry]:
    """Return the rejections of this run's sign-offs and, if it is dated, of other runs for its date."""
    alike = Q(date=run.date, is_dated=True, params=run.params) if run.is_dated else Q(pk=run.pk)
    runs = run.job.runs.filter(alike).values_list("pk", flat=True)
    return run.job.events.filter(action="reject", run_id__in=runs).order_by("pk")


def _check(task: TaskRun, user: Any, *, approve: bool, comment: str, attempt: int | None) -> None:
    if task.replaced:
        raise ValidationError(_("“{task}” is void, because a task before it has been run again.").format(task=task))
    if not (task.status == Status.WAITING and task.is_parked):
        message = _("“{task}” does not wait for a sign-off now.").format(task=task)
        raise ValidationError(f"{message} {task.reason}".strip())
    if attempt not in (None, task.attempt):
        raise ValidationError(_("The run has been resumed since you looked at “{task}”. Look again.").format(task=task))
    if not is_for(user, task):
        group = group_of(task) or task.params.get("group")
        message = _("{user} is not an active member of “{group}” who may see this job.")
        raise ValidationError(message.format(user=user, group=group))
    if approve and (why := why_not(user, task)):
        raise ValidationError(why)
    if not (approve or comment.strip()):
        raise ValidationError(_("Say in a comment why you reject it."))
    if len(comment) > MESSAGE_LIMIT:
        raise ValidationError(_("A comment may have {most} characters.").format(most=number(MESSAGE_LIMIT)))


def _groups_of(user: Any) -> dict[int, str]:
    is_member = user.is_active and hasattr(user, "groups")
    return dict(user.groups.values_list("pk", "name")) if is_member else {}


def _is_among(task: TaskRun, groups: dict[int, str]) -> bool:
    if (task.state or {}).get("group_id") in groups:
        return True
    return task.params.get("group") in groups.values() and getattr(group_of(task), "pk", None) in groups


def _alert_key_prefix(task_id: int) -> str:
    return f"task {task_id} sign-off "
