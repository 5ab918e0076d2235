import time

from django.db import connection
from django.db.models import QuerySet

from benchmarks.speed.models import Charge, StagedBill, StagedCharge
from staging.api import Kind, RowError, register
from staging.ledger.models import Vendor


@register
class Charges(Kind):
    """A user's kind with only a one-row function."""

    name = "charges"
    model = StagedCharge

    def post(self, row: StagedCharge) -> None:
        if "wait" in row.work:
            time.sleep(0.02)
        if "orm" not in row.work:  # a row that only waits, and leaves just enough for the result to be checked
            with connection.cursor() as cursor:
                cursor.execute(
                    "INSERT INTO speed_charge (source_id, vendor_id, amount) VALUES (%s, 0, %s)", [row.pk, row.amount]
                )
            return
        if not (vendor := Vendor.objects.filter(account=row.vendor).first()):
            raise RowError("VENDOR_NOT_FOUND", f"Vendor {row.vendor} not found")
        Charge.objects.create(source=row, vendor=vendor, amount=row.amount)


@register(scope_field="company")
class Bills(Kind):
    name, model = "bills", StagedBill

    def post_many(self, rows: QuerySet[StagedBill]) -> dict[int, RowError]:
        unknown = rows.filter(supplier__startswith="X").values_list("pk", "supplier")
        return {pk: RowError("NOT_FOUND", f"Supplier {supplier} not found") for pk, supplier in unknown}
