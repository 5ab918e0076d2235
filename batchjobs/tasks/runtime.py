"""`ctx.header`: tasks that a running task adds to its own run."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError

from batchjobs.kit.language import Words, project_language
from batchjobs.models import Constraint
from batchjobs.tasks import graph
from batchjobs.tasks.plan import Edges, Plan, PlannedTask, check_dependencies
from batchjobs.tasks.registry import RegisteredTask


class RunHeader(Plan):
    """What is added here is written with the task's completion or next checkpoint, so a retry never adds it twice.

    A task is first added, then saved, which checks it, and at last written. `tasks` holds those not yet written.
    """

    def __init__(self, task: PlannedTask) -> None:
        super().__init__()
        self.task = task
        # This maps each saved task to the columns of its row.
        self.saved: dict[PlannedTask, dict[str, Any]] = {}
        self.saved_dependencies: Edges = {}
        self._written: dict[PlannedTask, Any] = {task: None}

    def add_runtime_task(
        self,
        task: RegisteredTask | str,
        *,
        params: Mapping[str, Any] | None = None,
        caption: Words = "",
        inherit_from: PlannedTask | None = None,
        constraint: str = Constraint.ALL,
        ignore_failure: bool | None = None,
        retries: int | None = None,
        timeout: timedelta | float | None = None,
    ) -> PlannedTask:
        parent = inherit_from or self.task
        planned = PlannedTask(
            task=task,
            params=dict(params) if isinstance(params, Mapping) else params,
            caption=caption,
            parent=parent,
            constraint=constraint,
            ignore_failure=getattr(parent, "ignore_failure", False) if ignore_failure is None else ignore_failure,
            retries=retries,
            timeout=timeout,
        )
        self.tasks.append(planned)
        return planned

    add_task = add_runtime_task

    @project_language()
    def save(self) -> None:
        """Check what was added since the last save. If any of it is refused, all of it is forgotten."""
        added, edges = self.tasks[len(self.saved) :], self._dependencies
        self._dependencies = {}
        try:
            new = {task: task.checked() for task in added}
            self._check_links(new, edges)
        except ValidationError:
            self.tasks = list(self.saved)
            raise
        self.saved |= new
        self.saved_dependencies |= edges

    def mark_written(self) -> None:
        """Note that a checkpoint has committed the tasks that were added so far."""
        self._written |= dict.fromkeys(self.tasks)
        self.roll_back_to(0)

    def roll_back_to(self, number_of_tasks: int) -> None:
        """Keep only the first `number_of_tasks` unwritten tasks. They count as unsaved, and will be checked again."""
        self.tasks = self.tasks[:number_of_tasks]
        kept, edges = set(self.tasks), self.saved_dependencies | self._dependencies
        self._dependencies = {(task, parent): on for (task, parent), on in edges.items() if task in kept}
        self.saved, self.saved_dependencies = {}, {}

    def _check_links(self, new: dict[PlannedTask, Any], edges: Edges) -> None:
        unwritten = ChainMap(new, self.saved)
        for task in new:
            if task.parent is not self.task and task.parent not in unwritten:
                raise ValidationError(f"“{task}” can inherit only from this task, or one that is added with it.")
        check_dependencies(edges, may_wait=unwritten, may_precede=ChainMap(unwritten, self._written))
        # A cycle can pass through tasks that were saved earlier only if one of those waits for a new task. If none
        # does, only the new tasks are searched, which keeps a save in a loop cheap.
        waiting = {task for task, _ in edges} | {task.parent for task in new if task.parent is not self.task}
        if waiting <= new.keys():
            _refuse_cycle(edges, new)
        else:
            _refuse_cycle(self.saved_dependencies | edges, unwritten)


def _refuse_cycle(edges: Edges, tasks: Iterable[PlannedTask]) -> None:
    if edges and (cycle := graph.find_cycle(edges, [(task, task.parent) for task in tasks if task.parent])):
        raise graph.cycle_refusal(cycle)
