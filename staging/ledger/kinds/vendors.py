from collections.abc import Iterable

from django.db.models import QuerySet

from staging.api import Kind
from staging.ledger.models import StagedVendor, Vendor


class Vendors(Kind):
    name = "vendors"
    model = StagedVendor
    synonyms = {
        "account": (
            "vendor account",
            "supplier account",
            "vendor no",
            "supplier no",
            "vendor id",
            "supplier id",
            "code",
        ),
        "name": ("vendor name", "supplier name"),
        "blocked": ("on hold",),
    }
    post_on_arrival = False

    def lane(self, row: StagedVendor) -> str:
        return "vendors"  # so that the last of two rows for an account wins

    def post_many(self, rows: QuerySet[StagedVendor]) -> None:
        latest: dict[str, dict[str, object]] = {}
        for account, name, blocked in rows.values_list("account", "name", "blocked"):
            latest.setdefault(account, {}).update(
                {"name": name} if blocked is None else {"name": name, "blocked": blocked}
            )
        for fields in (["name"], ["name", "blocked"]):
            vendors = [
                Vendor(account=account, **given) for account, given in sorted(latest.items()) if list(given) == fields
            ]
            Vendor.objects.bulk_create(vendors, update_conflicts=True, unique_fields=["account"], update_fields=fields)

    def postings(self, row: StagedVendor) -> Iterable[Vendor]:
        return Vendor.objects.filter(account=row.account)
