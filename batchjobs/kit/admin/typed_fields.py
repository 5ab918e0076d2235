"""Form fields that take numbers and dates as text, and read them on the server.

A browser's number input drops a comma as it is typed, which turns 850,50 into 85050. Its date input orders day and
month by the browser's language, and Django's own fields read 03/04/2026 by the project's.
"""

from collections.abc import Callable
from copy import copy
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from django import forms
from django.conf import settings
from django.utils.formats import get_format
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.spelling import numbers, typed


class NumberText(forms.TextInput):
    """A text input for a number. It asks for no numeric keypad, since a phone's lacks the minus or a decimal mark."""

    def __init__(self, attrs: dict[str, Any] | None = None) -> None:
        own = {name: value for name, value in (attrs or {}).items() if name not in ("min", "max", "step", "type")}
        super().__init__({"data-typed": "number", "autocomplete": "off"} | own)

    def format_value(self, value: Any) -> str | None:
        if isinstance(value, Decimal | float):
            mark = get_format("DECIMAL_SEPARATOR") if settings.USE_I18N else "."
            return numbers.unambiguous(value).replace(".", mark if mark in numbers.MARKS else ".")
        return None if value in (None, "") else str(value)


class DateText(forms.TextInput):
    """A text input for a date. `admin.js` puts a calendar beside it."""

    def __init__(self, attrs: dict[str, Any] | None = None, *, has_time: bool = False) -> None:
        self.has_time = has_time
        # Translators: This shows how to type a date. Change the letters only, and keep their order and the marks.
        example = _("YYYY-MM-DD hh:mm") if has_time else _("YYYY-MM-DD")
        calendar = "datetime-local" if has_time else "date"
        own = {name: value for name, value in (attrs or {}).items() if name not in ("class", "size", "type")}
        super().__init__({"data-typed": calendar, "placeholder": example, "autocomplete": "off"} | own)

    def format_value(self, value: Any) -> str | None:
        if isinstance(value, datetime) and self.has_time:
            return value.isoformat(" ").removesuffix(":00")
        if isinstance(value, date):
            return value.isoformat()[:10]
        return str(value) if value else None


class _ReadsNumbers(forms.Field):
    may_stand_beside: Callable[[str], bool]

    def to_python(self, value: Any) -> Any:
        if not isinstance(value, str):
            return super().to_python(value)
        if not value.strip():
            return None
        whole, _point, fraction = f"{typed.read_number(value, self.may_stand_beside):f}".partition(".")
        # Zeros that were added to make the spelling clear must not count as decimals.
        places = getattr(self, "decimal_places", None)
        if places is not None and not fraction[places:].strip("0"):
            fraction = fraction[:places]
        return super().to_python(f"{whole}.{fraction}".rstrip("."))


class _ReadsDates(forms.Field):
    def to_python(self, value: Any) -> Any:
        if not isinstance(value, str):
            return super().to_python(value)
        if not value.strip():
            return None
        return super().to_python(typed.read_moment(value))


def as_typed(field: forms.Field, may_stand_beside: Callable[[str], bool] = lambda symbol: False) -> forms.Field:
    """A copy of a number or date field that reads text. It keeps the field's own class, rules and messages.

    Any other field comes back as it is, and so does one whose author has chosen its formats or another widget.
    """
    is_plain_input = isinstance(field.widget, forms.TextInput | forms.NumberInput)
    if not is_plain_input or isinstance(field.widget, NumberText | DateText) or "input_formats" in vars(field):
        return field
    changed: Any = copy(field)
    own_class: type = type(field)
    if isinstance(field, forms.IntegerField):  # Django's decimal and float fields extend it.
        changed.__class__, changed.widget = _combined(_ReadsNumbers, own_class), NumberText(field.widget.attrs)
        changed.may_stand_beside = may_stand_beside
    elif isinstance(field, forms.DateField | forms.DateTimeField):
        widget = DateText(field.widget.attrs, has_time=isinstance(field, forms.DateTimeField))
        changed.__class__, changed.widget = _combined(_ReadsDates, own_class), widget
    else:
        return field
    changed.localize, changed.widget.is_required = False, field.required
    return changed  # type: ignore[no-any-return]


@cache
def _combined(reading: type, field_class: type) -> type:
    return type(field_class.__name__, (reading, field_class), {})


def read_as_typed(form: forms.BaseForm) -> None:
    """Apply `as_typed` to every field. Call this before the form is validated or shown."""
    form.fields.update({name: as_typed(field) for name, field in form.fields.items()})


class TypedValues(forms.BaseForm):
    """A base for forms. A field that is added after `__init__` needs `as_typed`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        read_as_typed(self)


class TypedForm(TypedValues, forms.Form):
    pass
