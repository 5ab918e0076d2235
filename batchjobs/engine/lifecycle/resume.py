"""Repairs: opening a run's tasks again, running some afresh, or passing over one. The caller holds the job's lock.

Tasks that failed, were canceled or didn't run wait again, and go on from their checkpoints. The exception is a family
whose first task is registered with `replans`. If that family did not End, its first task runs again and adds new
run-time tasks, which replace the ones that did not End.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models import Case, F, TextField, Value, When
from django.db.models.functions import Coalesce, Now
from django.utils.translation import gettext as _

from batchjobs.engine.lifecycle import copies, followers, present_definition
from batchjobs.engine.lifecycle.advance import advance
from batchjobs.kit import db
from batchjobs.models import ACTIVE, UNSTARTED, BatchJob, Run, RunDependency, Status, TaskRun
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry

UNSUCCESSFUL = (Status.ERROR, Status.CANCELED, Status.DID_NOT_RUN)
_IDLE_SO_FAR = Coalesce("idle", timedelta(0)) + (Now() - F("ended_at"))
_REOPENED = {"ended_at": None, "idle": Case(When(started_at__isnull=False, then=_IDLE_SO_FAR))}


class _Task(NamedTuple):
    id: int
    parent_id: int | None
    name: str
    status: str
    family_status: str


class Repair:
    """Works out what a repair does to a run's tasks. Nothing changes until `apply`, so a question can show it first."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._stored = TaskRun.objects.filter(run=run, replaced=False)
        self._tasks = {row[0]: _Task(*row) for row in self._stored.order_by("pk").values_list(*_Task._fields)}
        # These tasks wait again, and go on from their checkpoints.
        self.reopened: set[int] = set()
        # These are replaced by copies, which start from the beginning.
        self.afresh: set[int] = set()
        self.skipped: set[int] = set()
        # These run-time tasks give way to those that their parent will add anew.
        self._replanned: set[int] = set()

    def resume(self, from_ids: Collection[int] = ()) -> "Repair":
        """Go on with all that did not End. Also run again the tasks in `from_ids`, and all that depend on them."""
        # A task that failed keeps its checkpoints, unless a task before it runs again and so outdates them.
        self.afresh = self._after(from_ids) | {pk for pk in from_ids if self._tasks[pk].family_status == Status.ENDED}
        if self.run.status not in ACTIVE:
            self._reopen(task for task in self._tasks.values() if self.afresh.isdisjoint([task.id, *self._above(task)]))
        else:
            self.afresh |= {pk for pk in from_ids if self._tasks[pk].family_status}
        return self

    def skip(self, task_id: int) -> "Repair":
        """Pass over the task, with what is unfinished of its family, and look again at what it has ruled out."""
        family = [task for task in self._tasks.values() if task_id in (task.id, *self._above(task))]
        self.skipped = {task.id for task in family if task.status != Status.ENDED}
        behind = self._after([task_id, *self._above(self._tasks[task_id])])
        ruled_out = {pk for pk in behind if self._tasks[pk].status == Status.DID_NOT_RUN}
        self.reopened = ruled_out | {pk for pk in self.skipped if self._tasks[pk].status in UNSUCCESSFUL}
        return self

    def busy_ones(self) -> list[int]:
        """Return the tasks that this repair would change, and that a worker has or may take at any moment."""
        touched = self.afresh | self.skipped
        return [
            task.id
            for task in self._tasks.values()
            if not touched.isdisjoint([task.id, *self._above(task)])
            and task.status in ACTIVE
            and not (task.status == Status.READY and task.id in self.skipped)
        ]

    def apply(self, job: BatchJob, *, skip_reason: str = "") -> None:
        if self.run.status not in ACTIVE:
            _reopen_run(job, self.run)
        self._reopen_tasks(job)
        to_check = self.reopened | (copies.replace(job, self.run.pk, self.afresh) if self.afresh else set())
        if self.skipped:
            skipped = db.with_ids(self._stored, sorted(self.skipped)).filter(status__in=UNSTARTED)
            if skipped.update(status=Status.WAITING, is_skipped=True, reason=skip_reason) < len(self.skipped):
                raise ValidationError(_("The task has just started, so it cannot be skipped."))
        present_definition.move_unstarted_tasks(job, self.run.pk)
        advance(job, self.run.pk, recheck=to_check | self.skipped)
        wake(Topic.TASKS)

    def _reopen(self, tasks: Iterable[_Task]) -> None:
        tasks = list(tasks)
        replanning = {task.id for task in tasks if _replans(task) and task.family_status != Status.ENDED}
        for task in tasks:
            if replanning.intersection(self._above(task)):
                if task.family_status != Status.ENDED:
                    self._replanned.add(task.id)
            elif task.id in replanning or task.status in UNSUCCESSFUL:
                self.reopened.add(task.id)

    def _reopen_tasks(self, job: BatchJob) -> None:
        stored, present = self._stored, present_definition.PresentDefinition(job, self.run.pk)
        open_families = sorted(self.reopened.union(*(self._above(self._tasks[pk]) for pk in self.reopened)))
        db.with_ids(stored, sorted(self._replanned)).update(replaced=True, family_status=Status.DID_NOT_RUN)
        db.with_ids(stored, open_families).update(family_status="")
        waiting = db.with_ids(stored, sorted(self.reopened))
        counters = dict.fromkeys(("failures", "crashes", "contentions", "postponements"), 0)
        reason = Case(When(is_skipped=True, then="reason"), default=Value(""), output_field=TextField())
        waiting.update(
            status=Status.WAITING, reason=reason, is_parked=False, result=None, refused_by=None, **counters, **_REOPENED
        )
        for task in waiting.filter(parent=None):
            if changes := present.changes_to(task):
                # Another task's code could not read this one's checkpoint.
                stored.filter(pk=task.pk).update(**changes, **{"state": None} if "name" in changes else {})
        db.with_ids(RunDependency.objects.all(), open_families, "depends_on").update(state=RunDependency.State.OPEN)

    def _after(self, task_ids: Collection[int]) -> set[int]:
        """Return the tasks that depend on these, however indirectly."""
        dependants = defaultdict(list)
        edges = RunDependency.objects.filter(task__run=self.run, task__replaced=False)
        for task_id, parent_id in edges.values_list("task", "depends_on") if task_ids else ():
            dependants[parent_id].append(task_id)
        found: set[int] = set()
        to_search = list(task_ids)
        while to_search:
            new = set(dependants[to_search.pop()]) - found
            found |= new
            to_search += new
        return found

    def _above(self, task: _Task) -> Iterator[int]:
        """Yield the task that added this one, the task that added that, and so on."""
        while task.parent_id in self._tasks:
            task = self._tasks[task.parent_id]
            yield task.id


def _reopen_run(job: BatchJob, run: Run) -> None:
    """Make the run its job's active one. Its tasks act for the present run-by user, who has chosen what they do."""
    lineage = dict(run.lineage or {})
    if run.run_by_id and run.run_by_id != job.run_by_id:
        lineage["people"] = sorted({*lineage.get("people", ()), str(run.run_by_id)})
    changes = {"run_by": job.run_by_id, "lineage": lineage, "serial_key": job.serial_key, "needs_someone": False}
    try:
        Run.objects.filter(pk=run.pk).update(status=Status.READY, resumes=F("resumes") + 1, **changes, **_REOPENED)
    except IntegrityError:
        refusal = _("Another job with the serial key “{key}” is running.").format(key=job.serial_key)
        raise ValidationError(refusal) from None
    job.status, job.last_run = Status.READY, run
    # Resuming the run of a one-off job that was called off is that job's one run.
    job.is_stopped = job.is_stopped and hasattr(job, "recurrence")
    job.store_state()
    followers.take_back(run)


def _replans(task: _Task) -> bool:
    return task.name in registry.tasks and registry.tasks[task.name].replans
