"""Registered tasks: the only code that a job can run."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, overload

from django import forms
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.utils.text import capfirst

from batchjobs.kit.functions import is_deferred
from batchjobs.models import BatchJob
from batchjobs.tasks import params as parameters
from batchjobs.tasks.rates import Rate

MAX_TRIES = 10  # by default, of what raises Retry
TaskFunction = Callable[..., Any]
Permission = str | Callable[..., str | None] | None
# Says what a task would work on with these stored parameters, or with True, what a dry run of it finds.
# The third argument is the actor whose companies limit it.
Preview = Callable[[Mapping[str, Any], bool, Any], list[str]]
tasks: dict[str, "RegisteredTask"] = {}


@dataclass(frozen=True)
class RegisteredTask:
    function: TaskFunction
    name: str
    caption: str
    form: type[forms.BaseForm] | None
    atomic: bool
    quick: bool
    retries: int
    timeout: timedelta | None
    listed: bool
    permission: Permission
    rate: Rate | None
    max_tries: int
    replans: bool  # not public: on resume it runs again, in place of the unfinished run-time tasks that it added
    offered_to: Callable[[Any], bool] | None  # not public: whether a user could have a permission that varies
    preview: Preview | None  # not public
    titled: Callable[[Mapping[str, Any]], str] | None  # not public: a caption from the stored parameters
    do_not_call_in_templates = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def enqueue(
        self, params: Mapping[str, Any] | None = None, *, unique_key: str | None = None, **settings: Any
    ) -> BatchJob:
        """A job of this task alone, in the caller's transaction. `settings` are the arguments of BatchHeader."""
        from batchjobs.jobs.enqueuing.enqueue import enqueue

        return enqueue(self, params, unique_key, settings)

    def enqueue_many(
        self,
        params: Iterable[Mapping[str, Any] | None],
        *,
        unique_keys: Iterable[str | None] | None = None,
        **settings: Any,
    ) -> list[int]:
        """A job for each set of parameters, or none if any is wrong. Returns their ids, in order."""
        from batchjobs.jobs.enqueuing.enqueue import enqueue_many

        return enqueue_many(self, params, unique_keys, settings)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def store(self, params: Mapping[str, Any] | None) -> dict[str, Any]:
        """The parameters as JSON, once they have passed the contract."""
        if not isinstance(params, Mapping | None):
            raise ValidationError("Parameters are a dict of names and values.")
        stored = parameters.to_json(self.form, params or {})
        arguments = self.arguments(stored)
        try:
            self.signature.bind(None, **arguments)
        except TypeError as error:
            unknown = ", ".join(name for name in arguments if name not in self.signature.parameters)
            raise ValidationError(f"Wrong parameters{f' ({unknown})' if unknown else ''}: {error}.") from None
        return stored

    def caption_for(self, stored: Mapping[str, Any]) -> str:
        return self.titled(stored) if self.titled else self.caption

    def arguments(self, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        return parameters.clean(self.form, stored) if self.form else stored

    def permission_for(self, stored: Mapping[str, Any]) -> str | None:
        """A function gets the parameters that it names, or, if it names none of them, all in one dict."""
        if not callable(self.permission):
            return self.permission
        try:
            arguments = self.arguments(stored)
        except ValidationError:  # they no longer pass, and someone must still be able to mend them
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
            f"“{getattr(name, '__name__', name)}” is not a registered task. "
            "Decorate it with @batch_task in an installed app's batch_tasks module."
        )
    return tasks[name]


def as_timedelta(span: timedelta | float | None) -> timedelta | None:
    return timedelta(seconds=span) if isinstance(span, int | float) else span


@overload
def batch_task(function: TaskFunction, /) -> RegisteredTask: ...
@overload
def batch_task(
    *,
    name: str = ...,
    caption: str = ...,
    form: type[forms.BaseForm] | None = ...,
    atomic: bool = ...,
    quick: bool = ...,
    retries: int = ...,
    timeout: timedelta | float | None = ...,
    listed: bool = ...,
    permission: Permission = ...,
    rate: str | None = ...,
    max_tries: int = ...,
    preview: Preview | None = ...,
    titled: Callable[[Mapping[str, Any]], str] | None = ...,
    replans: bool = ...,
    offered_to: Callable[[Any], bool] | None = ...,
) -> Callable[[TaskFunction], RegisteredTask]: ...
def batch_task(
    function: TaskFunction | None = None,
    /,
    *,
    name: str = "",
    caption: str = "",
    form: type[forms.BaseForm] | None = None,
    atomic: bool = True,
    quick: bool = False,
    retries: int = 0,
    timeout: timedelta | float | None = None,
    listed: bool = True,
    permission: Permission = None,
    rate: str | None = None,
    max_tries: int = MAX_TRIES,
    preview: Preview | None = None,
    titled: Callable[[Mapping[str, Any]], str] | None = None,
    replans: bool = False,
    offered_to: Callable[[Any], bool] | None = None,
) -> RegisteredTask | Callable[[TaskFunction], RegisteredTask]:
    """Register a function `(ctx, **params)` as a task."""

    def register(function: TaskFunction) -> RegisteredTask:
        if is_deferred(function):
            raise ImproperlyConfigured(f"{function.__name__} would end without running: a task is a plain function.")
        if quick and not atomic:
            raise ImproperlyConfigured(f"{function.__name__} is quick, and so shares a transaction. It must be atomic.")
        app = apps.get_containing_app_config(function.__module__)
        full_name = name or f"{app.label if app else function.__module__}.{function.__name__}"
        if (other := tasks.get(full_name)) and origin_of(other.function) != origin_of(function):
            raise ImproperlyConfigured(
                f"{origin_of(other.function)} and {origin_of(function)} are both named {full_name}."
            )
        title = caption or str(capfirst(function.__name__.replace("_", " ")))
        tasks[full_name] = RegisteredTask(
            function,
            full_name,
            title,
            form,
            atomic,
            quick,
            retries,
            as_timedelta(timeout),
            listed,
            permission,
            Rate(f"task {full_name}", rate) if rate else None,
            max_tries,
            replans,
            offered_to,
            preview,
            titled,
        )
        return tasks[full_name]

    return register(function) if function else register


def origin_of(function: TaskFunction) -> str:
    return f"{function.__module__}.{function.__qualname__}"
