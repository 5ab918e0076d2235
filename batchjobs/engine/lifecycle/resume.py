"""Opening a finished run again. The caller holds the job's lock.

Tasks that failed, were canceled or didn't run wait again. The exception is a family whose first task is registered with
`replans`. If that family did not End, its first task runs again and adds new run-time tasks, which replace the
ones that did not End.
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models import Case, F, When
from django.db.models.functions import Coalesce, Now

from batchjobs.engine.lifecycle.advance import advance
from batchjobs.models import BatchJob, Run, RunDependency, Status, TaskRun
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry

_UNSUCCESSFUL = (Status.ERROR, Status.CANCELED, Status.DID_NOT_RUN)
_IDLE_SO_FAR = Coalesce("idle", timedelta(0)) + (Now() - F("ended_at"))
_REOPENED = {"ended_at": None, "idle": Case(When(started_at__isnull=False, then=_IDLE_SO_FAR))}


class _Task(NamedTuple):
    id: int
    parent_id: int | None
    name: str
    status: str
    family_status: str


def resume_run(job: BatchJob, run_id: int) -> None:
    try:
        Run.objects.filter(pk=run_id, status__in=[Status.ERROR, Status.CANCELED]).update(
            status=Status.READY, serial_key=job.serial_key, resumes=F("resumes") + 1, **_REOPENED
        )
    except IntegrityError:
        raise ValidationError(f"Another job with the serial key “{job.serial_key}” is running.") from None
    job.status = Status.READY
    job.store_state()
    advance(job, run_id, recheck=_reopen_tasks(run_id))
    wake(Topic.TASKS)


def _reopen_tasks(run_id: int) -> set[int]:
    """Returns the tasks that wait again."""
    stored = TaskRun.objects.filter(run_id=run_id, replaced=False)
    tasks = {row[0]: _Task(*row) for row in stored.values_list(*_Task._fields)}
    replanning = {task.id for task in tasks.values() if _replans(task) and task.family_status != Status.ENDED}
    waiting, replaced = set(), set()
    for task in tasks.values():
        if replanning.intersection(_ancestors(task, tasks)):
            if task.family_status != Status.ENDED:
                replaced.add(task.id)
        elif task.id in replanning or task.status in _UNSUCCESSFUL:
            waiting.add(task.id)
    open_families = waiting.union(*(_ancestors(tasks[task_id], tasks) for task_id in waiting))

    stored.filter(pk__in=replaced).update(replaced=True, family_status=Status.DID_NOT_RUN)
    stored.filter(pk__in=open_families).update(family_status="")
    stored.filter(pk__in=waiting).update(
        status=Status.WAITING,
        reason="",
        is_parked=False,
        result=None,
        failures=0,
        crashes=0,
        contentions=0,
        postponements=0,
        **_REOPENED,
    )
    RunDependency.objects.filter(depends_on__in=open_families).update(state=RunDependency.State.OPEN)
    return waiting


def _replans(task: _Task) -> bool:
    return task.name in registry.tasks and registry.tasks[task.name].replans


def _ancestors(task: _Task, tasks: dict[int, _Task]) -> Iterator[int]:
    while task.parent_id in tasks:
        task = tasks[task.parent_id]
        yield task.id
