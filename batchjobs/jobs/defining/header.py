"""`BatchHeader`: a job's definition as programmers write it, with names and handles in place of ids."""

import json
from collections.abc import Container, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NoReturn, Self

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _

from batchjobs.jobs import names
from batchjobs.jobs.access.acting import By, actor_for
from batchjobs.jobs.causes import companies_of_new_work
from batchjobs.jobs.defining import store, triggers
from batchjobs.jobs.defining.definition import (
    ALERT_COLUMNS,
    Columns,
    Definition,
    caption_to_store,
    columns,
    new_task_ids,
)
from batchjobs.kit import scopes
from batchjobs.kit.language import Words
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.text import checked_key
from batchjobs.models import (
    DEFAULT_GROUP,
    ActivePeriod,
    AlertRule,
    BatchGroup,
    BatchJob,
    Constraint,
    History,
    OnError,
    Priority,
)
from batchjobs.models.job import MOST_DAYS_KEPT
from batchjobs.scheduling.recurrence import Recurrence, WorkCalendar
from batchjobs.scheduling.stored import columns_of, named
from batchjobs.tasks.plan import Plan, PlannedTask, check_dependencies
from batchjobs.tasks.registry import RegisteredTask, as_timedelta


@dataclass(kw_only=True)
class Alerts:
    """What one user is told about a job.

    If no user is given, the alerts go to the job's owner, or else its run-by user, or else everyone who may see jobs.
    """

    ended: bool = False
    error: bool = True
    canceled: bool = False
    popup: bool = False
    email: bool = False
    late_after: timedelta | float | None = None
    long_after: timedelta | float | None = None
    user: Any = None
    # If this is set and no user is given, the alerts go to everyone who may see jobs, even if the job has an owner.
    everyone: bool = field(default=False, compare=False)
    # This field is not public. It marks a rule that `batch_sync` wrote and may change.
    from_code: bool = field(default=False, compare=False, repr=False)


