from decimal import Decimal
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from batchjobs.kit.admin import ReadOnlyAdmin
from batchjobs.kit.language import Words
from batchjobs.kit.panels import Line, Panel
from batchjobs.kit.text import calendar_date, number
from staging.admin.actions import ExportActions
from staging.admin.mend_links import MendsErrors
from staging.api import admin_url
from staging.ledger.admin.master_data import MasterDataAdmin
from staging.ledger.admin.source import PostingAdmin
from staging.ledger.models import Item, Location, ProductionOrder

MOST_ENTRIES = 20


def _plain(quantity: Decimal) -> str:
    return number(Decimal(quantity).normalize())


def _quantity(field: str, description: Words) -> Any:
    def column(instance: Any) -> str:
        return _plain(getattr(instance, field))

    column.__name__ = "quantity"
    return admin.display(column, description=description, ordering=field)


class ItemAdmin(MendsErrors, PostingAdmin):
    list_display = ["number", "description", "blocked"]
    list_filter = ["blocked"]
    search_fields = ["number", "description"]
    fields = ["number", "description", "blocked", "staged_row"]
    readonly_fields = ["number", "staged_row"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Deleting an item would leave a gap in the item numbers.
        return False

    def save_model(self, request: HttpRequest, obj: Item, form: Any, change: bool) -> None:
        obj.number = obj.number or Item.issue_numbers(1)[0]
        super().save_model(request, obj, form, change)


class LocationAdmin(MasterDataAdmin):
    code_field, fixed_by_postings = "code", ("code",)
    search_fields = ["code"]
    ordering = ["code"]

    def has_postings(self, location: Location) -> bool:
        return location.itemledgerentry_set.exists()


class OrderAdmin(MasterDataAdmin):
    code_field, fixed_by_postings = "number", ("number", "item")
    list_display = [
        "number",
        "item",
        "location",
        _quantity("finished_quantity", gettext_lazy("finished quantity")),
        "finished",
    ]
    list_select_related = ["item", "location"]
    list_filter = ["finished"]
    search_fields = ["number"]
    autocomplete_fields = ["item"]

    def has_postings(self, order: ProductionOrder) -> bool:
        return order.itemledgerentry_set.exists()

    def panels_of(self, request: HttpRequest, order: ProductionOrder) -> list[Panel]:
        lines = [Line(_("Made so far"), figure=_plain(order.finished_quantity))]
        if not request.user.has_perm("staging_ledger.view_itemledgerentry"):
            return [Panel("output", pgettext("production", "Output"), lines)]
        for entry in order.itemledgerentry_set.select_related("location").order_by("-pk")[:MOST_ENTRIES]:
            url = admin_url("staging_ledger_itemledgerentry_change", entry.pk)
            into = _("Into {location}").format(location=entry.location)
            lines.append(Line(calendar_date(entry.posting_date), url, into, _plain(entry.quantity)))
        more = _("All its entries"), f"{admin_url('staging_ledger_itemledgerentry_changelist')}?order={order.pk}"
        return [Panel("output", _("Output, the latest first"), lines, more)]


class EntryAdmin(ReadOnlyAdmin, PostingAdmin, ExportActions):
    list_display = [
        "id",
        "order",
        "item",
        "location",
        _quantity("quantity", gettext_lazy("quantity")),
        "posting_date",
        "staged_row",
    ]
    list_select_related = ["order", "item", "location"]
    search_fields = ["order__number", "item__number"]
    fields = [
        "order",
        "item",
        "location",
        _quantity("quantity", gettext_lazy("quantity")),
        "posting_date",
        "staged_row",
    ]
    actions = ["export_csv", "export_xlsx"]


class StockAdmin(ReadOnlyAdmin, ExportActions):
    list_title = gettext_lazy("Stock on hand")
    fields = ["item", "location", _quantity("quantity", gettext_lazy("on hand"))]
    list_display = ["item", "location", _quantity("quantity", gettext_lazy("on hand"))]
    list_select_related = ["item", "location"]
    search_fields = ["item__number", "item__description"]
    actions = ["export_csv", "export_xlsx"]
