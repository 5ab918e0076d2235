from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from django.db.models import F, QuerySet, Sum
from django.utils import timezone
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import db
from batchjobs.kit.language import Words
from batchjobs.kit.text import lazy_number
from staging.api import Kind, RowError, admin_url
from staging.ledger.kinds.common import closed_on, link_to_periods
from staging.ledger.models import ClosedPeriod, ItemLedgerEntry, Location, ProductionOrder, StagedOutput

_ADD_STOCK = """
INSERT INTO staging_ledger_stock AS stock (item_id, location_id, quantity) VALUES (:item, :location, :quantity)
ON CONFLICT (item_id, location_id) DO UPDATE SET quantity = stock.quantity + excluded.quantity
"""


class ProductionOutput(Kind):
    name = "production-output"
    model = StagedOutput
    synonyms = {"order": ("production order", "order no", "order number"), "quantity": ("qty", "output quantity")}
    errors_hold_lane = True
    requires_idempotency_key = True
    bulk_fields = ("location",)

    def lane(self, row: StagedOutput) -> str:
        return row.order

    def post_many(self, rows: QuerySet[StagedOutput]) -> dict[int, list[RowError]]:
        """Post the rows, which belong to one order and come in the order they arrived. Stop at the first that fails."""
        reports, periods = list(rows), ClosedPeriod.frozen()
        orders = ProductionOrder.objects.select_related("item").select_for_update(no_key=True, of=("self",))
        if not (order := orders.filter(number=reports[0].order).first()):
            missing = RowError(
                "ORDER_NOT_FOUND", format_lazy(_("Production order {order} not found"), order=reports[0].order)
            )
            return {reports[0].pk: [missing, *closed_on(_posting_date(reports[0]), periods)]}
        codes = {report.location for report in reports} - {""}
        locations = {"": order.location_id, **dict(Location.objects.filter(code__in=codes).values_list("code", "pk"))}
        made_at = _made_at_each_location(order) if any(report.quantity < 0 for report in reports) else {}
        entries, failures = [], {}
        for report in reports:
            location_id = locations.get(report.location)
            made_there = made_at.get(location_id, Decimal(0))
            if reasons := list(_reasons(report, order, location_id, made_there, periods)):
                failures[report.pk] = reasons
                break
            entries.append(
                ItemLedgerEntry(
                    order=order,
                    item_id=order.item_id,
                    location_id=locations[report.location],
                    quantity=report.quantity,
                    posting_date=_posting_date(report),
                    source=report,
                )
            )
            made_at[location_id] = made_there + report.quantity
            order.finished_quantity += report.quantity
            order.finished = bool(report.finished)
        if entries:
            ItemLedgerEntry.objects.bulk_create(entries)
            order.save(update_fields=["finished_quantity", "finished"])
            _add_stock(order, entries)
        return failures

    def mend_link(self, code: str, row: StagedOutput) -> tuple[Words, str] | None:
        if code == "PERIOD_CLOSED":
            return link_to_periods()
        if code == "ORDER_NOT_FOUND":
            return (
                _("Add the order"),
                f"{admin_url('staging_ledger_productionorder_add')}?{urlencode({'number': row.order})}",
            )
        if code == "LOCATION_MISSING" and row.location:
            return _(
                "Add the location"
            ), f"{admin_url('staging_ledger_location_add')}?{urlencode({'code': row.location})}"
        order = ProductionOrder.objects.filter(number=row.order).first()
        if order and code == "ITEM_BLOCKED":
            return _("Open the item"), admin_url("staging_ledger_item_change", order.item_id)
        if order and code in ("ORDER_FINISHED", "LOCATION_MISSING"):
            return _("Open the order"), admin_url("staging_ledger_productionorder_change", order.pk)
        return None

    def verify(self) -> Iterable[tuple[str, QuerySet[Any]]]:
        yield from super().verify()
        entries = ItemLedgerEntry.objects.all()
        yield "item ledger entries that no row posted", entries.filter(source=None)
        altered = entries.exclude(source=None).exclude(quantity=F("source__quantity"))
        yield "item ledger entries that differ from their row", altered


def _made_at_each_location(order: ProductionOrder) -> dict[int | None, Decimal]:
    made = ItemLedgerEntry.objects.filter(order=order).values_list("location").annotate(Sum("quantity"))
    return dict(db.fetch_by_index(":made", made=made))


def _posting_date(report: StagedOutput) -> date:
    return report.posting_date or timezone.localdate(report.received_at, timezone.get_default_timezone())


def _reasons(
    report: StagedOutput,
    order: ProductionOrder,
    location_id: int | None,
    made_there: Decimal,
    periods: list[ClosedPeriod],
) -> Iterator[RowError]:
    if order.finished:
        yield RowError("ORDER_FINISHED", format_lazy(_("Production order {order} is finished"), order=order.number))
    if location_id is None and report.location:
        yield RowError("LOCATION_MISSING", format_lazy(_("Location {location} not found"), location=report.location))
    elif location_id is None:
        message = _("Production order {order} has no location, and the report names none")
        yield RowError("LOCATION_MISSING", format_lazy(message, order=order.number))
    made = order.finished_quantity if location_id is None else min(order.finished_quantity, made_there)
    if report.quantity < 0 and made + report.quantity < 0:
        taken, only = (lazy_number(quantity.normalize()) for quantity in (-report.quantity, made))
        if made < order.finished_quantity:
            words = _("It takes back {taken}, but production order {order} has made only {made} at {location}")
            location = report.location or str(order.location)
        else:
            words, location = _("It takes back {taken}, but production order {order} has made only {made}"), ""
        message = format_lazy(words, taken=taken, order=order.number, made=only, location=location)
        yield RowError("NEGATIVE_OUTPUT", message, cause=_("A correction takes back more than its order has made"))
    if order.item.blocked:
        yield RowError("ITEM_BLOCKED", format_lazy(_("Item {item} is blocked"), item=order.item.number))
    yield from closed_on(_posting_date(report), periods)


def _add_stock(order: ProductionOrder, entries: list[ItemLedgerEntry]) -> None:
    """Add the entries to the stock levels.

    Other orders update the same rows. So this comes last, to hold their locks briefly, and goes in key order, to avoid
    deadlocks.
    """
    added: dict[int, Decimal] = defaultdict(Decimal)
    for entry in entries:
        added[entry.location_id] += entry.quantity
    for location_id, quantity in sorted(added.items()):
        db.execute(_ADD_STOCK, item=order.item_id, location=location_id, quantity=quantity)
