"""Dialogs. A dialog is a task's form of parameters as a page shows it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext as _

from batchjobs.kit.admin import KeepsOthersChanges
from batchjobs.kit.text import spaced
from batchjobs.models import TaskSettings
from batchjobs.tasks import registry
from batchjobs.tasks.params import PersonalForm
from batchjobs.tasks.registry import RegisteredTask


def dialog_of(task: RegisteredTask | None, data: Any, stored: dict[str, Any], user: Any) -> forms.BaseForm:
    """Return the task's form, filled with the stored parameters.

    A task that has no form gets an empty dialog, and keeps the parameters that it was given.
    """
    if task is None or task.form is None:
        return forms.Form(data)
    dialog_class = type(task.form.__name__, (KeepsOthersChanges, task.form), {"legend": task.caption})
    dialog: forms.BaseForm = dialog_class(data, prefix="params")
    if isinstance(dialog, PersonalForm):
        dialog.offer_to(user)
    # Parameters that no longer pass the form are shown as they are stored.
    with suppress(ValidationError):
        stored = dict(task.arguments(stored)) if stored else stored
    dialog.initial = {**dialog.initial, **stored}
    return dialog


def answers_of(dialog: forms.BaseForm, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the dialog's answers as parameters to store.

    They are kept as typed, because every attempt cleans them again. Where the user changed nothing, the stored value
    stays.
    """
    typed = {field.name: field.data for field in dialog}
    for name, field in dialog.fields.items():
        if stored and name in stored and name not in dialog.changed_data:
            typed[name] = stored[name]
        elif isinstance(field, forms.JSONField):
            typed[name] = dialog.cleaned_data[name]
        elif isinstance(field, forms.DateField | forms.DateTimeField | forms.DecimalField | forms.IntegerField):
            # The text is in the user's own locale and time zone, which a worker will not know, so it is parsed now.
            typed[name] = field.to_python(typed[name])
    return typed


def params_in_words(task: TaskSettings) -> str:
    """Describe the task's parameters with its form's labels and choices. Hidden and empty ones are left out."""
    form = registry.tasks[task.name].form if task.name in registry.tasks else None
    fields, said = getattr(form, "base_fields", {}), []
    for name in dict.fromkeys([*fields, *task.params]):
        value, field = registry.without_secrets(task.name, task.params).get(name), fields.get(name, forms.Field())
        if value in (None, "", []) or value is False or field.widget.is_hidden:
            continue
        choices = dict(field.choices) if type(field) is forms.ChoiceField else {}  # type: ignore[arg-type]
        shown = _("yes") if value is True else choices.get(str(value), value)
        said.append(f"{capfirst(field.label or spaced(name))}: {Truncator(shown).chars(200)}")
    return "; ".join(said)
