"""A task's parameters: stored as JSON, and cleaned by the task's form on save and on every attempt."""

import json
import math
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.utils.duration import duration_string
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.language import Words
from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.spelling import typed
from batchjobs.kit.spelling.dates import is_date
from batchjobs.kit.text import storable

_CHOICES = (forms.MultipleChoiceField, forms.ModelMultipleChoiceField)
_YES_OR_NO = dict.fromkeys(("yes", "true", "on", "1"), True) | dict.fromkeys(("no", "false", "off", "0"), False)
_NAME_IS_NOT_PLAIN = gettext_lazy("A parameter's name must be plain JSON, and {value} is not.")
_VALUE_IS_NOT_PLAIN = gettext_lazy("The parameter “{name}” must be plain JSON, and {value} is not.")


class PersonalForm(forms.Form):
    """A task's form whose choices depend on the user who sees it. This class is not public."""

    def offer_to(self, user: Any) -> None:
        raise NotImplementedError


class AsGiven(forms.Field):
    """A parameter that takes any JSON, and is not converted."""


def plain_json(value: Any, refusal: Words, name: str = "") -> Any:
    """Return the value as plain JSON, or raise ValidationError if the database would not give it back unchanged.

    `refusal` is the error's message, which may have the placeholders `value` and `name`.
    """
    if isinstance(value, list | tuple):
        return [plain_json(item, refusal, name) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {plain_json(key, refusal, name): plain_json(item, refusal, name) for key, item in value.items()}
    if (
        value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
        or (isinstance(value, str) and storable(value, len(value)) == value)
    ):
        return value
    raise ValidationError(format_lazy(refusal, name=name, value=storable(repr(value), 80)))


def to_json(form_class: type[forms.BaseForm] | None, params: Mapping[str, Any]) -> dict[str, Any]:
    fields = form_class().fields if form_class else {}
    try:
        return {
            plain_json(name, _NAME_IS_NOT_PLAIN): plain_json(
                _as_form_input(fields[name], value) if name in fields else value, _VALUE_IS_NOT_PLAIN, name
            )
            for name, value in params.items()
        }
    except RecursionError:
        raise ValidationError(_("The parameters are nested too deeply.")) from None


def defaults(form_class: type[forms.BaseForm]) -> dict[str, Any]:
    form = form_class()
    return to_json(form_class, {field.name: field.initial for field in form if field.initial is not None})


def from_typed(form_class: type[forms.BaseForm] | None, params: Mapping[str, Any]) -> dict[str, Any]:
    """Convert parameters that were typed as text, as on a command line, to what the form's fields expect.

    Without this, Django would take "no" for true.
    """
    fields, read = form_class().fields if form_class else {}, dict(params)
    for name, value in params.items():
        field = fields.get(name)
        if isinstance(value, list) and type(field) in (forms.CharField, forms.BooleanField):
            raise ValidationError(_("{name}: Give one value.").format(name=name))
        if not isinstance(value, str):
            continue
        if isinstance(field, forms.BooleanField) and value:
            if value.lower() not in _YES_OR_NO:
                # Translators: Only the English words "yes" and "no" are understood, so keep them.
                raise ValidationError(_("{name}: Give yes or no.").format(name=name))
            read[name] = _YES_OR_NO[value.lower()]
        elif isinstance(field, forms.DateField | forms.DateTimeField) and "input_formats" not in vars(field):
            read[name] = _typed_date(name, field, value)
        elif isinstance(field, _CHOICES):
            read[name] = [value]
    return read


def _typed_date(name: str, field: forms.Field, text: str) -> object:
    """Parse a typed date by the project's strict rules, and leave any other text to the form.

    Django would read 03/04/2026 by the project's language, and take 4 March from someone who meant 3 April.
    """
    if text[:4].isdecimal() or not is_date(text):  # The form reads ISO dates, and refuses what is no date.
        return text
    try:
        moment = typed.read_moment(text)
    except ValidationError as error:
        message = message_of(error)
        raise Refusal(f"{name}: {message}", faults=[{"field": name, "message": message}]) from None
    return moment.date() if isinstance(field, forms.DateField) else moment


def _as_form_input(field: forms.Field, value: Any) -> Any:
    """Return the value in the form in which the field would accept it from a browser."""
    if isinstance(field, AsGiven):
        return value
    if isinstance(value, Model):
        return _as_form_input(field, value.serializable_value(getattr(field, "to_field_name", None) or "pk"))
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple | set | QuerySet):
        return [_as_form_input(field, item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_string(value)
    return str(value) if isinstance(value, Decimal | UUID) else value


class _AsStored(forms.Widget):
    """Hands a stored value to its field unchanged.

    A real widget expects what a browser sends, such as one key for each part of a split field.
    """


def bound(form_class: type[forms.BaseForm], stored: Mapping[str, Any]) -> forms.BaseForm:
    """Return the form with the stored parameters filled in and validated."""
    data = dict(stored)
    form = form_class(data=data)
    if unknown := sorted(set(stored) - set(form.fields)):
        refusal = (
            _("Unknown parameter {unknown}. It takes: {known}.")
            if form.fields
            else _("Unknown parameter {unknown}. It takes: none.")
        )
        raise Refusal(
            refusal.format(unknown=", ".join(unknown), known=", ".join(form.fields)),
            faults=[{"field": storable(name, 100), "message": _("Unknown parameter.")} for name in unknown],
        )
    for name, field in form.fields.items():
        field.widget, field.localize = _AsStored(), False
        value = stored[name] if name in stored else _as_form_input(field, form.get_initial_for_field(field, name))
        data[name] = json.dumps(value) if isinstance(field, forms.JSONField) else value
        if isinstance(field, forms.DateField | forms.DateTimeField | forms.TimeField) and value is not None:
            # These fields crash if they are given a number.
            data[name] = str(value)
        if isinstance(field, forms.FloatField) and type(value) is int:
            # This field crashes on a whole number that is too large for a float, but refuses it as text.
            data[name] = str(Decimal(value))
    form.full_clean()
    return form


def clean(form_class: type[forms.BaseForm], stored: Mapping[str, Any]) -> dict[str, Any]:
    if not (form := bound(form_class, stored)).is_valid():
        faults = [
            {"field": "" if name == "__all__" else name, "message": str(message)}
            for name, messages in form.errors.items()
            for message in messages
        ]
        raise Refusal(" ".join(": ".join(filter(None, fault.values())) for fault in faults), faults=faults)
    return form.cleaned_data
