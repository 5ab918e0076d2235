"""Forms that save what their user changed, and nothing else."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit import shown_zone
from batchjobs.kit.admin.typed_fields import DateText, TypedValues
from batchjobs.kit.spelling import typed
from batchjobs.kit.text import MESSAGE_LIMIT, yes_or_no

# The name of the hidden input that holds a digest of each value that a page's forms showed.
SHOWN = "_shown"


class KeepsOthersChanges(TypedValues):
    """For a form on which a colleague may have saved since it was opened. Its page needs `{% shown_values %}`.

    A field that the user left alone keeps what is stored now. A field that both people have changed gets an error
    the first time, and saving again overwrites the colleague's value.
    """

    def full_clean(self) -> None:
        changed_by_others = [field for field in self if self._as_shown(field) != _digest(field, field.initial)]
        untouched = [
            field
            for field in changed_by_others
            if _digest_of_sent(field) == self._as_shown(field) and not field.field.disabled
        ]
        for field in untouched:
            field.field.disabled = True  # Django then takes the initial value.
        super().full_clean()
        self._ignored = {field.name for field in untouched}
        for field in untouched:
            field.field.disabled = False
            # If the page is shown again, it has the colleague's value here.
            field.field.bound_data = lambda data, initial: initial  # type: ignore[method-assign]
            self._shown_digests[field.html_name] = _digest(field, field.initial)
        for field in changed_by_others:
            if field.name in getattr(self, "cleaned_data", ()) and field.name in self.changed_data:
                self.add_error(field.name, _conflict(field))
                self._shown_digests[field.html_name] = _digest(field, field.initial)  # The user has now seen it.

    @property
    def changed_data(self) -> list[str]:
        ignored = getattr(self, "_ignored", ())
        return [field.name for field in self if field.name not in ignored and is_changed(field)]

    def shown_values(self) -> dict[str, str]:
        return {field.html_name: self._as_shown(field) for field in self}

    @cached_property
    def _shown_digests(self) -> dict[str, str]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(self.data.get(SHOWN, "")))
        return {}

    def _as_shown(self, field: forms.BoundField) -> str:
        return self._shown_digests.get(field.html_name) or _digest(field, field.initial)


if TYPE_CHECKING:
    _ModelForm = forms.ModelForm[Any]
else:
    _ModelForm = forms.ModelForm


class ModelForm(KeepsOthersChanges, _ModelForm):
    def _as_shown(self, field: forms.BoundField) -> str:
        """Skip the comparison for a new record, which nobody else can have changed.

        Values that a link filled in therefore count as typed by the user.
        """
        return _digest(field, field.initial) if self.instance._state.adding else super()._as_shown(field)


def is_changed(field: forms.BoundField) -> bool:
    """Whether the user changed the field. Unlike Django, ignore a browser's rewriting of line breaks."""
    if not field.field.has_changed(field.initial, field.data):
        return False
    return _digest_of_sent(field) != _digest(field, field.initial)


def _digest_of_sent(field: forms.BoundField) -> str | None:
    if field.data in (None, ""):  # A required field could not be cleaned.
        return _digest(field, None)
    try:
        return _digest(field, field.field.clean(field.data))
    except ValidationError:
        return None


def _digest(field: forms.BoundField, value: Any) -> str:
    """Hash a value so that the result is the same before and after the value's trip through a browser."""
    if isinstance(field.field, MomentField) and isinstance(value, datetime):
        value = value.replace(second=0, microsecond=0)
    line_break = "\n" if isinstance(field.field.widget, forms.Textarea) else ""
    text = re.sub(r"\r\n|\r|\n", line_break, _spelled(value)).strip()
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _spelled(value: Any) -> str:
    if isinstance(value, Model):
        return str(value.pk)
    if isinstance(value, list | tuple | QuerySet):
        return ",".join(sorted(map(_spelled, value)))
    if isinstance(value, datetime) and timezone.is_aware(value):
        return str(value.astimezone(UTC))
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return "" if value is None or value is False else str(value)


def _conflict(field: forms.BoundField) -> str:
    value = field.initial
    if isinstance(value, bool):
        value = yes_or_no(value)
    choices = {str(key): label for key, label in getattr(field.field, "choices", ())}
    now = ", ".join(
        str(choices.get(_spelled(one), one))
        for one in (value if isinstance(value, list) else [value])
        if one is not None
    )
    message = _("Someone else has changed this to “{value}” since you opened the page. Save again to overwrite that.")
    return message.format(value=now)


class CommentForm(forms.Form):
    comment = forms.CharField(
        label=gettext_lazy("Comment"), required=False, max_length=MESSAGE_LIMIT, widget=forms.Textarea
    )


class MomentField(forms.DateTimeField):
    """A time on the user's own clock."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, widget=DateText(has_time=True))
        # Translators: This names the time zone in which a time is typed, such as Europe/Berlin.
        in_zone = format_lazy(gettext_lazy("In {zone}."), zone=shown_zone.current())
        self.help_text = format_lazy("{} {}", in_zone, self.help_text) if self.help_text else in_zone

    def prepare_value(self, value: Any) -> Any:
        with timezone.override(shown_zone.current()):
            shown = super().prepare_value(value)
        return shown.replace(second=0, microsecond=0) if isinstance(shown, datetime) else shown

    def to_python(self, value: Any) -> datetime | None:
        with timezone.override(shown_zone.current()):
            return super().to_python(typed.read_moment(value) if isinstance(value, str) and value else value)


class SpanField(forms.DurationField):
    """A duration typed as hh:mm or hh:mm:ss.

    Django would read both 00:30 and a bare 30 as thirty seconds, but people just as often mean minutes.
    """

    def to_python(self, value: Any) -> timedelta | None:
        if isinstance(value, str) and (value := value.strip()):
            if re.fullmatch(r"\d+:\d\d", value):
                value += ":00"
            elif not re.fullmatch(r"(\d+ )?\d+:\d\d:\d\d(\.\d+)?", value):
                raise ValidationError(_("Give hours and minutes, such as 00:30, or add seconds, as in 00:00:45."))
        span: timedelta | None = super().to_python(value)
        if span is not None and span <= timedelta(0):
            # Translators: “It” is a duration.
            raise ValidationError(_("It must be longer than nothing."))
        return span


SPAN_FIELDS: Any = {models.DurationField: {"form_class": SpanField}}  # for `formfield_overrides`
