"""Registered tasks: the only code that a job can run."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, TypedDict, TypeVar, Unpack

from django import forms
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.utils.functional import Promise
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from batchjobs.kit.functions import is_deferred
from batchjobs.kit.language import Words, project_language
from batchjobs.models import COMMAND, PROGRAM_TASK
from batchjobs.tasks import annotations
from batchjobs.tasks import params as parameters
from batchjobs.tasks.rates import Rate

# By default, work that raises Retry is tried this many times.
MAX_TRIES = 10
TaskFunction = Callable[..., Any]
Permission = str | Callable[..., str | None] | None
# A preview describes what a task would work on. Its arguments are the stored parameters, whether to do a dry run and
# report what that finds, and the actor whose companies limit the work.
Preview = Callable[[Mapping[str, Any], bool, Any], list[str]]
T = TypeVar("T", bound="RegisteredTask")
tasks: dict[str, "RegisteredTask"] = {}


class Options(TypedDict, total=False):
    """The keywords of `@batch_task`."""

    name: str
    caption: Words
    form: type[forms.BaseForm] | None
    atomic: bool
    quick: bool
    retries: int
    timeout: timedelta | float | None
    listed: bool
    permission: Permission
    rate: str | None
    max_tries: int
    former_names: Sequence[str]
    # The rest are not public. `RegisteredTask` says what they mean.
    only_in_code: bool
    replans: bool
    offered_to: Callable[[Any], bool] | None
    preview: Preview | None
    titled: Callable[[Mapping[str, Any]], Words] | None


@dataclass(frozen=True, kw_only=True)
class RegisteredTask:
    function: TaskFunction
    name: str
    caption: Words
    form: type[forms.BaseForm] | None = None
    atomic: bool = True
    quick: bool = False
    retries: int = 0
    timeout: timedelta | None = None
    listed: bool = True
    permission: Permission = None
    rate: Rate | None = None
    max_tries: int = MAX_TRIES
    former_names: Sequence[str] = ()
    # This checks the parameters of a task that was given no form. It is also its `form`, if staff can fill it in.
    derived_form: type[annotations.DerivedForm] | None = None
    # The admin can neither add the task to a job, copy it, nor change its parameters.
    only_in_code: bool = False
    # When its run is resumed, the task runs again and replaces the unfinished run-time tasks that it had added.
    replans: bool = False
    # If its permission depends on its parameters, this says whether a user could have it for any of them.
    offered_to: Callable[[Any], bool] | None = None
    preview: Preview | None = None
    # This makes a caption from the stored parameters.
    titled: Callable[[Mapping[str, Any]], Words] | None = None
    do_not_call_in_templates = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def summary(self) -> str:
        return _((inspect.getdoc(self.function) or "").partition("\n")[0])

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def store(self, params: Mapping[str, Any] | None) -> dict[str, Any]:
        """Check the parameters against the task's form and signature, and return them as JSON values to store."""
        if not isinstance(params, Mapping | None):
            raise ValidationError(_("Parameters are a dict of names and values."))
        stored = parameters.to_json(self._form_for(params or {}), params or {})
        self.accepted(stored)
        return stored

    def accepted(self, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the function's arguments, or raise ValidationError if it cannot be called with them."""
        arguments = self.arguments(stored)
        if set(arguments) != self._plain_names:
            try:
                self.signature.bind(None, **arguments)
            except TypeError as error:
                unknown = ", ".join(name for name in arguments if name not in self.signature.parameters)
                refusal = _("Wrong parameters ({unknown}): {error}.") if unknown else _("Wrong parameters: {error}.")
                raise ValidationError(refusal.format(unknown=unknown, error=error)) from None
        return arguments

    @cached_property
    def _plain_names(self) -> set[str] | None:
        """A call with exactly these keywords is right, and needs no slower check."""
        ours = list(self.signature.parameters.values())
        return (
            {one.name for one in ours[1:]}
            if ours and all(one.kind == one.POSITIONAL_OR_KEYWORD for one in ours)
            else None
        )

    def _form_for(self, params: Mapping[str, Any]) -> type[forms.BaseForm] | None:
        if self.derived_form:
            return None if self.derived_form.leaves_alone(params) else self.derived_form
        return self.form

    def caption_for(self, stored: Mapping[str, Any]) -> str:
        """Return the caption to store, which is in the project's language."""
        if not self.titled:
            return as_stored(self.caption)
        with project_language():
            return str(self.titled(stored))

    def arguments(self, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        if not (form := self._form_for(stored)):
            return stored
        cleaned = parameters.clean(form, stored)
        if not (derived := self.derived_form):
            return cleaned
        # The function has its own defaults for what was left out.
        return {name: value if derived.is_plain(name, value) else cleaned[name] for name, value in stored.items()}

    def permission_for(self, stored: Mapping[str, Any]) -> str | None:
        """Return the permission that the task asks for with these parameters.

        If `permission` is a function, it is called with the parameters that it names, or with all of them if it takes
        `**kwargs`. If it names an argument that is no parameter, it is given all the parameters in one dict.
        """
        if not callable(self.permission):
            return self.permission
        try:
            arguments = self.arguments(stored)
        # The parameters no longer pass the form, but someone must still be allowed to correct them.
        except ValidationError:
            arguments = stored
        wanted = inspect.signature(self.permission).parameters
        if any(one.kind == one.VAR_KEYWORD for one in wanted.values()):
            return self.permission(**arguments)
        if wanted.keys() <= arguments.keys():
            return self.permission(**{name: arguments[name] for name in wanted})
        return self.permission(arguments)


def lookup(task: RegisteredTask | str) -> RegisteredTask:
    name = task.name if isinstance(task, RegisteredTask) else task
    if not isinstance(name, str) or name not in tasks:
        raise ValidationError(
            _(
                "“{task}” is not a registered task. "
                "Decorate it with @batch_task in an installed app's batch_tasks module."
            ).format(task=getattr(name, "__name__", name))
        )
    return tasks[name]


def caption_or(caption: Words, name: str) -> Words:
    """Return the caption if one is given. A lazy one is not looked into, since apps may still be loading."""
    return caption if isinstance(caption, Promise) or caption else str(capfirst(name))


def as_stored(caption: Words) -> str:
    if not isinstance(caption, Promise):
        return str(caption)
    with project_language():
        return str(caption)


def as_timedelta(span: timedelta | float | None) -> timedelta | None:
    return timedelta(seconds=span) if isinstance(span, int | float) else span


def register(task_class: type[T], function: TaskFunction, **options: Unpack[Options]) -> T:
    if is_deferred(function) and not inspect.iscoroutinefunction(function):
        raise ImproperlyConfigured(f"{function.__name__} would end without running, since it is a generator.")
    if isinstance(former_names := options.get("former_names", ()), str):
        raise ImproperlyConfigured(f"The former names of {function.__name__} are a list.")
    if options.get("quick") and not options.get("atomic", True):
        raise ImproperlyConfigured(f"{function.__name__} is quick, and so shares a transaction. It must be atomic.")
    app = apps.get_containing_app_config(function.__module__)
    name = options.get("name") or f"{app.label if app else function.__module__}.{function.__name__}"
    for taken in (name, *former_names):
        if (other := tasks.get(taken)) and origin_of(other.function) != origin_of(function):
            raise ImproperlyConfigured(f"{origin_of(other.function)} and {origin_of(function)} are both named {taken}.")
    derived = None if options.get("form") else annotations.form_for(function)
    fields: dict[str, Any] = {
        **options,
        "name": name,
        "caption": caption_or(options.get("caption", ""), function.__name__.replace("_", " ")),
        "timeout": as_timedelta(options.get("timeout")),
        "rate": Rate(f"task {name}", rate) if (rate := options.get("rate")) else None,
    }
    if derived and derived.can_be_a_dialog() and options.get("listed", True):
        fields["form"] = derived
    tasks[name] = task = task_class(function=function, derived_form=derived, **fields)
    tasks.update(dict.fromkeys(former_names, replace(task, listed=False)))
    return task


def is_only_for_code(name: str) -> bool:
    return name in tasks and tasks[name].only_in_code


def without_secrets(name: str, params: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the parameters as pages and the audit trail may show them. An environment often holds a password."""
    has_environment = name in (COMMAND, PROGRAM_TASK) and "env" in params
    return {**params, "env": sorted(params["env"])} if has_environment else params


def origin_of(function: TaskFunction) -> str:
    return f"{function.__module__}.{function.__qualname__}"
