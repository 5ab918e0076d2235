"""No user is shown a link that would be refused."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest
from django.urls import Resolver404, get_script_prefix, resolve


def may_open(request: HttpRequest, url: str) -> bool:
    """As far as the admin's permissions tell. Any other address is taken to be open."""
    try:
        match = resolve("/" + urlsplit(url).path.removeprefix(get_script_prefix()))
    except Resolver404:
        return True
    if not (model_admin := getattr(match.func, "model_admin", None)):
        return True
    if (match.url_name or "").endswith("_add"):
        return bool(model_admin.has_add_permission(request))
    return bool(model_admin.has_view_or_change_permission(request))


def unlink_closed_relations(request: HttpRequest, shown: Any, model: type[Model], read_only: Iterable[Any]) -> None:
    """Django links every read-only foreign key, whoever looks. `shown` is an AdminForm or an inline's formset."""
    plain = {}
    for field in model._meta.fields:
        if field.name in read_only and (related := field.related_model):
            site = shown.model_admin.admin_site
            if site.is_registered(related) and not site.get_model_admin(related).has_view_or_change_permission(request):
                plain[field.name] = _as_text(field)
    if plain:
        shown.readonly_fields = [*shown.readonly_fields, *plain.values()]
        shown.fieldsets = [
            (title, options | {"fields": [plain.get(name, name) for name in options["fields"]]})
            for title, options in shown.fieldsets
        ]


def _as_text(field: Any) -> Callable[[Model], str]:
    def text(instance: Model) -> str:
        return str(getattr(instance, field.name) or "-")

    text.__name__ = field.name
    return admin.display(text, description=field.verbose_name)
