"""The form that a task gets from its function's annotations, if it is given none."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.translation import gettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import within_reach
from batchjobs.tasks.params import AsGiven, PersonalForm

# With more records than this to choose from, the dialog asks for an id.
MOST_CHOICES = 500
_JSON_TYPES = (bool, int, float, str)


class _YesOrNo(forms.BooleanField):
    def to_python(self, value: Any) -> bool:
        # Django's own field takes "no" for true.
        if not isinstance(value, bool | None):
            raise ValidationError(gettext("Give True or False."))
        return bool(value)


_FIELDS: dict[Any, Callable[..., forms.Field]] = {
    int: forms.IntegerField,
    float: forms.FloatField,
    Decimal: forms.DecimalField,
    date: forms.DateField,
    datetime: forms.DateTimeField,
    time: forms.TimeField,
    timedelta: forms.DurationField,
    UUID: forms.UUIDField,
}


class DerivedForm(PersonalForm):
    # For each parameter, the types of the stored values that the form would leave as they are. None stands for all.
    unchanged: Mapping[str, tuple[type, ...] | None]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # In a dialog an empty text means that nothing was given, but from a program it is a value.
        for name, field in self.fields.items():
            field.required &= bool(self.prefix) or self.data.get(name) not in ("", []) or not _may_be_empty(field)

    @classmethod
    def is_plain(cls, name: str, value: Any) -> bool:
        return (types := cls.unchanged.get(name)) is None or type(value) in types

    @classmethod
    def leaves_alone(cls, params: Mapping[str, Any]) -> bool:
        """Whether the form can be skipped. Building one takes longer than a quick task does."""
        return all(cls.is_plain(name, value) for name, value in params.items())

    @classmethod
    def can_be_a_dialog(cls) -> bool:
        return None not in cls.unchanged.values()

    def offer_to(self, user: Any) -> None:
        for field in self.fields.values():
            if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
                field.queryset = within_reach(field.queryset, Actor.of(user))
                if field.queryset[MOST_CHOICES:].exists() and not isinstance(field, forms.ModelMultipleChoiceField):
                    field.widget, field.help_text = forms.TextInput(), gettext("Its id.")


def form_for(function: Callable[..., Any]) -> type[DerivedForm] | None:
    """Return None if the function takes any keywords, or has no annotation that a form can check."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    if any(one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL) for one in parameters):
        return None
    fields: dict[str, forms.Field] = {}
    unchanged: dict[str, tuple[type, ...] | None] = {}
    for parameter in parameters:
        wanted, may_be_none = _type_of(parameter, function)
        initial = None if parameter.default is parameter.empty else parameter.default
        field = _field_for(wanted, may_be_none, initial)
        fields[parameter.name] = field or AsGiven(required=False)
        plain = (*([wanted] if wanted in _JSON_TYPES else []), *([NoneType] if may_be_none else []))
        unchanged[parameter.name] = plain if field else None
    if all(types is None for types in unchanged.values()):
        return None
    form_class: Any = type("Parameters", (DerivedForm,), dict(fields))
    form_class.unchanged = unchanged
    return form_class  # type: ignore[no-any-return]


def _type_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> tuple[Any, bool]:
    """Return the parameter's type, and whether it may also be None."""
    wanted: Any = None
    # Each is resolved alone, because another may name something that is imported only for a type checker.
    with suppress(NameError, AttributeError, SyntaxError, TypeError):
        holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
        wanted = get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["it"]
    choices = set(get_args(wanted)) if get_origin(wanted) in (Union, UnionType) else {wanted}
    others = choices - {NoneType}
    return others.pop() if len(others) == 1 else None, NoneType in choices or parameter.default is None


def _field_for(wanted: Any, may_be_none: bool, initial: Any) -> forms.Field | None:
    options: dict[str, Any] = {"required": not may_be_none, "initial": initial}
    if wanted is bool:
        return _YesOrNo(required=False, initial=initial)
    if wanted is str:
        options["required"] &= initial is None
        return forms.CharField(strip=False, empty_value=None if may_be_none else "", **options)
    if get_origin(wanted) is Literal:
        return _choice({str(value): (value, str(value)) for value in get_args(wanted)}, options)
    if get_origin(wanted) is list and _is_subclass(item := get_args(wanted)[0], Model):
        return _Records(item._default_manager.all(), **options)
    if _is_subclass(wanted, Enum):
        labelled = {str(one.value): (one, getattr(one, "label", one.name)) for one in wanted}
        return _choice(labelled, options | {"initial": getattr(initial, "value", None)})
    if _is_subclass(wanted, Model):
        return forms.ModelChoiceField(wanted._default_manager.all(), **options)
    return _FIELDS[wanted](**options) if wanted in _FIELDS else None


class _Records(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def clean(self, value: Any) -> Any:
        by_key = {str(record.pk): record for record in super().clean(value)}
        return [by_key[str(key)] for key in value or ()]


def _may_be_empty(field: forms.Field) -> bool:
    return type(field) in (forms.CharField, _Records)


def _choice(by_text: dict[str, tuple[Any, str]], options: dict[str, Any]) -> forms.Field:
    choices = [*([] if options["required"] else [("", "")]), *((text, label) for text, (_, label) in by_text.items())]
    return forms.TypedChoiceField(choices=choices, coerce=partial(_chosen, by_text), empty_value=None, **options)


def _chosen(by_text: dict[str, tuple[Any, str]], text: str) -> Any:
    return by_text[text][0]


def _is_subclass(candidate: Any, base: type) -> bool:
    return isinstance(candidate, type) and get_origin(candidate) is None and issubclass(candidate, base)
