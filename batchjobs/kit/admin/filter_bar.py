"""What stands above a list in place of Django's side panel: tabs, a search, fields and menus."""

from typing import Any, NamedTuple

from django import forms
from django.contrib import admin
from django.contrib.admin.views.main import PAGE_VAR, SEARCH_VAR
from django.http import HttpRequest

from batchjobs.kit.language import Words, source_of


class FilterWithDefault(admin.SimpleListFilter):
    """A filter that applies its first lookup when the URL does not choose one."""

    def value(self) -> str:
        return super().value() or self.lookup_choices[0][0]

    def choices(self, changelist: Any) -> Any:
        # Leave out Django's own "All", which stands for no value.
        return list(super().choices(changelist))[1:]


class Menu(NamedTuple):
    title: Words
    chosen: Words
    choices: list[Any]


def of(request: HttpRequest, changelist: Any) -> dict[str, Any]:
    """Build the template context of the filter bar.

    The filter titled "status" becomes the tabs, a filter with a form becomes the fields, and a filter with its own
    template is shown by that template. Any other filter becomes a menu.
    """
    tabs, menus, others = [], [], []
    form = forms.Form()
    for spec in changelist.filter_specs:
        if hasattr(spec, "form"):
            form = spec.form
        elif spec.template != admin.ListFilter.template:  # The filter has its own template.
            others.append(spec)
        elif source_of(spec.title) == "status":
            tabs = list(spec.choices(changelist))
        else:
            choices = list(spec.choices(changelist))
            menus.append(Menu(spec.title, next((one["display"] for one in choices if one["selected"]), ""), choices))
    typed = {SEARCH_VAR, PAGE_VAR, *form.fields}
    return {
        "tabs": tabs,
        "menus": menus,
        "other_filters": others,
        "filter_form": form,
        "kept": [(name, value) for name, value in request.GET.items() if name not in typed],
        "is_narrowed": any(request.GET.get(name) for name in typed - {PAGE_VAR}),
        "unnarrowed": changelist.get_query_string(dict.fromkeys(typed)),
    }
