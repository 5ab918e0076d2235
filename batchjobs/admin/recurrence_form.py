"""The form of a recurrence."""

from datetime import datetime, time
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.dates import WEEKDAYS
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext, pgettext_lazy

from batchjobs.kit import shown_zone
from batchjobs.kit.admin import ModelForm
from batchjobs.kit.clock import zone_named
from batchjobs.kit.language import Words
from batchjobs.models import JobDeadline, JobRecurrence
from batchjobs.models.calendar import monday_to_friday, project_time_zone
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.recurrence.pattern import UNITS
from batchjobs.scheduling.stored import PLAIN_FIELDS, calendar_from, rule_from

WEEKDAY = "weekday"  # short for days, Monday to Friday
_FIELD_ORDER = (
    "repeat every cron weekdays at time_zone first nth working_day calendar on_holiday count last missed catch_up"
)
_ANY_RULE = (WEEKDAY, *UNITS, "cron")
# The kinds of rule that each field applies to. The page hides it for the others, and the form ignores it.
_APPLIES = {
    **dict.fromkeys(("time_zone", "calendar", "on_holiday", "count", "missed"), _ANY_RULE),
    **dict.fromkeys(("every", "weekdays"), UNITS),
    **dict.fromkeys(("nth", "working_day"), ("month", "year")),
    "at": (WEEKDAY, *UNITS),
    "cron": ("cron",),
}
_BY_UNIT = {
    "minute": pgettext_lazy("how a job repeats", "By the minute"),
    "hour": pgettext_lazy("how a job repeats", "By the hour"),
    "day": pgettext_lazy("how a job repeats", "By the day"),
    "week": pgettext_lazy("how a job repeats", "By the week"),
    "month": pgettext_lazy("how a job repeats", "By the month"),
    "year": pgettext_lazy("how a job repeats", "By the year"),
}


def weekdays_field(label: Words, *, required: bool) -> forms.Field:
    choices = list(WEEKDAYS.items())
    return forms.TypedMultipleChoiceField(
        label=label, choices=choices, coerce=int, required=required, widget=forms.CheckboxSelectMultiple
    )


@cache
def _zones() -> list[tuple[str, str]]:
    return [(name, name) for name in sorted(available_timezones())]


def users_zone() -> str:
    return name if (name := str(shown_zone.current())) in dict(_zones()) else project_time_zone()


def _usual_on_holiday(repeat: str, data: dict[str, Any]) -> str:
    """Whoever chooses a calendar wants no run on its days off. A rare run is moved, so that it is not lost."""
    if not data["calendar"] or (repeat in ("month", "year") and data["working_day"]):
        return "run"
    return "next" if repeat in ("week", "month", "year") else "skip"


