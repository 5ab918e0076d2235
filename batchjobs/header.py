"""`BatchHeader`: building, loading and saving a job's definition."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, NoReturn, Self

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from batchjobs import db, timing
from batchjobs.engine import runs
from batchjobs.engine.servers import group_named
from batchjobs.models import (
    DEFAULT_GROUP,
    ActivePeriod,
    AlertRule,
    BatchJob,
    BatchTask,
    Calendar,
    Dependency,
    History,
)
from batchjobs.models.job import CAPTION_LENGTH
from batchjobs.plan import Plan, PlannedTask, blamed_on, check_dependencies
from batchjobs.recurrence import Recurrence, WorkCalendar
from batchjobs.registry import RegisteredTask, as_timedelta
from batchjobs.states import Constraint, Priority
from batchjobs.text import storable


@dataclass(kw_only=True)
class Alerts:
    """What one user is told of a job. With no user: its owner, else its run-by user, else all who may see jobs."""

    ended: bool = False
    error: bool = True
    canceled: bool = False
    popup: bool = False
    email: bool = False
    late_after: timedelta | float | None = None
    long_after: timedelta | float | None = None
    user: Any = None


def work_calendar(name: str) -> WorkCalendar:
    """The stored calendar of that name, for a Recurrence."""
    return timing.named(Calendar, name).rule()  # type: ignore[no-any-return]


class BatchHeader(Plan):
    def __init__(
        self,
        caption: str,
        *,
        group: str | None = None,
        priority: Priority | str | None = None,
        serial_key: str | None = None,
        start: datetime | None = None,
        run_by: Any = None,
        owner: Any = None,
        active_period: str | None = None,
        history: str = History.ALWAYS,
    ) -> None:
        super().__init__()
        self.caption, self.group, self.priority, self.serial_key = caption, group, priority, serial_key
        self.start, self.run_by, self.owner = start, run_by, owner
        self.active_period, self.history = active_period, history
        self.recurrence: Recurrence | None = None
        self.alerts: Alerts | Sequence[Alerts] | None = None
        self._job_id: int | None = None
        self._is_loaded = False

    @classmethod
    def load(cls, job_id: int) -> Self:
        job = BatchJob.objects.get(pk=job_id)
        header = cls(
            job.caption,
            group=job.group.name,
            priority=None if job.priority is None else Priority(job.priority),
            serial_key=job.serial_key,
            start=job.start,
            run_by=job.run_by,
            owner=job.owner,
            active_period=job.active_period.name if job.active_period else None,
            history=job.history,
        )
        header._job_id, header._is_loaded = job.pk, True
        header.recurrence = timing.rule_of(job)
        alerts = [Alerts(**{f.name: getattr(rule, f.name) for f in fields(Alerts)}) for rule in job.alert_rules.all()]
        header.alerts = alerts[0] if len(alerts) == 1 else alerts or None
        by_id = {}
        for task in job.tasks.select_related("group"):
            same = {
                name: getattr(task, name)
                for name in ("params", "caption", "constraint", "ignore_failure", "retries", "timeout")
            }
            by_id[task.pk] = header.add_task(task.name, group=task.group.name if task.group else None, **same)
            by_id[task.pk].pk = task.pk
        for edge in Dependency.objects.filter(task__job=job):
            header.add_dependency(by_id[edge.task_id], by_id[edge.depends_on_id], edge.condition)
        return header

    def add_task(
        self,
        task: RegisteredTask | str,
        *,
        params: Mapping[str, Any] | None = None,
        caption: str = "",
        constraint: str = Constraint.ALL,
        ignore_failure: bool = False,
        retries: int | None = None,
        timeout: timedelta | float | None = None,
        group: str | None = None,
    ) -> PlannedTask:
        planned = PlannedTask(
            task=task,
            params=dict(params) if isinstance(params, Mapping) else params or {},
            caption=caption,
            constraint=constraint,
            ignore_failure=ignore_failure,
            retries=retries,
            timeout=timeout,
            group=group,
        )
        self.tasks.append(planned)
        return planned

    def add_runtime_task(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValidationError("A run-time task belongs to one run. Add it from inside a task, through ctx.header.")

    def remove_task(self, task: PlannedTask) -> None:
        self.tasks.remove(task)
        self._dependencies = {edge: on for edge, on in self._dependencies.items() if task not in edge}

    def remove_dependency(self, task: PlannedTask, depends_on: PlannedTask) -> None:
        del self._dependencies[task, depends_on]

    def save(self) -> BatchJob:
        """Store the job in the caller's transaction, or raise ValidationError and store nothing."""
        if not self.tasks:
            raise ValidationError(f"The job “{self.caption}” has no tasks.")
        columns = [task.checked() for task in self.tasks]
        check_dependencies(self._dependencies, set(self.tasks), set(self.tasks))
        if not (isinstance(self.recurrence, Recurrence | None) and isinstance(self.alerts, Alerts | Sequence | None)):
            raise ValidationError("“recurrence” takes a Recurrence, and “alerts” takes Alerts or a list of them.")
        if self.recurrence is not None:
            self.recurrence.validate()
        with transaction.atomic():
            job = self._lock_job()
            timing_before = timing.of(job) if job.pk else None
            self._store_settings(job)
            if self._job_id or self.recurrence:
                timing.store_rule(job, self.recurrence)
            self._store_alerts(job)
            self._store_tasks(job, columns)
            timing.retime(job, timing_before, self.recurrence)
        self._job_id = job.pk
        return job

    def _lock_job(self) -> BatchJob:
        try:
            return runs.lock_job(self._job_id) if self._job_id else BatchJob()
        except BatchJob.DoesNotExist:
            if self._is_loaded:
                raise ValidationError(f"Job {self._job_id} has been deleted.") from None
            return BatchJob()  # the transaction of an earlier save was rolled back

    def _store_settings(self, job: BatchJob) -> None:
        if self.start is not None and not (isinstance(self.start, datetime) and timezone.is_aware(self.start)):
            raise ValidationError("“start” must be a datetime with a time zone.")
        if self.history not in History.values:
            raise ValidationError(f"“history” is one of {', '.join(History.values)}.")
        if not str(self.caption).strip():
            raise ValidationError("A job needs a caption.")
        job.caption, job.serial_key = storable(str(self.caption), CAPTION_LENGTH), str(self.serial_key or "")
        if storable(job.serial_key, 100) != job.serial_key:
            raise ValidationError("A serial key is plain text of at most 100 characters.")
        with blamed_on("Group"):
            job.group = group_named(str(self.group or DEFAULT_GROUP))
        job.priority = _weight(self.priority)
        job.start, job.history, job.run_by, job.owner = self.start, self.history, self.run_by, self.owner
        job.active_period = timing.named(ActivePeriod, self.active_period) if self.active_period else None
        job.save()

    def _store_alerts(self, job: BatchJob) -> None:
        if self._job_id:
            job.alert_rules.all().delete()
        rules = [
            AlertRule(
                job=job,
                **vars(alerts)
                | {
                    "user": alerts.user or job.owner or job.run_by,
                    "late_after": as_timedelta(alerts.late_after),
                    "long_after": as_timedelta(alerts.long_after),
                },
            )
            for alerts in ([self.alerts] if isinstance(self.alerts, Alerts) else self.alerts or ())
        ]
        if len({rule.user_id for rule in rules}) < len(rules):
            raise ValidationError("A job has one set of alerts for each user.")
        AlertRule.objects.bulk_create(rules)

    def _store_tasks(self, job: BatchJob, columns: list[dict[str, Any]]) -> None:
        """Replaces them all: nothing refers to a definition's tasks but its dependencies."""
        if self._job_id:
            job.tasks.all().delete()
        groups = {name: group_named(str(name)).pk for name in {task.group for task in self.tasks} if name}
        rows = []
        for task, row, pk in zip(self.tasks, columns, db.reserve_ids(BatchTask, len(columns)), strict=True):
            task.pk = pk
            ids = {"id": pk, "job_id": job.pk, "group_id": groups.get(task.group or "")}
            rows.append(row | ids | {"params": json.dumps(row["params"])})
        db.copy_rows(BatchTask, list(rows[0]), (list(row.values()) for row in rows))
        if edges := [(task.pk, parent.pk, str(on)) for (task, parent), on in self._dependencies.items()]:
            db.copy_rows(Dependency, ["task_id", "depends_on_id", "condition"], edges)


def _weight(priority: Priority | str | None) -> int | None:
    for known in Priority:
        if priority == known or str(priority).upper() == known.name:
            return known.value
    if priority is not None:
        raise ValidationError(f"The priority “{priority}” is not one of low, normal, high and critical.")
    return None
