"""A task's form as a page shows it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import Truncator, capfirst

from batchjobs.kit.admin import KeepsOthersChanges
from batchjobs.kit.text import spaced
from batchjobs.models import TaskSettings
from batchjobs.tasks import registry
from batchjobs.tasks.registry import RegisteredTask


class PersonalForm(forms.Form):
    """Not public. A task's form whose choices depend on who looks."""

    def offer_to(self, user: Any) -> None:
        raise NotImplementedError


def dialog_of(task: RegisteredTask | None, data: Any, stored: dict[str, Any], user: Any) -> forms.BaseForm:
    """The task's own form. One without has an empty dialog, and keeps the parameters it was given."""
    if task is None or task.form is None:
        return forms.Form(data)
    dialog_class = type(task.form.__name__, (KeepsOthersChanges, task.form), {"legend": task.caption})
    dialog: forms.BaseForm = dialog_class(data, prefix="params")
    if isinstance(dialog, PersonalForm):
        dialog.offer_to(user)
    with suppress(ValidationError):  # what no longer passes is shown as it is stored
        stored = dict(task.arguments(stored)) if stored else stored
    dialog.initial = {**dialog.initial, **stored}
    return dialog


def answers_of(dialog: forms.BaseForm, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """As typed, since every attempt cleans them again. What is stored stays, where the user changed nothing."""
    typed = {field.name: field.data for field in dialog}
    for name, field in dialog.fields.items():
        if stored and name in stored and name not in dialog.changed_data:
            typed[name] = stored[name]
        elif isinstance(field, forms.JSONField):
            typed[name] = dialog.cleaned_data[name]
        elif isinstance(field, forms.DateField | forms.DateTimeField | forms.DecimalField | forms.IntegerField):
            typed[name] = field.to_python(typed[name])  # out of the user's own locale and zone
    return typed


def params_in_words(task: TaskSettings) -> str:
    """With the labels and choices of its form, and without what that hides or what is empty."""
    form = registry.tasks[task.name].form if task.name in registry.tasks else None
    fields, said = getattr(form, "base_fields", {}), []
    for name in dict.fromkeys([*fields, *task.params]):
        value, field = task.params.get(name), fields.get(name, forms.Field())
        if value in (None, "", []) or value is False or field.widget.is_hidden:
            continue
        choices = dict(field.choices) if type(field) is forms.ChoiceField else {}  # type: ignore[arg-type]
        shown = "yes" if value is True else choices.get(str(value), value)
        said.append(f"{capfirst(field.label or spaced(name))}: {Truncator(shown).chars(200)}")
    return "; ".join(said)
