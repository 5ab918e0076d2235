"""The fields of a row or a line, for correcting it."""

from collections.abc import Container, Mapping
from functools import partial
from typing import Any

from django import forms
from django.db import models
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from batchjobs.kit.admin import KeepsOthersChanges, as_typed
from staging.kinds import RegisteredKind, values
from staging.kinds.columns import Fields
from staging.readers import may_stand_for


def amount_field(field: forms.Field, currency: str = "") -> forms.Field:
    """Make the field accept the currency's sign or code beside the amount, as a file does.

    If no currency is given, the field accepts that of any currency.
    """
    return as_typed(field, partial(may_stand_for, code=currency))


def typed_currency(kind: RegisteredKind, row: Any, data: Any) -> str:
    """The currency that the row will have once the form with these data is saved."""
    return str((data or {}).get("currency", values.currency_of(kind, row))).strip() if kind.has_currency else ""


class ValuesForm(KeepsOthersChanges, forms.Form):
    """The form that corrects the values of a row or a line.

    `unread` has the original cell of each field whose value could not be read. Such a field starts empty.
    The fields named in `amounts` hold money, in `currency`. `proposed` has the values of a correction that waits for
    approval, from which the form starts.
    """

    def __init__(
        self,
        data: Any,
        fields: Fields,
        stored: Mapping[str, Any],
        unread: Mapping[str, str],
        *,
        amounts: Container[str],
        currency: str,
        prefix: str | None = None,
        proposed: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(data, initial={**stored, **dict.fromkeys(unread), **(proposed or {})}, prefix=prefix)
        self._names, self.unread, self.proposed = list(fields), unread, proposed or {}
        for name, field in fields.items():
            if isinstance(field, models.BooleanField) and field.has_default():
                self.fields[name] = forms.BooleanField(label=capfirst(field.verbose_name), required=False)
            elif form_field := field.formfield():
                form_field.validators += [rule for rule in field.validators if rule not in form_field.validators]
                form_field.show_hidden_initial = False
                self.fields[name] = amount_field(form_field, currency) if name in amounts else as_typed(form_field)
            if unread.get(name):
                self.fields[name].help_text = _("It came as “{cell}”.").format(cell=unread[name][:200])

    @property
    def edited(self) -> list[str]:
        """The fields that this user has changed, and not those that a colleague has changed meanwhile."""
        self.is_valid()
        return [name for name in self.changed_data if name in self._names]

    def new_values(self, *, of_all: bool = False) -> dict[str, Any]:
        given = {*self.unread, *self.proposed, *self.edited}
        names = [name for name in self._names if of_all or name in given]
        new = {name: self.cleaned_data[name] for name in names}
        return new | {name: text.replace("\r\n", "\n") for name, text in new.items() if isinstance(text, str)}
