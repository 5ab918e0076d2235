"""Bringing a run's tasks up to date with their job's definition. The caller holds the job's lock."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from batchjobs.kit import db
from batchjobs.models import UNSTARTED, BatchGroup, BatchJob, BatchTask, TaskRun
from batchjobs.scheduling.wakeups import Topic, wake

Columns = dict[str, Any]
SETTINGS = ("name", "caption", "params", "constraint", "ignore_failure", "retries", "timeout")


class PresentDefinition:
    def __init__(self, job: BatchJob, run_id: int) -> None:
        self._job = job
        self._priorities = dict(BatchGroup.objects.values_list("pk", "priority"))
        own = TaskRun.objects.filter(run=run_id, parent=None, replaced=False).only("definition_id", "name", "caption")
        self._defined = _matched(list(own), list(job.tasks.all()))

    def changes_to(self, task: TaskRun) -> Columns:
        """Return the columns in which one of the job's own tasks would differ, if the run were opened now."""
        defined = self._defined.get(task.pk)
        wanted = {name: getattr(defined, name) for name in SETTINGS} if defined else {}
        return {
            name: value for name, value in (wanted | self.queue_of(task.pk)).items() if getattr(task, name) != value
        }

    def queue_of(self, root_id: int) -> Columns:
        """Return the group and priority of one of the job's own tasks, which its run-time tasks share."""
        group_id = (root_id in self._defined and self._defined[root_id].group_id) or self._job.group_id
        return {"group_id": group_id, "priority": self._job.priority or self._priorities[group_id]}


def _matched(copies: list[TaskRun], defined: list[BatchTask]) -> dict[int, BatchTask]:
    """Find the present definition of each task of a run.

    Its id alone will not do, because `batch_sync` hands ids out by position, and a task may have been put in between.
    """
    keys = (
        lambda task, pk: (pk, task.name, task.caption),
        lambda task, pk: (task.name, task.caption),
        lambda task, pk: (pk, task.name),
        lambda task, pk: (pk, task.caption),
    )
    found: dict[int, BatchTask] = {}
    for key_of in keys:
        taken = {task.pk for task in found.values()}
        free = [task for task in defined if task.pk not in taken]
        by_key, times = {key_of(task, task.pk): task for task in free}, Counter(key_of(task, task.pk) for task in free)
        for copy in (copy for copy in copies if copy.pk not in found):
            if times[key := key_of(copy, copy.definition_id)] == 1 and key in by_key:
                found[copy.pk] = by_key.pop(key)
    return found


def roots_of(parents: Iterable[tuple[int, int | None]]) -> dict[int, int]:
    """Map each task to the job's task that it comes from. `parents` has each id and its parent's, in rising order."""
    roots: dict[int, int] = {}
    for task_id, parent_id in parents:
        roots[task_id] = task_id if parent_id is None else roots.get(parent_id, parent_id)
    return roots


def move_unstarted_tasks(job: BatchJob, run_id: int) -> None:
    """Give the unstarted tasks the job's present group and priority. One that is being claimed is left alone."""
    present, tasks = PresentDefinition(job, run_id), TaskRun.objects.filter(run=run_id, replaced=False)
    roots = roots_of(tasks.order_by("pk").values_list("pk", "parent_id"))
    unstarted = tasks.filter(status__in=UNSTARTED).select_for_update(no_key=True, skip_locked=True)
    moving: dict[tuple[int, int], list[int]] = {}
    for task_id, *queue in unstarted.values_list("pk", "group_id", "priority"):
        if (wanted := tuple(present.queue_of(roots.get(task_id, task_id)).values())) != tuple(queue):
            moving.setdefault(wanted, []).append(task_id)
    for (group_id, priority), ids in moving.items():
        db.with_ids(tasks, sorted(ids)).update(group_id=group_id, priority=priority)
        wake(Topic.TASKS)
