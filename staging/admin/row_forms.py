"""The fields of a row or a line, for correcting it."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.db import models

from batchjobs.kit.admin import DATE, is_changed
from staging.kinds.columns import Fields


class ValuesForm(forms.Form):
    """`unread` has the cell of each field whose value could not be taken. Such a field starts empty."""

    def __init__(
        self, data: Any, fields: Fields, stored: Mapping[str, Any], unread: Mapping[str, str], prefix: str | None = None
    ) -> None:
        super().__init__(data, initial={**stored, **dict.fromkeys(unread)}, prefix=prefix)
        self._names, self.unread = list(fields), unread
        for name, field in fields.items():
            dated: dict[str, Any] = {"widget": DATE} if type(field) is models.DateField else {}
            if isinstance(field, models.BooleanField) and field.has_default():
                self.fields[name] = forms.BooleanField(label=field.verbose_name.capitalize(), required=False)
            elif form_field := field.formfield(**dated):
                form_field.validators += [rule for rule in field.validators if rule not in form_field.validators]
                form_field.show_hidden_initial = False
                self.fields[name] = form_field
            if unread.get(name):
                self.fields[name].help_text = f"It came as “{unread[name][:200]}”."

    @property
    def is_edited(self) -> bool:
        return any(is_changed(self[name]) for name in self._names)

    def new_values(self, *, of_all: bool = False) -> dict[str, Any]:
        names = [name for name in self._names if of_all or name in self.unread or is_changed(self[name])]
        new = {name: self.cleaned_data[name] for name in names}
        return new | {name: text.replace("\r\n", "\n") for name, text in new.items() if isinstance(text, str)}