class RecurrenceForm(ModelForm):
    prefix = "recurrence"
    legend = gettext_lazy("Recurrence")
    folded_fields = ("nth", "working_day", "calendar", "on_holiday", "count", "last", "missed", "catch_up")

    repeat = forms.ChoiceField(
        # Translators: This labels the choice of how often a job runs.
        label=gettext_lazy("Repeat"),
        required=False,
        choices=[
            ("", gettext_lazy("Does not repeat")),
            (WEEKDAY, gettext_lazy("Every weekday, Monday to Friday")),
            *((unit, _BY_UNIT[unit]) for unit in UNITS),
            ("cron", gettext_lazy("By a cron expression")),
        ],
    )
    at = forms.TimeField(
        label=pgettext_lazy("time of day", "At"),
        required=False,
        widget=forms.TimeInput({"type": "time"}, "%H:%M"),
        help_text=gettext_lazy("Empty for the present time, or on a later day for midnight."),
    )
    first = forms.DateField(
        label=gettext_lazy("First day"),
        required=False,
        help_text=gettext_lazy("Empty for today. Weeks and months count from it."),
    )
    last = forms.DateField(label=gettext_lazy("Last day"), required=False)
    catch_up = forms.BooleanField(
        # Translators: This labels a tick box for making up missed runs.
        label=gettext_lazy("Catch up"),
        required=False,
        help_text=gettext_lazy("If the start has passed, run at once for what was missed."),
    )
    # Translators: This labels tick boxes for the seven days of the week.
    weekdays = weekdays_field(gettext_lazy("On weekdays"), required=False)
    time_zone = forms.ChoiceField(label=gettext_lazy("Time zone"), choices=_zones)
    on_holiday = forms.ChoiceField(
        label=gettext_lazy("On a day off"),
        required=False,
        choices=[
            # Translators: A run that falls on a day off is skipped, or moved to the next working day.
            ("", gettext_lazy("Skip it, or move a weekly or rarer run on")),
            *JobRecurrence._meta.get_field("on_holiday").choices,
        ],  # type: ignore[misc]
    )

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
            "count",
            "missed",
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.order_fields(_FIELD_ORDER.split())
        self.rule: Recurrence | None = None
        self.initial = {**self.initial, **self._as_stored()} if self.instance.pk else {"time_zone": users_zone()}
        for name, field in self.fields.items():
            if name != "repeat":
                field.widget.attrs["data-applies"] = " ".join(_APPLIES.get(name, _ANY_RULE))

    def _as_stored(self) -> dict[str, Any]:
        stored, zone = self.instance, zone_named(self.instance.time_zone)
        is_weekday = (stored.unit, stored.every, stored.weekdays) == ("day", 1, monday_to_friday())
        start = rule_from(stored).start.astimezone(zone)
        return {
            "repeat": WEEKDAY if is_weekday else stored.unit or "cron",
            "first": start.date(),
            "on_holiday": stored.on_holiday if stored.calendar_id else "",
            "at": time(start.hour, start.minute),
            "last": stored.until and stored.until.astimezone(zone).date(),
        }

    def _moments(self, zone: ZoneInfo) -> dict[str, Any]:
        """The rule's start and end. What the user has left alone keeps its seconds."""
        data, changed, stored = self.cleaned_data, set(self.changed_data), self.instance
        moments: dict[str, Any] = {}
        at = None if data["repeat"] == "cron" else data["at"]
        if stored.pk and not changed & {"first", "at", "time_zone"}:
            moments["start"] = rule_from(stored).start
        elif data["first"] or at:
            day = data["first"] or timezone.localdate(timezone=zone)
            moments["start"] = datetime.combine(day, at or time.min, zone)
        if stored.pk and not changed & {"last", "time_zone"}:
            moments["until"] = stored.until
        elif data["last"]:
            moments["until"] = datetime.combine(data["last"], time(23, 59, 59), zone)
        return moments

    @property
    def catches_up(self) -> bool:
        return bool(self.cleaned_data.get("catch_up"))

    def clean_repeat(self) -> str:
        """Disable the fields that do not apply to the chosen kind of rule. This field is cleaned before them."""
        repeat: str = self.cleaned_data["repeat"]
        for name, field in self.fields.items():
            if name != "repeat" and repeat not in _APPLIES.get(name, _ANY_RULE):
                field.disabled = True
        return repeat

    def clean(self) -> None:
        super().clean()
        data, repeat = self.cleaned_data, self.cleaned_data.get("repeat")
        for field in self.fields.values():
            # `clean_repeat` disabled fields only so that cleaning would ignore them. The page must show them enabled.
            field.disabled = False
        if not repeat or self.errors:
            return
        given = {name: data[name] for name in (*PLAIN_FIELDS, "weekdays") if name in data and repeat in _APPLIES[name]}
        given["on_holiday"] = data["on_holiday"] or _usual_on_holiday(repeat, data)
        if repeat == WEEKDAY:
            given["weekdays"] = monday_to_friday()
        rule = Recurrence(
            unit={"cron": "", WEEKDAY: "day"}.get(repeat, repeat),
            calendar=data["calendar"] and calendar_from(data["calendar"]),
            **given,
            **self._moments(zone_named(data["time_zone"])),
        )
        rule.validate()
        if self.changed_data and next(rule.after(timezone.now()), None) is None:
            raise ValidationError(_("This recurrence has already ended: {rule}").format(rule=rule.describe()))
        self.rule = rule


class DeadlineForm(RecurrenceForm):
    # Translators: This heads the form of a deadline. Ended is the status of a run that has succeeded.
    legend = gettext_lazy("A run must have Ended by")

    class Meta(RecurrenceForm.Meta):
        model = JobDeadline  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("catch_up", "count", "missed"):
            del self.fields[name]
        repeat: Any = self.fields["repeat"]
        repeat.choices = [("", _("No deadline")), *repeat.choices[1:]]
        # Translators: This labels the time by which a run must have ended.
        self.fields["at"].label, self.fields["at"].help_text = pgettext("time of day", "By"), ""
