"""Jobs that are defined in code, and the parameters of their runs."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django import forms
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit import db
from batchjobs.kit.functions import is_deferred
from batchjobs.kit.language import Words
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import number
from batchjobs.models import validate_name
from batchjobs.tasks import params as parameters
from batchjobs.tasks.registry import caption_or, origin_of

MOST_PARAMS_BYTES = 100_000
# A job function is given a BatchHeader, and fills it in.
JobFunction = Callable[[Any], object]
named_jobs: dict[str, "NamedJob"] = {}


@dataclass(frozen=True)
class NamedJob:
    function: JobFunction
    name: str
    caption: Words
    form: type[forms.BaseForm] | None

    def __str__(self) -> str:
        return self.name

    def __call__(self, header: Any) -> object:
        return self.function(header)


def batch_job(
    name: str, *, caption: Words = "", form: type[forms.BaseForm] | None = None
) -> Callable[[JobFunction], NamedJob]:
    """Register a function `(header)` that defines a job. `batch_sync` saves it."""
    try:
        validate_name(name)
    except ValidationError as refusal:
        raise ImproperlyConfigured(f'Use it as in @batch_job("month-end"). {message_of(refusal)}') from None

    def register(function: JobFunction) -> NamedJob:
        if is_deferred(function):
            raise ImproperlyConfigured(f"{function.__name__} must be a plain function.")
        if (other := named_jobs.get(name)) and origin_of(other.function) != origin_of(function):
            raise ImproperlyConfigured(f"{origin_of(other.function)} and {origin_of(function)} are both named {name}.")
        named_jobs[name] = NamedJob(function, name, caption_or(caption, name.replace("-", " ")), form)
        return named_jobs[name]

    return register


def form_of(job_name: str) -> type[forms.BaseForm] | None:
    return named_jobs[job_name].form if job_name in named_jobs else None


def names_of_params(job_name: str) -> Collection[str]:
    return getattr(form_of(job_name), "base_fields", ())


def as_far_as_clean(job_name: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON form of the cleaned value of each parameter that is valid, even if others are missing."""
    form_class = form_of(job_name)
    assert form_class
    return parameters.to_json(form_class, parameters.bound(form_class, stored).cleaned_data)


def store_params(job_name: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
    """Check a run's parameters against the job's form, and return them as JSON values to store."""
    if not (params is None or (isinstance(params, Mapping) and all(isinstance(name, str) for name in params))):
        raise ValidationError(_("Parameters are a dict of names and values."))
    form = form_of(job_name)
    stored = parameters.to_json(form, parameters.from_typed(form, params or {}))
    if len(db.to_json(stored)) > MOST_PARAMS_BYTES:
        refusal = ngettext(
            "A run's parameters may have {count} byte of JSON.",
            "A run's parameters may have {count} bytes of JSON.",
            MOST_PARAMS_BYTES,
        )
        raise ValidationError(refusal.format(count=number(MOST_PARAMS_BYTES)))
    clean_params(job_name, stored := with_defaults(job_name, stored))
    return stored


def with_defaults(job_name: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Add the form's defaults to the parameters, so that a default such as "last month" is fixed while a run waits."""
    form = form_of(job_name)
    return {**(parameters.defaults(form) if form else {}), **stored}


def clean_params(job_name: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    form = form_of(job_name)
    return parameters.clean(form, stored) if form else dict(stored)


def comparable(name: str, params: Mapping[str, Any]) -> dict[str, str]:
    """Return the values of these parameters of a job as texts that can be compared.

    The job's form has the last word on whether two values are the same, such as two days of one month.
    """
    cleaned: dict[str, Any] = {}
    if params:
        # The form is the user's code, and must not keep a run from opening or finishing. It fails again in a task.
        with suppress(Exception), transaction.atomic():
            cleaned = as_far_as_clean(name, params)
    return {key: db.to_json(cleaned.get(key, value)) for key, value in params.items()}
