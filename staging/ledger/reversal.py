"""Mending a wrong posting with an opposite entry. The original stays, and its number is free again."""

from datetime import date

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, QuerySet

from batchjobs.kit import db
from batchjobs.kit.actors import name_of, require
from batchjobs.kit.effects import Effect
from staging.ledger.kinds import duplicates
from staging.ledger.models import ClosedPeriod, VendorTransaction
from staging.ledger.models.periods import at_most_a_year_ahead, period_covering

# The unique index on `reverses` is what makes it once, also when two people press together.
_REVERSE = """
WITH chosen AS ({rows}), opposite AS (
    INSERT INTO staging_ledger_vendortransaction
        (vendor_id, invoice_number, invoice_date, posting_date, amount, currency, description,
         reverses_id, reversed_by, holds_number)
    SELECT vendor_id, invoice_number, invoice_date, {day}, -amount, currency, {reason}, id, {by}, false
    FROM staging_ledger_vendortransaction WHERE id IN (SELECT * FROM chosen) AND reverses_id IS NULL ORDER BY id
    ON CONFLICT DO NOTHING RETURNING reverses_id
), freed AS (
    UPDATE staging_ledger_vendortransaction SET holds_number = false WHERE id IN (SELECT * FROM opposite)
)
SELECT count(*) FROM opposite
"""


@transaction.atomic
def reverse(transactions: QuerySet[VendorTransaction], day: date, reason: str, *, by: object = None) -> Effect:
    require(by, "staging_ledger.reverse_vendortransaction")
    if not reason.strip():
        raise ValidationError("Give a reason for reversing.")
    at_most_a_year_ahead(day)
    if period := period_covering(ClosedPeriod.frozen(), day):
        raise ValidationError(f"{day} lies in the closed period {period}. Choose a date in an open one.")
    if (latest := transactions.filter(reverses=None).aggregate(day=Max("posting_date"))["day"]) and day < latest:
        raise ValidationError(f"A reversal cannot come before its posting. Choose {latest} or later.")
    duplicates.hold_numbers_still()
    twins = duplicates.twins_of(transactions)
    selected = transactions.count()
    [(done,)] = db.fetch(_REVERSE, rows=transactions.order_by().values("pk"), day=day, reason=reason, by=name_of(by))
    duplicates.guard_numbers(twins)
    return Effect("transaction", done, {"reversed already, or a reversal": selected - done})
