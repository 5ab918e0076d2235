from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.db.models import Expression, F, Q, QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from django.utils.translation import gettext_noop

from batchjobs.kit import db
from batchjobs.kit.language import Words
from staging.api import ERASED, Kind, RowError, admin_url
from staging.ledger.keys import composed
from staging.ledger.kinds import duplicates, vendor_match
from staging.ledger.kinds.common import closed_on, link_to_periods
from staging.ledger.kinds.invoice_headers import SYNONYMS
from staging.ledger.kinds.vendor_match import VendorId
from staging.ledger.models import ClosedPeriod, StagedInvoice, VendorTransaction

_COPIED = ("pk", "vendor", composed("invoice_number"), "invoice_date", "amount", "currency", "description")
# Posts a chunk of invoices, and returns only the rows that were not posted, in the shape of `Rejected`. Lookups are
# subqueries, so the plan does not depend on statistics. The insert goes in key order, because two chunks that insert
# the same numbers in different orders would deadlock.
_POST_INVOICES = """
WITH staged(id, vendor, number, invoice_date, amount, currency, description, allowed, day, key, vendor_id)
    AS MATERIALIZED (:rows),
checked AS MATERIALIZED (
    SELECT *, (SELECT blocked FROM staging_ledger_vendor WHERE id = vendor_id) AS blocked,
           day <@ ANY(:closed::daterange[]) AS closed, CASE WHEN amount < 0 THEN -1 ELSE 1 END AS side
    FROM staged
), posted AS (
    INSERT INTO staging_ledger_vendortransaction
        (source_id, vendor_id, invoice_number, invoice_date, posting_date, amount, currency, description, holds_number)
    SELECT id, vendor_id, number, invoice_date, day, amount, currency, description, NOT allowed
    FROM checked WHERE NOT blocked AND closed IS NOT TRUE ORDER BY vendor_id, key COLLATE "C", side, id
    ON CONFLICT DO NOTHING RETURNING source_id
)
SELECT id, vendor, number, day, blocked, allowed, NOT blocked AND closed IS NOT TRUE
FROM checked WHERE id NOT IN (SELECT source_id FROM posted)
"""


class Rejected(NamedTuple):
    id: int
    vendor: str
    number: str
    day: date
    # `blocked` is None if the vendor was not found.
    blocked: bool | None
    allowed: bool
    # The insert met a transaction with this number or a lookalike, which may have been reversed since.
    collided: bool | None


