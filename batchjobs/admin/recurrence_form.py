"""The form of a recurrence."""

from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone

from batchjobs.kit.admin import ModelForm
from batchjobs.kit.clock import WEEKDAY_NAMES, zone_named
from batchjobs.models import JobDeadline, JobRecurrence
from batchjobs.models.calendar import project_time_zone
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.recurrence.pattern import UNITS
from batchjobs.scheduling.stored import PLAIN_FIELDS, calendar_from, rule_from

_ORDER = "repeat every cron first catch_up time_zone weekdays nth working_day calendar on_holiday count last"
_ANY_RULE = (*UNITS, "cron")
# The kinds of rule that each field applies to. The page hides it for the others, and the form ignores it.
_APPLIES = {
    **dict.fromkeys(("start", "time_zone", "calendar", "on_holiday", "count", "until", "missed"), _ANY_RULE),
    **dict.fromkeys(("every", "weekdays"), UNITS),
    **dict.fromkeys(("nth", "working_day"), ("month", "year")),
    "cron": ("cron",),
}


def weekdays_field(label: str, *, required: bool) -> forms.Field:
    choices = list(enumerate(WEEKDAY_NAMES))
    return forms.TypedMultipleChoiceField(
        label=label, choices=choices, coerce=int, required=required, widget=forms.CheckboxSelectMultiple
    )


@cache
def _zones() -> list[tuple[str, str]]:
    return [(name, name) for name in sorted(available_timezones())]


class WallClockField(forms.DateTimeField):
    """A time on the rule's own clock, whatever the project's zone is."""

    widget = forms.DateTimeInput({"type": "datetime-local", "step": "1"}, "%Y-%m-%dT%H:%M:%S")

    def to_python(self, value: Any) -> datetime | None:
        with timezone.override("UTC"):
            moment = super().to_python(value)
        return moment and moment.replace(tzinfo=None)


class RecurrenceForm(ModelForm):
    prefix = "recurrence"
    legend = "Recurrence"

    repeat = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Does not repeat"),
            *((unit, f"By the {unit}") for unit in UNITS),
            ("cron", "By a cron expression"),
        ],
    )
    first = WallClockField(label="Starting", required=False, help_text="In the time zone below. Empty for now.")
    catch_up = forms.BooleanField(required=False, help_text="If the start has passed, run at once for what was missed.")
    last = WallClockField(label="End on", required=False)
    weekdays = weekdays_field("On weekdays", required=False)
    time_zone = forms.ChoiceField(choices=_zones, initial=project_time_zone)

    class Meta:
        model = JobRecurrence
        fields = [
            "every",
            "cron",
            "time_zone",
            "weekdays",
            "nth",
            "working_day",
            "calendar",
            "on_holiday",
            "count",
            "missed",
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.order_fields(_ORDER.split())
        self.rule: Recurrence | None = None
        if (stored := self.instance).pk:
            zone = zone_named(stored.time_zone)
            walls = {
                name: moment and moment.astimezone(zone).replace(tzinfo=None)
                for name, moment in (("first", rule_from(stored).start), ("last", stored.until))
            }
            self.initial = {**self.initial, **walls, "repeat": stored.unit or "cron"}
        for name, field in self.fields.items():
            if name != "repeat":
                field.widget.attrs["data-applies"] = " ".join(_APPLIES.get(name, _ANY_RULE))

    @property
    def catches_up(self) -> bool:
        return bool(self.cleaned_data.get("catch_up"))

    def clean_repeat(self) -> str:
        """It is cleaned first. The fields that do not apply to it are then ignored."""
        repeat: str = self.cleaned_data["repeat"]
        for name, field in self.fields.items():
            if name != "repeat" and repeat not in _APPLIES.get(name, _ANY_RULE):
                field.disabled = True
        return repeat

    def clean(self) -> None:
        data, repeat = self.cleaned_data, self.cleaned_data.get("repeat")
        for field in self.fields.values():
            field.disabled = False  # they were only to be ignored
        if not repeat or self.errors:
            return
        given = {name: data[name] for name in (*PLAIN_FIELDS, "weekdays") if name in data and repeat in _APPLIES[name]}
        zone = zone_named(data["time_zone"])
        moments: dict[str, Any] = {
            name: data[source].replace(tzinfo=zone)
            for name, source in (("start", "first"), ("until", "last"))
            if data[source]
        }
        rule = Recurrence(
            unit="" if repeat == "cron" else repeat,
            calendar=data["calendar"] and calendar_from(data["calendar"]),
            **given,
            **moments,
        )
        rule.validate()
        if self.changed_data and next(rule.after(timezone.now()), None) is None:
            raise ValidationError(f"This recurrence has already ended: {rule.describe()}")
        self.rule = rule


class DeadlineForm(RecurrenceForm):
    legend = "A run must have Ended by"

    class Meta(RecurrenceForm.Meta):
        model = JobDeadline  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("catch_up", "count", "missed"):
            del self.fields[name]
        repeat: Any = self.fields["repeat"]
        repeat.choices = [("", "No deadline"), *repeat.choices[1:]]
        self.fields["first"].help_text = "The first deadline, in the time zone below. Later ones keep its time of day."
