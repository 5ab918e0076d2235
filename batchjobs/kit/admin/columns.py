"""How a model's own fields are shown in lists and on read-only pages, where Django's way will not do."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from django.contrib import admin
from django.db import models
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy

from batchjobs.kit.html import when
from batchjobs.kit.text import calendar_date

Column = Callable[[models.Model], str]


def for_list(model: type[models.Model], listed: Iterable[Any]) -> list[Any]:
    """Give the dates and times in `list_display` our one format, and keep its ids from being written as amounts."""
    dated = {field.name: _dated(field) for field in model._meta.fields if isinstance(field, models.DateField)}
    return [_id if name == "id" else dated.get(name, name) for name in listed]


def tidy_read_only(request: HttpRequest, shown: Any, model: type[models.Model], read_only: Iterable[Any]) -> None:
    """Show read-only dates in our one format, and drop links to objects that the user may not open.

    `shown` is an AdminForm or an inline's formset.
    """
    site, replacements = shown.model_admin.admin_site, {}
    for field in (field for field in model._meta.fields if field.name in read_only):
        related = field.related_model
        if isinstance(field, models.DateField):
            replacements[field.name] = _dated(field)
        elif site.is_registered(related) and not site.get_model_admin(related).has_view_or_change_permission(request):
            replacements[field.name] = _column(field, lambda value: str(value or "-"))
    if replacements:
        shown.readonly_fields = [*shown.readonly_fields, *replacements.values()]
        shown.fieldsets = [
            (title, options | {"fields": [replacements.get(name, name) for name in options["fields"]]})
            for title, options in shown.fieldsets
        ]


@cache  # Django offers to sort by a column only if it gets the same one twice
def _dated(field: Any) -> Column:
    return _column(field, when if isinstance(field, models.DateTimeField) else _day)


@admin.display(description=gettext_lazy("ID"), ordering="id")
def _id(instance: models.Model) -> str:
    return str(instance.pk)


def _day(day: Any) -> str:
    return format_html('<span class="nowrap">{}</span>', calendar_date(day) if day else "–")


def _column(field: Any, show: Callable[[Any], str]) -> Column:
    def column(instance: models.Model) -> str:
        return show(getattr(instance, field.name))

    column.__name__ = field.name
    return admin.display(column, description=field.verbose_name, ordering=field.name)
