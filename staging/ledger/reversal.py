"""Mending a wrong posting with an opposite one. The original stays, and its number is free again."""

from datetime import date
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet, Sum
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, ngettext_lazy

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.effects import Effect
from batchjobs.kit.language import project_language
from batchjobs.kit.text import calendar_date, number
from staging import history, mending
from staging.kinds import kind_of, kinds
from staging.kinds.money import Sums
from staging.ledger.kinds import duplicates
from staging.ledger.models import ClosedPeriod, VendorTransaction, Voucher
from staging.ledger.models.periods import at_most_a_year_ahead, period_covering
from staging.models import Import, RowStatus

Postings = QuerySet[Any]  # vendor transactions, or vouchers
KINDS: dict[Any, str] = {VendorTransaction: "vendor-invoices", Voucher: "journals"}
_THINGS = {
    VendorTransaction: ngettext_lazy("{count} transaction", "{count} transactions"),
    Voucher: ngettext_lazy("{count} voucher", "{count} vouchers"),
}

# Each of these two statements inserts the opposites of the chosen postings, and frees the originals' numbers. It
# returns how many it reversed, and the ids of their staged rows. The unique index on `reverses` ensures that a
# posting is reversed only once, even if two people ask at the same time.
_REVERSE_TRANSACTIONS = """
WITH opposite AS (
    INSERT INTO staging_ledger_vendortransaction
        (vendor_id, invoice_number, invoice_date, posting_date, amount, currency, description,
         reverses_id, reversed_by, holds_number)
    SELECT vendor_id, invoice_number, invoice_date,
           CASE WHEN posting_date <@ ANY(:moved::daterange[]) THEN :day ELSE posting_date END,
           -amount, currency, :reason, id, :by, false
    FROM staging_ledger_vendortransaction WHERE id = ANY(ARRAY(:chosen)) ORDER BY id
    ON CONFLICT DO NOTHING RETURNING reverses_id
), freed AS (
    UPDATE staging_ledger_vendortransaction SET holds_number = false
    WHERE id = ANY(ARRAY(SELECT reverses_id FROM opposite)) RETURNING source_id
)
SELECT count(*), ARRAY(SELECT source_id FROM freed WHERE source_id IS NOT NULL ORDER BY source_id) FROM opposite
"""
_REVERSE_VOUCHERS = """
WITH opposite AS (
    INSERT INTO staging_ledger_voucher
        (journal, number, posting_date, amount, currency, description, reverses_id, reversed_by, holds_number)
    SELECT journal, number, CASE WHEN posting_date <@ ANY(:moved::daterange[]) THEN :day ELSE posting_date END,
           amount, currency, :reason, id, :by, false
    FROM staging_ledger_voucher WHERE id = ANY(ARRAY(:chosen)) ORDER BY id
    ON CONFLICT DO NOTHING RETURNING id, reverses_id, posting_date
), entries AS (
    INSERT INTO staging_ledger_ledgerentry (voucher_id, account_id, posting_date, debit, credit, currency, description)
    SELECT opposite.id, account_id, opposite.posting_date, credit, debit, currency, description
    FROM opposite, LATERAL (
        SELECT * FROM staging_ledger_ledgerentry WHERE voucher_id = opposite.reverses_id
        OFFSET 0 /* do not flatten */) e
), freed AS (
    UPDATE staging_ledger_voucher SET holds_number = false
    WHERE id = ANY(ARRAY(SELECT reverses_id FROM opposite)) RETURNING source_id
)
SELECT count(*), ARRAY(SELECT source_id FROM freed WHERE source_id IS NOT NULL ORDER BY source_id) FROM opposite
"""
_REVERSE = {VendorTransaction: _REVERSE_TRANSACTIONS, Voucher: _REVERSE_VOUCHERS}


def permission_for(model: Any) -> str:
    return f"staging_ledger.reverse_{model._meta.model_name}"


def standing(postings: Postings) -> Postings:
    """Return the postings that can be reversed: those that are not reversals and have not been reversed."""
    found: Postings = postings.filter(reverses=None).exclude(db.among("pk", _reversed_among(postings)))
    return found


def reversed_ones(postings: Postings) -> Postings:
    found: Postings = postings.model.objects.filter(db.among("pk", _reversed_among(postings)))
    return found


