import time

from benchmarks.speed.models import Charge, StagedCharge
from staging.api import Kind, RowError, register
from staging.ledger.models import Vendor


@register
class Charges(Kind):
    """A user's kind with only a one-row function."""

    name = "charges"
    model = StagedCharge

    def post(self, row: StagedCharge) -> None:
        if row.wait_ms:
            time.sleep(row.wait_ms / 1000)
        if not (vendor := Vendor.objects.filter(account=row.vendor).first()):
            raise RowError("VENDOR_NOT_FOUND", f"Vendor {row.vendor} not found")
        Charge.objects.create(source=row, vendor=vendor, amount=row.amount)
