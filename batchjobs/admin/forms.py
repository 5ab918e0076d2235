"""The forms that define a job and its tasks."""

from datetime import timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext, pgettext_lazy

from batchjobs.jobs import names
from batchjobs.jobs.access.rights import could_start
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import ModelForm, MomentField, SpanField
from batchjobs.kit.text import number
from batchjobs.models import AlertRule, BatchJob, BatchTask, Condition, Dependency
from batchjobs.tasks import registry
from batchjobs.tasks.registry import RegisteredTask

MOST_PARENTS_OFFERED = 100


class CompanyField(forms.CharField):
    """A job's one company. Someone who is held to companies chooses among theirs."""

    def __init__(self, user: Any) -> None:
        self._own = Actor.of(user).companies
        if self._own is None:
            super().__init__(label=_("Company"), required=False, help_text=_("Empty for a job that is no company's."))
            return
        if not self._own:
            super().__init__(required=False, widget=forms.HiddenInput)
            return
        super().__init__(label=_("Company"), widget=forms.Select(choices=[(name, name) for name in sorted(self._own)]))

    def prepare_value(self, value: Any) -> Any:
        return scopes.in_words(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)

    def clean(self, value: Any) -> list[str]:
        name = super().clean(self.prepare_value(value))
        if name and self._own is not None and name not in self._own:
            raise ValidationError(_("Choose one of your companies."))
        return [scopes.checked_name(name)] if name else []


class JobForm(ModelForm):
    def clean_name(self) -> str:
        if (name := str(self.cleaned_data["name"])) and name != self.instance.name:
            names.check_free(name, self.instance.pk)
        return name


class StartForm(JobForm):
    legend = gettext_lazy("Job")
    folded_fields = ("caption", "name", "group", "priority", "serial_key", "active_period", "history", "withhold")

    when = forms.ChoiceField(
        # Translators: This labels the choice between Now, Later and Repeatedly.
        label=pgettext_lazy("button", "Run"),
        choices=[
            ("now", gettext_lazy("Now")),
            ("later", gettext_lazy("Later")),
            ("repeatedly", gettext_lazy("Repeatedly")),
        ],
        initial="now",
        required=False,
        widget=forms.RadioSelect,
    )
    withhold = forms.BooleanField(
        label=pgettext_lazy("button", "Withhold"),
        required=False,
        help_text=gettext_lazy("Save it without starting, to add tasks first."),
    )

    class Meta:
        model = BatchJob
        fields = ["caption", "name", "group", "priority", "start", "serial_key", "active_period", "history"]

    def __init__(self, data: Any, user: Any) -> None:
        super().__init__(data)
        self.fields["start"] = MomentField(label=pgettext("date and time", "At"), required=False)
        if scopes.are_set_up():
            self.fields["companies"] = CompanyField(user)
        self.fields["name"].help_text = _(
            # Translators: Now is a choice in the same form.
            "For commands and triggers. With a name, Now only saves it, to run on request."
        )
        self.order_fields(["companies", "when", "start"])
        # Translators: A job whose caption is left empty takes that of its task.
        for name, meaning in (("caption", _("Empty for its task's.")), ("group", _("Empty for the default group."))):
            self.fields[name].required, self.fields[name].help_text = False, meaning

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("when") == "later" and not (
            self.cleaned_data.get("start") or self.errors.get("start")
        ):
            self.add_error("start", _("Say when it is to run."))
        start = self.cleaned_data.get("start")
        if self.cleaned_data.get("when") == "later" and start and start < timezone.now() - timedelta(minutes=1):
            self.add_error("start", _("That time has passed. Choose a later one, or Now."))
        if self.cleaned_data.get("when") == "repeatedly" and not self.data.get("recurrence-repeat"):
            self.add_error("when", _("Choose how it repeats."))

    def chosen_companies(self) -> list[str]:
        return list(getattr(self, "cleaned_data", {}).get("companies", ()))

    def unsaved_job(self) -> BatchJob:
        """Build a job for a preview, from those of the form's timing fields that are valid."""
        self.is_valid()
        data = self.cleaned_data
        times = {name: data.get(name) for name in ("start", "active_period")}
        return BatchJob(**times, held=bool(data.get("withhold")), on_request=bool(data.get("name")))


class MyAlertsForm(ModelForm):
    prefix = "alerts"
    legend = gettext_lazy("Alert me")
    folded_fields = ("ended", "error", "canceled", "late_after", "long_after", "popup", "email")

    class Meta:
        model = AlertRule
        fields = ["ended", "error", "canceled", "late_after", "long_after", "popup", "email"]
        field_classes = {"late_after": SpanField, "long_after": SpanField}


class TaskForm(ModelForm):
    """A task's settings, with a field for each task that it could run after."""

    legend = gettext_lazy("Order and settings")
    folded_fields = ("caption", "group", "retries", "timeout", "ignore_failure", "constraint")

    class Meta:
        model = BatchTask
        fields = ["caption", "group", "retries", "timeout", "ignore_failure", "constraint"]
        field_classes = {"timeout": SpanField}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Translators: If the caption is left empty, the task keeps its default one.
        self.fields["caption"].required, self.fields["caption"].help_text = False, _("Empty for the task's own.")
        task = self.instance
        current = dict(
            Dependency.objects.filter(task=task.pk).order_by("depends_on_id").values_list("depends_on", "condition")
        )
        others = dict(task.job.tasks.exclude(pk=task.pk).order_by("pk").values_list("pk", "caption"))
        # Django refuses a form of over 1,000 fields. A dependency that gets no field stays as it is.
        self._offered = sorted({*list(others)[-MOST_PARENTS_OFFERED:], *list(current)[:MOST_PARENTS_OFFERED]})
        self._kept = {pk: condition for pk, condition in current.items() if pk not in self._offered}
        for pk in self._offered:
            self.fields[f"after_{pk}"] = forms.ChoiceField(
                label=_("After “{task}”").format(task=others[pk]),
                choices=[("", _("No dependency")), *Condition.choices],
                initial=current.get(pk),
                required=False,
            )
        if self._kept:
            unshown = ngettext(
                "{count} further dependency is not shown, and stays.",
                "{count} further dependencies are not shown, and stay.",
                len(self._kept),
            ).format(count=number(len(self._kept)))
            self.fields[f"after_{self._offered[-1]}"].help_text = unshown

    @property
    def parents(self) -> dict[int, str]:
        chosen = {pk: condition for pk in self._offered if (condition := self.cleaned_data.get(f"after_{pk}"))}
        return self._kept | chosen


def startable_tasks(user: Any, permission: str) -> list[RegisteredTask]:
    """The tasks that the user may start, and whose parameters a form can ask for."""

    def is_startable(task: RegisteredTask) -> bool:
        try:
            return (
                task.listed and could_start(user, task, permission) and (task.form is not None or task.store({}) == {})
            )
        except ValidationError:
            return False

    return sorted(filter(is_startable, registry.tasks.values()), key=lambda task: str(task.caption))
