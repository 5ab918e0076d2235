"""How the error log shows the records of a `batch_each`, which have no staged row's page to link to."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html
from django.utils.translation import gettext as _

from batchjobs.kit.admin import may_open
from batchjobs.kit.site import admin_site
from staging.each import records
from staging.kinds import record_kinds
from staging.models import RecordKey, RowStatus, Selection


def describe_records(request: HttpRequest, entries: Iterable[Any]) -> None:
    """Set two attributes on each entry that is about a record.

    `record_link` names the record, and `record_status` is the current status of its key.
    """
    if not (entries := [entry for entry in entries if entry.kind in record_kinds]):
        return
    keys = RecordKey.objects.in_bulk({entry.row_id for entry in entries})
    selections = Selection.objects.in_bulk({key.selection_id for key in keys.values()})
    by_model = defaultdict(list)
    for key in keys.values():
        by_model[selections[key.selection_id].model].append(key)
    links = {
        row_id: link
        for label, model_keys in by_model.items()
        for row_id, link in _links(request, label, model_keys).items()
    }
    for entry in entries:
        entry.record_link = links.get(entry.row_id, _("A record that has since been processed"))
        entry.record_status = keys[entry.row_id].status if entry.row_id in keys else RowStatus.PROCESSED


def _links(request: HttpRequest, model_label: str, keys: list[RecordKey]) -> dict[int, str]:
    try:
        model = apps.get_model(model_label)
    except LookupError:
        return {key.pk: f"{model_label} {key.key}" for key in keys}
    names = records.names_of(model, [key.key for key in keys])
    return {key.pk: _link(request, model._meta, key.key, names[key.key]) for key in keys}


def _link(request: HttpRequest, meta: Any, key: str, name: str) -> str:
    for site in dict.fromkeys([admin_site(), admin.site]):
        with suppress(NoReverseMatch):
            url = reverse(f"{site.name}:{meta.app_label}_{meta.model_name}_change", args=[quote(key)])
            return format_html('<a href="{}">{}</a>', url, name) if may_open(request, url) else name
    return name