class VendorInvoices(Kind):
    name = "vendor-invoices"
    model = StagedInvoice
    synonyms = SYNONYMS
    # A manager allowed the invoice as it was, so a correction takes that permission away.
    reset_on_correction = {"duplicate_allowed": False}
    bulk_fields = ("vendor",)
    import_flags = {"create_vendors": _("Create the vendors that do not exist yet.")}

    def post_many(self, rows: QuerySet[StagedInvoice]) -> dict[int, list[RowError]]:
        periods = ClosedPeriod.frozen()
        if allowed := list(rows.order_by().filter(duplicate_allowed=True).values_list("pk", flat=True)):
            duplicates.lock_invoice_numbers()
        day, key = Coalesce("posting_date", "invoice_date"), duplicates.staged_key()
        staged = rows.order_by().values_list(*_COPIED, "duplicate_allowed", day, key, VendorId())
        closed = [f"[{period.start},{period.end}]" for period in periods]
        # Indexes are preferred, because the planner would otherwise scan a table of a few hundred vendors for each row.
        rejected = list(map(Rejected._make, db.fetch_by_index(_POST_INVOICES, rows=staged, closed=closed)))
        ambiguous = vendor_match.ambiguous({row.vendor for row in rejected if row.blocked is None})
        if allowed:
            duplicates.guard_numbers(duplicates.twins_of(VendorTransaction.objects.filter(source__in=allowed)))
        doubtful = sorted(row.id for row in rejected if row.blocked is not None and not row.allowed)
        posted = duplicates.posted_already(db.with_ids(StagedInvoice.objects.all(), doubtful)) if doubtful else {}
        return {
            row.id: [*_reasons(row, periods, ambiguous), *_duplication(row, *posted.get(row.id, (False, None)))]
            for row in rejected
        }

    def screen(self, rows: QuerySet[StagedInvoice]) -> dict[int, list[RowError]]:
        return duplicates.within_file(rows)

    def document_key(self) -> Sequence[Expression]:
        return duplicates.invoice_key()

    def after_import(self, rows: QuerySet[StagedInvoice], flags: set[str]) -> dict[str, list[str]]:
        return {"vendors": vendor_match.create_missing(rows)} if "create_vendors" in flags else {}

    def postings(self, row: StagedInvoice) -> Iterable[VendorTransaction]:
        posted = list(VendorTransaction.objects.filter(source=row))
        return [*posted, *VendorTransaction.objects.filter(reverses__in=posted)]

    def posted_totals(self) -> Mapping[str, Decimal]:
        return dict(VendorTransaction.objects.values_list("currency").annotate(total=Sum("amount")))

    def mend_link(self, code: str, row: StagedInvoice) -> tuple[Words, str] | None:
        if code == "PERIOD_CLOSED":
            return link_to_periods()
        if code == "VENDOR_NOT_FOUND" and vendor_match.ambiguous({row.vendor}):
            return (
                _("See those vendors"),
                f"{admin_url('staging_ledger_vendor_changelist')}?{urlencode({'q': row.vendor})}",
            )
        if code == "VENDOR_NOT_FOUND":
            typed = {"name": row.vendor} if " " in row.vendor else {"account": row.vendor}
            return _("Add the vendor"), f"{admin_url('staging_ledger_vendor_add')}?{urlencode(typed)}"
        if code == "VENDOR_BLOCKED" and (
            vendor_id := StagedInvoice.objects.filter(pk=row.pk).values_list(VendorId(), flat=True)[0]
        ):
            return _("Open the vendor"), admin_url("staging_ledger_vendor_change", vendor_id)
        return None

    def erase(self, rows: QuerySet[Any]) -> None:
        posted = list(VendorTransaction.objects.filter(source__in=rows).values_list("pk", flat=True))
        VendorTransaction.objects.filter(Q(pk__in=posted) | Q(reverses__in=posted)).exclude(description="").update(
            description=ERASED
        )

    def verify(self) -> Iterable[tuple[str, QuerySet[Any]]]:
        yield from super().verify()
        ledger = VendorTransaction.objects.all()
        yield "transactions that no row posted", ledger.filter(source=None, reverses=None)
        differs = ~Q(amount=F("source__amount")) | ~Q(currency=F("source__currency"))
        altered = ledger.exclude(source=None).filter(differs).values("source")
        yield "rows whose transaction has another amount", StagedInvoice.objects.filter(pk__in=altered)
        reversals = ledger.exclude(reverses=None)
        yield "reversals that do not cancel their transaction", reversals.exclude(amount=-F("reverses__amount"))


def new_vendors(rows: QuerySet[StagedInvoice], flags: set[str]) -> dict[str, list[str]]:
    heading = (
        gettext_noop("New vendors, which approving creates")
        if "create_vendors" in flags
        else gettext_noop("New vendors, which do not exist")
    )
    return {heading: sorted(vendor_match.missing(rows).values())}


def _reasons(row: Rejected, periods: list[ClosedPeriod], ambiguous: set[str]) -> Iterator[RowError]:
    if row.vendor in ambiguous:
        message = _("Several vendors are named {vendor}. Change it to the right one's account")
        yield RowError("VENDOR_NOT_FOUND", format_lazy(message, vendor=row.vendor))
    elif row.blocked is None:
        yield RowError("VENDOR_NOT_FOUND", format_lazy(_("Vendor {vendor} not found"), vendor=row.vendor))
    if row.blocked:
        yield RowError("VENDOR_BLOCKED", format_lazy(_("Vendor {vendor} is blocked"), vendor=row.vendor))
    yield from closed_on(row.day, periods)


def _duplication(row: Rejected, is_posted: bool, lookalike: str | None) -> Iterator[RowError]:
    if lookalike and not is_posted:
        message = format_lazy(
            _("Invoice {number} of vendor {vendor} may be {other_number}, which is posted for the same amount"),
            number=row.number,
            vendor=row.vendor,
            other_number=lookalike,
        )
        yield RowError(duplicates.LOOKALIKE, message, cause=duplicates.LOOKALIKE_CAUSE)
    elif is_posted or row.collided:
        message = format_lazy(
            _("Invoice {number} of vendor {vendor} has been posted already"), number=row.number, vendor=row.vendor
        )
        yield RowError(duplicates.CODE, message, cause=_("The invoice has been posted already"))
