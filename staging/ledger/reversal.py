"""Mending a wrong posting with an opposite entry. The original stays, and its number is free again."""

from datetime import date

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, OuterRef, QuerySet, Subquery

from batchjobs.kit import db
from batchjobs.kit.actors import name_of, require
from batchjobs.kit.effects import Effect
from batchjobs.kit.text import counted
from staging import mending
from staging.kinds import kinds
from staging.ledger.kinds import duplicates
from staging.ledger.models import ClosedPeriod, VendorTransaction
from staging.ledger.models.periods import at_most_a_year_ahead, period_covering
from staging.models import Import, RowStatus

PERMISSION = "staging_ledger.reverse_vendortransaction"
Transactions = QuerySet[VendorTransaction]
# The unique index on `reverses` is what makes it once, also when two people press together.
_REVERSE = """
WITH opposite AS (
    INSERT INTO staging_ledger_vendortransaction
        (vendor_id, invoice_number, invoice_date, posting_date, amount, currency, description,
         reverses_id, reversed_by, holds_number)
    SELECT vendor_id, invoice_number, invoice_date, {day}, -amount, currency, {reason}, id, {by}, false
    FROM staging_ledger_vendortransaction WHERE id = ANY(ARRAY({chosen})) ORDER BY id
    ON CONFLICT DO NOTHING RETURNING reverses_id
), freed AS (
    UPDATE staging_ledger_vendortransaction SET holds_number = false
    WHERE id = ANY(ARRAY(SELECT reverses_id FROM opposite)) RETURNING source_id
), history AS (
    INSERT INTO staging_rowevent (kind, row_id, action, actor, reason)
    SELECT 'vendor-invoices', source_id, 'reversed', {by}, {reason} FROM freed WHERE source_id IS NOT NULL
)
SELECT count(*) FROM opposite
"""


def standing(transactions: Transactions) -> Transactions:
    """Those that a reversal would reach: neither reversals themselves, nor reversed already."""
    opposite = Subquery(VendorTransaction.objects.filter(reverses=OuterRef("pk")).order_by().values("pk"))
    return transactions.alias(opposite=opposite).filter(opposite=None, reverses=None)


def transactions_of(source: Import) -> Transactions:
    return VendorTransaction.objects.filter(source__in=kinds[source.kind].rows_of(source))


@db.bulk_operation
def reverse(transactions: Transactions, day: date, reason: str, *, by: object = None) -> Effect:
    require(by, PERMISSION)
    if not reason.strip():
        raise ValidationError("Give a reason for reversing.")
    at_most_a_year_ahead(day)
    if period := period_covering(ClosedPeriod.frozen(), day):
        raise ValidationError(f"{day} lies in the closed period {period}. Choose a date in an open one.")
    duplicates.hold_numbers_still()
    chosen = standing(transactions).order_by()
    if (latest := chosen.aggregate(day=Max("posting_date"))["day"]) and day < latest:
        raise ValidationError(f"A reversal cannot come before its posting. Choose {latest} or later.")
    selected, twins = transactions.count(), duplicates.twins_of(chosen)
    [(done,)] = db.fetch(_REVERSE, chosen=chosen.values("pk"), day=day, reason=reason, by=name_of(by))
    duplicates.guard_numbers(twins)
    return Effect("transaction", done, {"reversed already, or a reversal": selected - done})


@transaction.atomic
def reverse_import(source: Import, day: date, reason: str, *, by: object = None) -> Effect:
    """What it has not posted is discarded, or the next re-post would bring part of it back."""
    kind = kinds[source.kind]
    discarded = mending.discard(kind, kind.rows_of(source), reason, by=by).done
    if kind.rows_of(source).filter(status=RowStatus.IN_PROCESSING).exists():
        raise ValidationError("This import is being posted. Wait for its job, or cancel that.")
    note = f"Reversed by {name_of(by) or 'a program'} as of {day}: {reason}"
    if not Import.objects.filter(pk=source.pk, reversed=False).update(reversed=True, note=note):
        raise ValidationError(f"{source} has been reversed already.")
    effect = reverse(standing(transactions_of(source)), day, reason, by=by)
    return effect._replace(remark=f"Discarded {counted(discarded, 'unposted row')}." if discarded else "")
