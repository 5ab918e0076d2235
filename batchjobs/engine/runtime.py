"""`ctx.header`: tasks that a running task adds to its own run."""

import json
from collections import ChainMap
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError

from batchjobs import db
from batchjobs.engine import runs
from batchjobs.engine.advance import Finished, advance
from batchjobs.engine.claim import Claim
from batchjobs.models import TaskRun
from batchjobs.plan import Edges, Plan, PlannedTask, check_dependencies
from batchjobs.registry import RegisteredTask
from batchjobs.states import Constraint, Status

_GIVE_DEPENDANTS = """
UPDATE batchjobs_taskrun SET has_dependants = true WHERE id = ANY(%s::bigint[])
RETURNING id, NULL::bigint, true, family_status
"""


class RunHeader(Plan):
    """What is added here is written with the task's completion or next checkpoint, so a retry never adds it twice."""

    def __init__(self, claim: Claim) -> None:
        super().__init__()
        self._claim = claim
        self.task = PlannedTask(
            task=claim.name, caption=claim.caption, ignore_failure=claim.ignore_failure, pk=claim.id
        )
        self._written: dict[PlannedTask, Any] = {self.task: None}
        self._checked: dict[PlannedTask, dict[str, Any]] = {}
        self._checked_dependencies: Edges = {}  # a save moves them here

    def add_runtime_task(
        self,
        task: RegisteredTask | str,
        *,
        params: Mapping[str, Any] | None = None,
        caption: str = "",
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

    def save(self) -> None:
        """Check what was added since the last save. If any of it is refused, all of it is forgotten."""
        added, edges, self._dependencies = self.tasks[len(self._checked) :], self._dependencies, {}
        try:
            fresh = {task: task.checked() for task in added}
            unwritten = ChainMap(fresh, self._checked)
            for task in fresh:
                if task.parent is not self.task and task.parent not in unwritten:
                    raise ValidationError(f"“{task}” can inherit only from this task, or one that is added with it.")
            # If nothing older comes to wait for them, a cycle can lie only among the new: a save in a loop stays cheap.
            waiting = {task for task, _ in edges} | {task.parent for task in fresh} - {self.task}
            if waiting <= fresh.keys():
                check_dependencies(edges, fresh, ChainMap(unwritten, self._written))
            else:
                check_dependencies(self._checked_dependencies | edges, unwritten, ChainMap(unwritten, self._written))
        except ValidationError:
            self.tasks = list(self._checked)
            raise
        self._checked |= fresh
        self._checked_dependencies |= edges

    def _write(self) -> None:
        """In the transaction that has just passed the fence."""
        claim, edges = self._claim, self._checked_dependencies
        for task, pk in zip(self.tasks, db.reserve_ids(TaskRun, len(self.tasks)), strict=True):
            task.pk = pk
        waiting, preceding = {task for task, _ in edges}, {parent for _, parent in edges}
        heads = {task.parent for task in self.tasks}
        now = db.now()
        rows = [
            columns
            | {
                "params": json.dumps(columns["params"]),
                "id": task.pk,
                "parent_id": task.parent and task.parent.pk,
                "run_id": claim.run_id,
                "group_id": claim.group_id,
                "priority": claim.priority,
                "status": (Status.WAITING if task in waiting else Status.READY).value,
                "ready_at": now,
                "has_children": task in heads,
                "has_dependants": task in preceding,
            }
            for task, columns in self._checked.items()
        ]
        db.copy_rows(TaskRun, list(rows[0]), (list(row.values()) for row in rows))
        if edges:
            runs.add_dependencies([(task.pk or 0, parent.pk or 0, str(on)) for (task, parent), on in edges.items()])
        if earlier := [task.pk or 0 for task in preceding if task in self._written]:
            # Writing their rows settles the race: each has either finished by now, or will see that it has dependants.
            finished = map(Finished._make, db.query(_GIVE_DEPENDANTS, [db.id_array(earlier)]))
            advance(runs.lock_job(claim.job_id), claim.run_id, finished)
        db.notify(db.Topic.TASKS)

    def _close_batch(self, *, committed: bool, keep: int = 0) -> None:
        """After a checkpoint. One that rolled back takes with it the tasks added since there were `keep`."""
        if committed:
            self._written |= dict.fromkeys(self.tasks)
        self.tasks = [] if committed else self.tasks[:keep]
        kept = set(self.tasks)
        edges = self._checked_dependencies | self._dependencies
        self._dependencies = {edge: on for edge, on in edges.items() if edge[0] in kept}
        self._checked, self._checked_dependencies = {}, {}
