"""Why a job or a task waits, in words."""

from collections import defaultdict

from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from batchjobs.jobs.controlling import moves
from batchjobs.kit.text import first_of, moment, number, quoted, sentence
from batchjobs.models import (
    ACTIVE,
    RUNNING,
    BatchGroup,
    BatchJob,
    BatchServer,
    RunDependency,
    Status,
    TaskRun,
)
from batchjobs.models.server import ServerQuerySet
from batchjobs.scheduling import requests
from batchjobs.scheduling.stored import period_from


def is_served(group_name: str) -> bool:
    return _servers_taking(group_name).serving().exists()


def _why_unserved(group_name: str) -> str:
    if drained := first_of((quoted(server) for server in _servers_taking(group_name).alive()), 3):
        # Translators: A server that is draining finishes its tasks, and takes no new ones.
        words = _("Every server that takes the group “{group}” is draining: {servers}.")
        return words.format(group=group_name, servers=drained)
    return _("No live server takes the group “{group}”.").format(group=group_name)


def _servers_taking(group_name: str) -> ServerQuerySet:
    return BatchServer.objects.filter(Q(groups=None) | Q(groups__name=group_name))


def why_job_waits(job: BatchJob) -> str:
    if job.problem:
        return _("It cannot be started: {problem}").format(problem=job.problem)
    if job.status in ACTIVE and job.last_run_id:
        return _why_run_waits(job.last_run_id)
    if job.status != Status.WAITING or job.due_at is None:
        return moves.state_of(job).sentence if moves.state_of(job) != moves.State.OVER else ""
    now = timezone.now()
    if job.active_period and not requests.first(job, only_urgent=True):
        earliest = now if job.requested_at else max(now, job.next_occurrence or now)
        if (opening := period_from(job.active_period).next_open(earliest)) > earliest:
            words = _("Its active period “{period}” opens at {time}.")
            return words.format(period=job.active_period.name, time=moment(opening))
    if job.due_at > now:
        return _("Its start time is {time}.").format(time=moment(job.due_at))
    if job.serial_key:
        ahead = Q(status=Status.WAITING) & (Q(due_at__lt=job.due_at) | Q(due_at=job.due_at, pk__lt=job.pk))
        rivals = BatchJob.objects.filter(ahead | Q(status__in=ACTIVE), serial_key=job.serial_key)
        if rival := rivals.order_by("status", "due_at").first():
            return _("On the serial key “{key}”, job {id} comes first.").format(key=job.serial_key, id=rival.pk)
    return _why_group_waits(job.group)


def why_tasks_wait(tasks: list[TaskRun]) -> dict[int, str]:
    reasons = _awaited_parents([task.pk for task in tasks if task.status == Status.WAITING and not task.is_parked])
    ready = [task for task in tasks if task.status == Status.READY]
    groups = BatchGroup.objects.filter(pk__in={task.group_id for task in ready})
    by_group = {group.pk: _why_group_waits(group) for group in groups}
    for task in ready:
        if task.ready_at and task.ready_at > timezone.now():
            words = _("It is tried again at {time}.") if task.attempt else _("It can start at {time}.")
            reasons[task.pk] = words.format(time=moment(task.ready_at))
        else:
            reasons[task.pk] = by_group.get(task.group_id, _("Its group has been deleted."))
    return reasons


def _why_run_waits(run_id: int) -> str:
    """Return why the run's next task waits, or an empty string if one of its tasks is executing."""
    open_tasks = TaskRun.objects.filter(run_id=run_id, family_status="")
    if open_tasks.filter(status__in=RUNNING).exists():
        return ""
    if task := open_tasks.filter(status=Status.READY).order_by("ready_at").first():
        reason = " ".join(filter(None, [sentence(task.reason), why_tasks_wait([task])[task.pk]]))
    elif task := open_tasks.filter(status=Status.WAITING, is_parked=True).first():
        reason = task.reason
    else:
        return ""
    return _("“{task}”: {reason}").format(task=task, reason=reason)


def _awaited_parents(task_ids: list[int]) -> dict[int, str]:
    parents = defaultdict(list)
    edges = RunDependency.objects.filter(task__in=task_ids, state=RunDependency.State.OPEN).order_by("depends_on_id")
    for task_id, caption in edges.values_list("task_id", "depends_on__caption")[:5000]:
        parents[task_id].append(quoted(caption))
    named, unnamed = _("It waits for {tasks}."), _("It waits for a dependency.")
    return {pk: named.format(tasks=first_of(parents[pk], 3)) if parents[pk] else unnamed for pk in task_ids}


def _why_group_waits(group: BatchGroup) -> str:
    if group.paused:
        return _("The group “{group}” is paused.").format(group=group)
    if not is_served(group.name):
        return _why_unserved(group.name)
    if not _servers_taking(group.name).serving().exclude(max_threads=0).exists():
        return _("The servers that take the group “{group}” are set to use no threads.").format(group=group)
    if group.limit and TaskRun.objects.filter(group=group, worker_id__isnull=False).count() >= group.limit:
        return _("The group “{group}” is full: its limit is {limit}.").format(group=group, limit=number(group.limit))
    return _("It waits for a free thread.")
