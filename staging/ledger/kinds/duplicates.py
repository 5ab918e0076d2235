"""Duplicate invoice numbers. Within one file they are settled by line, so that timing never picks the winner."""

from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import CharField, Count, Expression, QuerySet, Value
from django.db.models.functions import Cast, Coalesce, Concat, NullIf

from batchjobs.kit import db
from batchjobs.kit.text import first_of
from staging.api import RowError
from staging.ledger.keys import name_key, number_key
from staging.ledger.kinds.vendor_match import VendorId
from staging.ledger.models import StagedInvoice, VendorTransaction

CODE = "DUPLICATE_INVOICE"

_STANDING_WITHOUT_NUMBER = """
SELECT DISTINCT twin.id FROM ({rows}) chosen(vendor_id, key), LATERAL (
    SELECT id FROM staging_ledger_vendortransaction t
    WHERE t.vendor_id = chosen.vendor_id AND t.number_key = chosen.key AND t.side IS NULL AND t.reverses_id IS NULL
      AND NOT EXISTS (SELECT FROM staging_ledger_vendortransaction WHERE reverses_id = t.id) OFFSET 0) twin
ORDER BY twin.id
"""


class Line(NamedTuple):
    pk: int
    line: int
    status: str
    number: str
    amount: Decimal | None
    currency: str


def invoice_key() -> list[Expression]:
    """Null where a part is missing. A vendor that is not known yet goes by its spelling."""
    unknown = NullIf(Concat(Value("?"), name_key("vendor"), output_field=CharField()), Value("?"))
    return [Coalesce(Cast(VendorId(), CharField()), unknown), NullIf(number_key("invoice_number"), Value(""))]


def within_file(rows: QuerySet[StagedInvoice]) -> dict[int, list[RowError]]:
    # A posted row is left to the ledger's constraint, which knows whether it has been reversed.
    open_rows = rows.exclude(status__in=["discarded", "processed"]).filter(duplicate_allowed=False).order_by()
    repeated = (
        open_rows.values(key=number_key("invoice_number"))
        .annotate(lines=Count("*"))
        .filter(lines__gt=1)
        .values_list("key", flat=True)
    )
    if not (numbers := list(repeated)):
        return {}
    vendor, number = invoice_key()
    candidates = open_rows.annotate(who=vendor, key=number).filter(db.among(number_key("invoice_number"), numbers))
    twins = defaultdict(list)
    columns = ("pk", "source_line", "status", "invoice_number", "amount", "currency")
    for who, key, *cells in candidates.order_by("pk").values_list("who", "key", *columns):
        if who and key:
            line = Line(*cells)
            is_credit_note = (line.amount or 0) < 0
            twins[who, key, is_credit_note].append(line)
    return {pk: [error] for lines in twins.values() if len(lines) > 1 for pk, error in _judge(lines).items()}


def hold_numbers_still() -> None:
    """Reversals and postings of let-through duplicates take turns, since each decides by what the other leaves."""
    db.lock("staging_ledger", "invoice numbers")


def twins_of(transactions: QuerySet[VendorTransaction]) -> list[int]:
    """The standing transactions with these numbers that do not hold them: duplicates that were let through."""
    numbers = transactions.order_by().values_list("vendor", "number_key")
    return [pk for (pk,) in db.fetch(_STANDING_WITHOUT_NUMBER, rows=numbers)]


def guard_numbers(twins: list[int]) -> None:
    """Each takes its number if no other holds it, so that a further duplicate is still stopped."""
    for twin in twins:
        with suppress(IntegrityError), transaction.atomic():
            VendorTransaction.objects.filter(pk=twin, reversals=None).update(holds_number=True)


def _judge(lines: list[Line]) -> dict[int, RowError]:
    if len({(line.amount, line.currency) for line in lines}) > 1:
        places = first_of((line.line for line in lines), 10)
        error = RowError(
            CODE,
            f"Invoice {lines[0].number} stands on lines {places} with different amounts. "
            "If these are the lines of one invoice, import the file with --group-lines.",
            cause="One invoice number on several lines, with different amounts",
        )
        return dict.fromkeys((line.pk for line in lines), error)
    first = next((line for line in lines if line.status == "in_processing"), lines[0])
    error = RowError(
        CODE,
        f"Invoice {first.number} is on line {first.line} of the same file too.",
        cause="A line that is in its file twice",
    )
    return {line.pk: error for line in lines if line is not first}