def _reversed_among(postings: Postings) -> Postings:
    """Select the ids of the postings that have been reversed.

    A reversed posting never holds its number, so only the few postings that do not hold theirs are looked up.
    """
    released = postings.filter(holds_number=False, reverses=None).values("pk")
    ids: Postings = postings.model.objects.filter(db.among("reverses", released)).values("reverses")
    return ids


def sums_of(postings: Postings) -> Sums:
    by_currency = postings.order_by().values_list("currency").annotate(Count("pk"), Sum("amount"))
    return Sums(
        sum(count for _currency, count, _total in by_currency),
        {currency: total for currency, _count, total in by_currency},
    )


def in_closed_periods(periods: list[ClosedPeriod]) -> Q:
    return Q(Q(pk=None), *(Q(posting_date__range=(each.start, each.end)) for each in periods), _connector=Q.OR)


def postings_of(source: Import) -> Postings:
    model: Any = next(model for model, kind in KINDS.items() if kind == source.kind)
    return model.objects.filter(db.among("source", kinds[source.kind].rows_of(source).values("pk")))  # type: ignore[no-any-return]


@db.bulk_operation
def reverse(postings: Postings, day: date | None, reason: str, *, by: Actor) -> Effect:
    """Post the opposite of each standing posting on `day`.

    If no day is given, each is reversed on its own posting date, or today if that date lies in a closed period.
    """
    model = postings.model
    by.require(permission_for(model))
    if not reason.strip():
        raise ValidationError(_("Give a reason for reversing."))
    periods = ClosedPeriod.frozen()
    duplicates.lock_invoice_numbers()
    chosen = standing(postings).order_by()
    dated_anew = Q() if day else in_closed_periods(periods)
    # Postings dated within these ranges are reversed on `day`, and the others on their own date. "(,)" is all days.
    moved = ["(,)"] if day else [f"[{period.start},{period.end}]" for period in periods]
    day = day or timezone.localdate()
    if latest := chosen.filter(dated_anew).aggregate(day=Max("posting_date"))["day"]:
        _check_date(day, latest, periods)
    selected, twins = postings.count(), duplicates.twins_of(chosen) if model is VendorTransaction else []
    details = {"day": day, "moved": moved, "reason": reason, "by": by.name}
    [(done, row_ids)] = db.fetch_by_index(_REVERSE[model], chosen=chosen.values("pk"), **details)
    if kind := kind_of(model._meta.get_field("source").related_model):
        history.of_rows(kind, row_ids, "reversed", by=by, reason=reason)
    duplicates.guard_numbers(twins)
    return Effect(_THINGS[model], done, {_("reversed already, or a reversal"): selected - done})


def _check_date(day: date, latest_posting: date, periods: list[ClosedPeriod]) -> None:
    at_most_a_year_ahead(day)
    if period := period_covering(periods, day):
        refusal = _("{day} lies in the closed period {period}. Choose a date in an open one.")
        raise ValidationError(refusal.format(day=calendar_date(day), period=period))
    if day < latest_posting:
        refusal = _("A reversal cannot come before its posting. Choose {day} or later.")
        raise ValidationError(refusal.format(day=calendar_date(latest_posting)))


@transaction.atomic
def reverse_import(source: Import, day: date | None, reason: str, *, by: Actor) -> Effect:
    """Reverse what the import has posted, and discard its other rows, which a re-post would otherwise post later."""
    kind = kinds[source.kind]
    discarded = mending.discard(kind, kind.rows_of(source), reason, by=by).done
    if kind.rows_of(source).filter(status=RowStatus.IN_PROCESSING).exists():
        raise ValidationError(_("This import is being posted. Wait for its job, or cancel that."))
    note = _note(day, reason, by)
    if not Import.objects.filter(pk=source.pk, reversed=False).update(reversed=True, note=note):
        raise ValidationError(_("{source} has been reversed already.").format(source=source))
    history.of_import(source, "reversed", by=by, detail=reason)
    effect = reverse(standing(postings_of(source)), day, reason, by=by)
    remark = ngettext("Discarded {count} unposted row.", "Discarded {count} unposted rows.", discarded)
    return effect._replace(remark=remark.format(count=number(discarded)) if discarded else "")


@project_language()
def _note(day: date | None, reason: str, by: Actor) -> str:
    if day:
        return _("Reversed by {user} as of {day}: {reason}").format(user=by, day=calendar_date(day), reason=reason)
    return _("Reversed by {user}: {reason}").format(user=by, reason=reason)
