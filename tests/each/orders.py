from staging.kinds import record_kinds
from staging.models import ErrorEntry
from tests.builders import marks
from tests.each.models import Order

KIND = record_kinds["each:each.InvoiceOrders"]


def orders(*notes, **fields):
    return Order.objects.bulk_create(Order(note=note, **fields) for note in notes)


def open_codes():
    return list(ErrorEntry.objects.filter(resolved_at=None).order_by("row_id").values_list("code", flat=True))


def assert_invoiced_once(expected):
    ids = [order.pk for order in expected]
    assert sorted(map(int, marks())) == ids
    assert list(Order.objects.filter(invoiced=True).order_by("pk").values_list("pk", flat=True)) == ids
