"""Who may do what to a job.

A user needs a permission on jobs. To make a job's tasks run, they also need the permission that each task asks for.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import is_within_reach
from batchjobs.models import BatchJob
from batchjobs.tasks import registry
from batchjobs.tasks.registry import RegisteredTask

ADD, CHANGE, CONTROL = "batchjobs.add_batchjob", "batchjobs.change_batchjob", "batchjobs.control_batchjob"
# This permission replaces the three above, on a job whose tasks all ask for a permission that the user has.
SCHEDULE = "batchjobs.schedule_batchjob"


class Rights:
    """What one user may do to a job with these tasks. Each task is a mapping with `name` and `params`."""

    def __init__(self, by: Actor, tasks: Iterable[Mapping[str, Any]], job: BatchJob | None = None) -> None:
        self._by, self._tasks, self._job = by, tasks, job

    @classmethod
    def on(cls, job: BatchJob, by: Actor) -> Self:
        return cls(by, job.tasks.values("name", "params"), job)

    def has(self, permission: str) -> bool:
        if not self._is_within_reach:
            return False
        if self._by.may(permission):
            return True
        return self._by.may(SCHEDULE) and None not in self._task_permissions and self.may_run

    @property
    def may_run(self) -> bool:
        return all(self._by.may(one) for one in self._task_permissions if one)

    def require(self, permission: str, *, to_run: bool = False) -> None:
        if not self._is_within_reach:
            raise PermissionDenied(_("This job is not one of your companies'."))
        if not self.has(permission) or (to_run and not self.may_run):
            raise PermissionDenied(_("You do not have the permission that this job's tasks ask for."))

    @cached_property
    def _is_within_reach(self) -> bool:
        # Code may name any job. Its companies limit only which jobs its events start.
        return self._job is None or self._by.is_system or is_within_reach(self._job, self._by)

    @cached_property
    def _task_permissions(self) -> set[str | None]:
        """Return the permissions that the tasks ask for. None stands for a task that asks for none, or is unknown."""
        known = registry.tasks
        return {
            known[task["name"]].permission_for(task["params"]) if task["name"] in known else None
            for task in self._tasks
        }


def could_start(user: Any, task: RegisteredTask, permission: str) -> bool:
    """Say whether the user might be allowed to start the task, before its parameters are known."""
    if not (user.has_perm(permission) or (user.has_perm(SCHEDULE) and task.permission)):
        return False
    if isinstance(task.permission, str):
        return bool(user.has_perm(task.permission))
    return task.offered_to is None or task.offered_to(user)
