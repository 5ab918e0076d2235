"""Tasks and dependencies that are not stored yet. A job's header and a running task's header share this code."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.language import Words
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.text import storable
from batchjobs.models import APPROVAL, CALL, COMMAND, PROGRAM_TASK, Condition, Constraint
from batchjobs.models.job import CAPTION_LENGTH
from batchjobs.tasks import registry
from batchjobs.tasks.named import form_of
from batchjobs.tasks.params import to_json

_TASK = gettext_lazy("Task “{task}”")


@dataclass(eq=False, kw_only=True)
class PlannedTask:
    """The handle that `add_task` returns. Its attributes may be changed until the next save."""

    task: registry.RegisteredTask | str
    params: Mapping[str, Any] | None = None
    caption: Words = ""
    constraint: str = Constraint.ALL
    ignore_failure: bool = False
    retries: int | None = None
    timeout: timedelta | float | None = None
    group: str | None = None
    parent: "PlannedTask | None" = field(default=None, repr=False)
    pk: int | None = None

    @property
    def name(self) -> str:
        return self.task if isinstance(self.task, str) else getattr(self.task, "name", repr(self.task))

    def __str__(self) -> str:
        return str(self.caption or self.name)

    def checked(self) -> dict[str, Any]:
        """Check the task's settings and parameters, and return the columns of its row."""
        with blamed_on(format_lazy(_TASK, task=self)):
            registered = registry.lookup(self.task)
            timeout = registry.as_timedelta(self.timeout)
            if self.constraint not in Constraint.values:
                refusal = _("The constraint “{constraint}” is neither ALL nor ANY.")
                raise ValidationError(refusal.format(constraint=self.constraint))
            if self.retries is not None and self.retries not in range(32_768):
                raise ValidationError(_("Retries must be a whole number from 0 to 32,767."))
            if timeout is not None and not (isinstance(timeout, timedelta) and timeout > timedelta(0)):
                raise ValidationError(_("A timeout must be a positive number of seconds or a timedelta."))
            stored = registered.store(self.params)
            self.caption = storable(
                registry.as_stored(self.caption or "") or registered.caption_for(stored), CAPTION_LENGTH
            )
            return {
                "name": registered.name,
                "caption": self.caption,
                "params": stored,
                "constraint": str(self.constraint),
                "ignore_failure": bool(self.ignore_failure),
                "retries": self.retries,
                "timeout": timeout,
            }


# This maps (a task, the task that it runs after) to the dependency's condition.
Edges = dict[tuple[PlannedTask, PlannedTask], str]


class Plan:
    def __init__(self) -> None:
        self.tasks: list[PlannedTask] = []
        self._dependencies: Edges = {}

    def add_task(
        self, task: registry.RegisteredTask | str, *, params: Mapping[str, Any], caption: Words
    ) -> PlannedTask:
        raise NotImplementedError

    def add_approval(self, caption: Words, *, group: str, **settings: Any) -> PlannedTask:
        """Add a sign-off: a task that waits until a member of that group of users approves or rejects it."""
        return self.add_task(APPROVAL, params={"group": group}, caption=caption, **settings)

    def add_command(self, name: str, *arguments: object, caption: Words = "", **settings: Any) -> PlannedTask:
        """Add a management command, which runs in a process of its own, as under cron."""
        params = _launch([name, *arguments], settings)
        return self.add_task(COMMAND, params=params, caption=caption or str(name), **settings)

    def add_program(self, arguments: Sequence[object], *, caption: Words = "", **settings: Any) -> PlannedTask:
        """Add a program. No shell reads its arguments. `settings` may have `cwd` and `env`."""
        if not (isinstance(arguments, list | tuple) and arguments):
            raise ValidationError('A program is a list of its name and arguments, such as ["gzip", "report.csv"].')
        params = _launch(arguments, settings)
        return self.add_task(
            PROGRAM_TASK, params=params, caption=caption or Path(params["arguments"][0]).name, **settings
        )

    def add_job(
        self, job: object, *, params: Mapping[str, Any] | None = None, caption: Words = "", **settings: Any
    ) -> PlannedTask:
        """Add a task that requests a run of a named job, waits for it, and takes its status and results."""
        name = str(getattr(job, "name", job))
        call = {"job": name, "params": to_json(form_of(name), params or {})}
        return self.add_task(CALL, params=call, caption=caption or name, **settings)

    def add_dependency(self, task: PlannedTask, depends_on: PlannedTask, condition: str = Condition.FINISHED) -> None:
        """Make `task` run after `depends_on`, if that ends as `condition` expects."""
        self._dependencies[task, depends_on] = condition


def _launch(arguments: Sequence[object], settings: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of a command or a program, and take `cwd` and `env` out of the settings."""
    if not all(isinstance(one, str | int | PurePath | date | Decimal | UUID) for one in arguments):
        raise ValidationError("Each argument is a text, a number, a date or a path.")
    cwd, env = settings.pop("cwd", None), settings.pop("env", None) or {}
    if not all(isinstance(name, str) and name and "=" not in name and value is not None for name, value in env.items()):
        raise ValidationError("“env” takes names and their values.")
    given = {
        "arguments": list(map(str, arguments)),
        "cwd": str(cwd or ""),
        "env": {name: str(env[name]) for name in env},
    }
    return {name: value for name, value in given.items() if value}


def check_dependencies(edges: Edges, may_wait: Container[PlannedTask], may_precede: Container[PlannedTask]) -> None:
    for (task, parent), condition in edges.items():
        if condition not in Condition.values:
            raise ValidationError(f"“{condition}” is not a condition of a dependency.")
        for end in (task, parent):
            if end not in may_precede:
                raise ValidationError(f"“{task}” cannot run after “{parent}”: “{end}” is not a task of this job.")
        if task not in may_wait:
            raise ValidationError(f"“{task}” cannot be given a dependency: it may have started already.")
