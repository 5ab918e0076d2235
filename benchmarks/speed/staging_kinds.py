import time

from django.db import connection

from benchmarks.speed.models import Charge, StagedCharge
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
