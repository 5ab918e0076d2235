"""The forms that define a job."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any
from zoneinfo import available_timezones

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone

from batchjobs import graph, registry
from batchjobs.models import AlertRule, BatchJob, BatchTask, Dependency, JobRecurrence
from batchjobs.models.calendar import project_time_zone
from batchjobs.models.recurrence import PLAIN_FIELDS
from batchjobs.plan import cycle_message
from batchjobs.recurrence import Recurrence
from batchjobs.recurrence.clock import WEEKDAY_NAMES, instant, zone_named
from batchjobs.recurrence.rule import UNITS
from batchjobs.states import Condition

if TYPE_CHECKING:
    ModelForm = forms.ModelForm[Any]
else:
    ModelForm = forms.ModelForm

MOST_PARENTS_OFFERED = 100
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
    last = WallClockField(label="End on", required=False)
    weekdays = weekdays_field("On weekdays", required=False)
    time_zone = forms.ChoiceField(choices=_zones, initial=project_time_zone)
    field_order = [
        "repeat",
        "every",
        "cron",
        "first",
        "time_zone",
        "weekdays",
        "nth",
        "working_day",
        "calendar",
        "on_holiday",
        "count",
        "last",
    ]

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
        self.rule: Recurrence | None = None
        if (stored := self.instance).pk:
            zone = zone_named(stored.time_zone)
            walls = {
                name: moment and moment.astimezone(zone).replace(tzinfo=None)
                for name, moment in (("first", stored.start), ("last", stored.until))
            }
            self.initial = {**self.initial, **walls, "repeat": stored.unit or "cron"}
        for name, field in self.fields.items():
            if name != "repeat":
                field.widget.attrs["data-applies"] = " ".join(_APPLIES.get(name, _ANY_RULE))
                field.disabled = self.is_bound and self["repeat"].data not in _APPLIES.get(name, _ANY_RULE)

    def clean(self) -> None:
        data, repeat = self.cleaned_data, self.cleaned_data.get("repeat")
        for field in self.fields.values():
            field.disabled = False  # they were only to be ignored
        if not repeat or self.errors:
            return
        given = {name: data[name] for name in (*PLAIN_FIELDS, "weekdays") if name in data and repeat in _APPLIES[name]}
        zone = zone_named(data["time_zone"])
        moments: dict[str, Any] = {
            name: instant(data[source], zone)
            for name, source in (("start", "first"), ("until", "last"))
            if data[source]
        }
        rule = Recurrence(
            unit="" if repeat == "cron" else repeat,
            calendar=data["calendar"] and data["calendar"].rule(),
            **given,
            **moments,
        )
        rule.validate()
        self.rule = rule


class StartForm(ModelForm):
    legend = "Job"

    start = forms.DateTimeField(required=False, widget=WallClockField.widget)
    withhold = forms.BooleanField(required=False, help_text="Save it without starting, to add tasks first.")

    class Meta:
        model = BatchJob
        fields = ["caption", "group", "priority", "start", "serial_key", "active_period", "history"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["group"].required, self.fields["group"].help_text = False, "Empty for the default group."
        self.fields["start"].help_text = f"In {timezone.get_current_timezone_name()}. Empty to start at once."


class MyAlertsForm(ModelForm):
    prefix = "alerts"
    legend = "Alert me"

    class Meta:
        model = AlertRule
        fields = ["ended", "error", "canceled", "late_after", "long_after", "popup", "email"]


class TaskForm(ModelForm):
    """A task's settings, with a field for each task that it could run after."""

    legend = "Settings and dependencies"

    class Meta:
        model = BatchTask
        fields = ["caption", "group", "retries", "timeout", "ignore_failure", "constraint"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        task = self.instance
        self._edges = list(Dependency.objects.filter(task__job=task.job).values_list("task", "depends_on", "condition"))
        current = {parent: condition for child, parent, condition in self._edges if child == task.pk}
        others = dict(task.job.tasks.exclude(pk=task.pk).values_list("pk", "caption"))
        self._captions = others
        self._offered = sorted({*list(others)[-MOST_PARENTS_OFFERED:], *current})
        for pk in self._offered:
            self.fields[f"after_{pk}"] = forms.ChoiceField(
                label=f"After “{others[pk]}”",
                choices=[("", "No dependency"), *Condition.choices],
                initial=current.get(pk),
                required=False,
            )

    @property
    def parents(self) -> dict[int, str]:
        return {pk: condition for pk in self._offered if (condition := self.cleaned_data.get(f"after_{pk}"))}

    def clean(self) -> None:
        own = self.instance.pk or 0
        edges = [(child, parent) for child, parent, _ in self._edges if child != own] + [
            (own, pk) for pk in self.parents
        ]
        if cycle := graph.find_cycle(edges):
            raise ValidationError(
                cycle_message([self._captions.get(pk, self.cleaned_data.get("caption")) for pk in cycle])
            )


def startable_tasks() -> list[registry.RegisteredTask]:
    """Those whose parameters a form can ask for."""

    def is_startable(task: registry.RegisteredTask) -> bool:
        try:
            return task.listed and (task.form is not None or task.store({}) == {})
        except ValidationError:
            return False

    return sorted(filter(is_startable, registry.tasks.values()), key=lambda task: task.caption)


def dialog_of(task: registry.RegisteredTask | None, data: Any, stored: dict[str, Any]) -> forms.BaseForm:
    """The task's own form. One without has an empty dialog, and keeps the parameters it was given."""
    if task is None or task.form is None:
        return forms.Form(data)
    dialog = task.form(data, prefix="params")
    with suppress(ValidationError):  # what no longer passes is shown as it is stored
        stored = dict(task.arguments(stored)) if stored else stored
    dialog.initial = {**dialog.initial, **stored}
    dialog.legend = task.caption  # type: ignore[attr-defined]
    return dialog


def answers_of(dialog: forms.BaseForm) -> dict[str, Any]:
    """As typed, since every attempt cleans them again."""
    typed = {field.name: field.data for field in dialog}
    for name, field in dialog.fields.items():
        if isinstance(field, forms.JSONField):
            typed[name] = dialog.cleaned_data[name]
        elif isinstance(field, forms.DateField | forms.DateTimeField | forms.DecimalField | forms.IntegerField):
            typed[name] = field.to_python(typed[name])  # out of the user's own locale and zone
    return typed