class BatchHeader(Plan):
    def __init__(
        self,
        caption: Words,
        *,
        name: str = "",
        group: str | None = None,
        priority: Priority | str | None = None,
        serial_key: str | None = None,
        start: datetime | None = None,
        run_by: Any = None,
        owner: Any = None,
        active_period: str | None = None,
        history: str = History.ALWAYS,
        scope: str | None = None,
        on_error: str = OnError.CONTINUE,
        keep_days: int | None = None,
    ) -> None:
        super().__init__()
        self.caption, self.group, self.priority, self.serial_key = caption, group, priority, serial_key
        self.start, self.run_by, self.owner = start, run_by, owner
        self.active_period, self.history, self.scope = active_period, history, scope
        # This attribute is not public. It holds the job's companies for as long as `scope` is None.
        self.companies: Sequence[str] = companies_of_new_work()
        self.recurrence: Recurrence | None = None
        self.alerts: Alerts | Sequence[Alerts] | None = None
        self.name, self.on_error, self.keep_days = name, on_error, keep_days
        self.triggers: Sequence[triggers.After | triggers.OnEvent] = []
        self.deadline: Recurrence | None = None
        self._job_id: int | None = None
        self._is_loaded = False
        # These are the definitions that this header loaded or saved, and a save may overwrite only one of them. There
        # can be several, because the transaction of an earlier save may yet roll back.
        self._seen_definitions: list[Definition] = []

    @classmethod
    def load(cls, job_id: int | str) -> Self:
        job = BatchJob.objects.get(pk=job_id) if str(job_id).isdigit() else names.find(job_id)
        stored = Definition.of(job)
        header = cls(
            job.caption,
            name=job.name,
            group=job.group.name,
            priority=None if job.priority is None else Priority(job.priority),
            serial_key=job.serial_key,
            start=job.start,
            run_by=job.run_by,
            owner=job.owner,
            active_period=job.active_period.name if job.active_period else None,
            history=job.history,
            scope=job.scope,
            on_error=job.on_error,
            keep_days=job.keep_days,
        )
        header.companies = () if job.scope else job.companies
        header._job_id, header._is_loaded, header._seen_definitions = job.pk, True, [stored]
        header.recurrence, header.deadline = stored.rule(), stored.deadline_rule()
        header.triggers = [triggers.as_written(cause) for cause in sorted(stored.triggers)]
        alerts = [
            Alerts(**rule, user=AlertRule(user_id=user_id).user, everyone=user_id is None)
            for user_id, rule in stored.alerts.items()
        ]
        if alerts:
            header.alerts = alerts[0] if len(alerts) == 1 else alerts
        groups = dict(BatchGroup.objects.values_list("pk", "name"))
        handles = {}
        for task_id, task in deepcopy(stored.tasks).items():
            name, group = task.pop("name"), groups.get(task.pop("group_id"))
            handles[task_id] = header.add_task(name, group=group, **task)
            handles[task_id].pk = task_id
        for (task_id, parent_id), condition in stored.dependencies.items():
            header.add_dependency(handles[task_id], handles[parent_id], condition)
        return header

    def add_task(
        self,
        task: RegisteredTask | str,
        *,
        params: Mapping[str, Any] | None = None,
        caption: Words = "",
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

    def save(self, *, by: By = None) -> BatchJob:
        """Store the job in the caller's transaction, or raise ValidationError and store nothing.

        `by` is whom the job's history names.
        """
        by = actor_for(by)
        with transaction.atomic():
            if job := self._locked_job():
                if (before := Definition.of(job)) not in self._seen_definitions:
                    raise ValidationError(
                        _("Job {id} has been changed since this header saw it. Load it again.").format(id=job.pk)
                    )
                store.update(job, before, after := self.as_definition(before.tasks), by=by)
            else:
                job = store.create(after := self.as_definition(), by=by)
        self._job_id = job.pk
        self._seen_definitions = [*self._seen_definitions, after] if connection.in_atomic_block else [after]
        for task, task_id in zip(self.tasks, after.tasks, strict=True):
            task.pk = task_id
        return job

    def as_definition(self, stored_task_ids: Container[int | None] = ()) -> Definition:
        """Check the header and return it as a Definition, in which stored tasks keep their ids. This is not public."""
        if not (isinstance(self.recurrence, Recurrence | None) and isinstance(self.alerts, Alerts | Sequence | None)):
            raise ValidationError("“recurrence” takes a Recurrence, and “alerts” takes Alerts or a list of them.")
        if not isinstance(self.deadline, Recurrence | None):
            raise ValidationError("“deadline” takes a Recurrence.")
        for rule in filter(None, [self.recurrence, self.deadline]):
            rule.validate()
        checked = {task: task.checked() for task in self.tasks}
        check_dependencies(self._dependencies, may_wait=checked, may_precede=checked)
        ids = {task: task.pk for task in self.tasks if task.pk and task.pk in stored_task_ids}
        new = [task for task in self.tasks if task not in ids]
        ids |= zip(new, new_task_ids(len(new)), strict=True)
        groups = {name: group_id(name) for name in {task.group for task in self.tasks} if name}
        return Definition(
            settings=self._settings(),
            recurrence=columns_of(self.recurrence) if self.recurrence else None,
            alerts=self._alerts(),
            tasks={ids[task]: row | {"group_id": groups.get(task.group or "")} for task, row in checked.items()},
            dependencies={(ids[task], ids[parent]): str(on) for (task, parent), on in self._dependencies.items()},
            triggers=triggers.causes_of(self.triggers),
            deadline=columns_of(self.deadline) if self.deadline else None,
        )

    def digest(self) -> str:
        """Sum up all that has been set, without the database. This is not public."""
        places = {task: place for place, task in enumerate(self.tasks)}
        tasks = [vars(task) | {"task": task.name} for task in self.tasks]
        edges = [(places.get(task), places.get(parent), on) for (task, parent), on in self._dependencies.items()]
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return sha256(
            json.dumps([settings | {"tasks": tasks}, edges], default=_as_plain, skipkeys=True).encode()
        ).hexdigest()

    def _locked_job(self) -> BatchJob | None:
        try:
            return BatchJob.locked(self._job_id) if self._job_id else None
        except BatchJob.DoesNotExist:
            if self._is_loaded:
                raise ValidationError(_("Job {id} has been deleted.").format(id=self._job_id)) from None
            # The transaction of an earlier save was rolled back, so the job must be created again.
            return None

    def _settings(self) -> Columns:
        settings = self.checked_settings()
        settings["group_id"] = group_id(settings.pop("group"))
        return settings

    def checked_settings(self) -> Columns:
        """Check and return the job's columns, with the group's name in place of its id. This is not public."""
        if self.start is not None and not (isinstance(self.start, datetime) and timezone.is_aware(self.start)):
            raise ValidationError("“start” must be a datetime with a time zone.")
        if self.history not in History.values:
            raise ValidationError(f"“history” is one of {', '.join(History.values)}.")
        if self.on_error not in OnError.values:
            raise ValidationError(f"“on_error” is one of {', '.join(OnError.values)}.")
        if self.keep_days is not None and not (type(self.keep_days) is int and 0 <= self.keep_days <= MOST_DAYS_KEPT):
            raise ValidationError(f"“keep_days” is a whole number from 0 to {MOST_DAYS_KEPT:,}.")
        if not str(self.caption).strip():
            raise ValidationError(_("A job needs a caption."))
        serial_key = checked_key(
            self.serial_key or None, 100, _("A serial key is plain text of at most {limit} characters.")
        )
        if "\0" in (group := str(self.group or DEFAULT_GROUP)):
            raise ValidationError("Group: A group's name cannot hold a NUL character.")
        return {
            "caption": caption_to_store(self.caption),
            "name": self.name or "",
            "group": group,
            "priority": _priority_value(self.priority),
            "serial_key": serial_key,
            "start": self.start and self.start.astimezone(UTC),
            "active_period_id": named(ActivePeriod, self.active_period).pk if self.active_period else None,
            "companies": self._companies(),
            "history": self.history,
            "keep_days": self.keep_days,
            "on_error": str(self.on_error),
            "owner_id": _user_id(self.owner),
            "run_by_id": _user_id(self.run_by),
        }

    def _companies(self) -> list[str]:
        if self.scope is None:
            return sorted(self.companies)
        return [] if self.scope == "" else [scopes.checked_name(self.scope)]

    def _alerts(self) -> dict[Any, Columns]:
        rules = {}
        for alerts in [self.alerts] if isinstance(self.alerts, Alerts) else self.alerts or ():
            user_id = _user_id(alerts.user or (None if alerts.everyone else self.owner or self.run_by))
            if user_id in rules:
                raise ValidationError("A job has one set of alerts for each user.")
            spans = {"late_after": as_timedelta(alerts.late_after), "long_after": as_timedelta(alerts.long_after)}
            rules[user_id] = columns(alerts, ALERT_COLUMNS) | spans
        return rules


def _as_plain(value: Any) -> Any:
    """Turn a header's value into something that JSON can hold, and that is the same in every process."""
    if isinstance(value, Model):
        return value.pk
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, Recurrence):
        given = {part.name: getattr(value, part.name) for part in fields(value)}
        return given if value.has_own_start else given | {"start": None}
    if isinstance(value, triggers.After):
        return [*map(str, value.jobs), value.condition]
    return vars(value) if isinstance(value, Alerts | WorkCalendar) else str(value)


def _priority_value(priority: Priority | str | None) -> int | None:
    if priority is None:
        return None
    for known in Priority:
        if priority == known or str(priority).upper() == known.name:
            return known.value
    raise ValidationError(f"The priority “{priority}” is not one of low, normal, high and critical.")


def group_id(name: object) -> int:
    """Return the id of the group with this name, and create the group if it does not exist."""
    with blamed_on(_("Group")):
        return BatchGroup.named(str(name)).pk


def _user_id(user: Any) -> Any:
    if user is not None and not (isinstance(user, get_user_model()) and user.pk is not None):
        raise ValidationError(f"“{user}” is not a saved user.")
    return user and user.pk
