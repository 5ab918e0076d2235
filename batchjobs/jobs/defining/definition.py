"""A job's definition as plain values, which can be compared, changed and stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from batchjobs.jobs.defining import triggers
from batchjobs.jobs.defining.triggers import Cause
from batchjobs.kit import db
from batchjobs.kit.language import Words
from batchjobs.kit.text import storable
from batchjobs.models import CAPTION_LENGTH, BatchJob, BatchTask, Dependency, JobDeadline, JobRecurrence
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import RULE_COLUMNS, rule_from
from batchjobs.tasks.registry import as_stored

Columns = dict[str, Any]
SETTINGS = (
    "caption",
    "name",
    "group_id",
    "priority",
    "serial_key",
    "start",
    "active_period_id",
    "companies",
    "history",
    "keep_days",
    "on_error",
    "owner_id",
    "run_by_id",
)
TASK_COLUMNS = ("name", "caption", "params", "constraint", "ignore_failure", "retries", "timeout", "group_id")
ALERT_COLUMNS = ("ended", "error", "canceled", "popup", "email", "late_after", "long_after", "from_code")


@dataclass
class Definition:
    settings: Columns = field(default_factory=dict)
    recurrence: Columns | None = None
    # Alert rules are keyed by the user's id. The key None holds the rule for everyone.
    alerts: dict[Any, Columns] = field(default_factory=dict)
    # Tasks are keyed by their ids.
    tasks: dict[int, Columns] = field(default_factory=dict)
    # This maps (a task's id, the id of the task that it runs after) to the dependency's condition.
    dependencies: dict[tuple[int, int], str] = field(default_factory=dict)
    triggers: set[Cause] = field(default_factory=set)
    deadline: Columns | None = None

    @classmethod
    def of(cls, job: BatchJob) -> Self:
        edges = Dependency.objects.filter(task__job=job).order_by("pk").values_list("task", "depends_on", "condition")
        return cls(
            settings=columns(job, SETTINGS),
            recurrence=JobRecurrence.objects.filter(job=job).values(*RULE_COLUMNS).first(),
            alerts={rule.user_id: columns(rule, ALERT_COLUMNS) for rule in job.alert_rules.order_by("pk")},
            tasks={task.pk: columns(task, TASK_COLUMNS) for task in job.tasks.all()},
            dependencies={(task, parent): condition for task, parent, condition in edges},
            triggers=set(triggers.stored(job.pk)),
            deadline=JobDeadline.objects.filter(job=job).values(*RULE_COLUMNS).first(),
        )

    @property
    def timing(self) -> tuple[datetime | None, Columns | None]:
        return self.settings.get("start"), self.recurrence

    @property
    def runs_on_request(self) -> bool:
        return bool(self.settings["name"] or self.triggers)

    @property
    def spans_groups(self) -> bool:
        return any(task["group_id"] for task in self.tasks.values())

    def deadline_rule(self) -> Recurrence | None:
        return rule_from(JobDeadline(**self.deadline)) if self.deadline else None

    def rule(self) -> Recurrence | None:
        return rule_from(JobRecurrence(**self.recurrence)) if self.recurrence else None

    def set_parents(self, task_id: int, parents: Mapping[int, str]) -> None:
        self.dependencies = {(task, parent): on for (task, parent), on in self.dependencies.items() if task != task_id}
        self.dependencies |= {(task_id, parent): on for parent, on in parents.items()}

    def with_new_task_ids(self) -> Self:
        ids = dict(zip(self.tasks, new_task_ids(len(self.tasks)), strict=True))
        return replace(
            self,
            tasks={ids[old]: task for old, task in self.tasks.items()},
            dependencies={(ids[task], ids[parent]): on for (task, parent), on in self.dependencies.items()},
        )


def columns(instance: object, names: Iterable[str]) -> Columns:
    return {name: getattr(instance, name) for name in names}


def caption_to_store(caption: Words) -> str:
    return storable(as_stored(caption), CAPTION_LENGTH)


def new_task_ids(number: int) -> list[int]:
    return db.reserve_ids(BatchTask, number) if number else []
