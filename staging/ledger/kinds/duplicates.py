"""Finding duplicate invoice numbers. Within one file the order of the lines decides, so timing never picks the winner.

Twins are invoices with the same vendor and number. A lookalike has the same vendor, amount and currency as another
invoice, and the same number except for leading zeros. A transaction "holds" its number if the unique constraint counts
it, and so keeps out any twin. It holds its lookalikes in the same way. A transaction is "standing" if it is not a
reversal and has not been reversed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import CharField, Count, Expression, F, QuerySet, Value, Window
from django.db.models.functions import Cast, Coalesce, Collate, Concat, NullIf
from django.utils.functional import lazy
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import db
from batchjobs.kit.text import first_of
from staging.api import RowError
from staging.ledger.keys import composed, digits_of, name_key, number_key, without_zeros
from staging.ledger.kinds.vendor_match import VendorId
from staging.ledger.models import StagedInvoice, VendorTransaction

CODE, LOOKALIKE = "DUPLICATE_INVOICE", "POSSIBLE_DUPLICATE"
LOOKALIKE_CAUSE = _("The same invoice but for leading zeros in its number")
_lazy_first_of = lazy(first_of, str)

# Finds the duplicates of the chosen transactions that were let through: standing ones with the same number that do not
# hold it, and those with the same amount that do not hold their lookalikes. ORDER BY t.side makes the planner use the
# index of numbers, which alone gives that order. In a table that it believes to be tiny, it might otherwise pick any
# index.
_DUPLICATES_LET_THROUGH = """
SELECT DISTINCT twin.id FROM (:rows) chosen(vendor_id, key, amount), LATERAL (
    (SELECT id FROM staging_ledger_vendortransaction t
     WHERE t.vendor_id = chosen.vendor_id AND t.number_key = chosen.key AND t.side IS NULL AND t.reverses_id IS NULL
       AND NOT EXISTS (SELECT FROM staging_ledger_vendortransaction WHERE reverses_id = t.id)
     ORDER BY t.side OFFSET 0 /* do not flatten */)
    UNION ALL
    (SELECT id FROM staging_ledger_vendortransaction t
     WHERE t.vendor_id = chosen.vendor_id AND NOT t.holds_lookalikes AND t.amount = chosen.amount
     OFFSET 0 /* do not flatten */)) twin
ORDER BY twin.id
"""
# Returns, for each staged row, whether a transaction holds its number, and the number of any posted lookalike. `bare`
# is the number key without its leading zeros.
_POSTED_ALREADY = """
SELECT id, EXISTS (
           SELECT FROM staging_ledger_vendortransaction t WHERE t.vendor_id = c.vendor_id AND t.number_key = c.key
             AND t.side = CASE WHEN c.amount < 0 THEN -1 ELSE 1 END OFFSET 0 /* do not flatten */),
       (SELECT invoice_number FROM (:holders) t(vendor_id, bare, amount, currency, invoice_number)
        WHERE (t.vendor_id, t.bare, t.amount, t.currency) = (c.vendor_id, c.bare, c.amount, c.currency))
FROM (:rows OFFSET 0 /* do not flatten */) c(id, vendor_id, key, bare, amount, currency)
"""


class Line(NamedTuple):
    pk: int
    line: int
    status: str
    number: str
    amount: Decimal | None
    currency: str
    key: str


def staged_key() -> Expression:
    return number_key(composed("invoice_number"))


def invoice_key() -> list[Expression]:
    """Return expressions for an invoice's vendor and number, each of which is null if that part is missing.

    A vendor that does not exist yet is identified by its spelling.
    """
    unknown = NullIf(Concat(Value("?"), name_key("vendor"), output_field=CharField()), Value("?"))
    return [Coalesce(Cast(VendorId(), CharField()), unknown), NullIf(number_key("invoice_number"), Value(""))]


def within_file(rows: QuerySet[StagedInvoice]) -> dict[int, list[RowError]]:
    # A posted row is left to the ledger's constraints, which know whether it has been reversed.
    open_rows = rows.exclude(status__in=["discarded", "processed"]).filter(duplicate_allowed=False).order_by()
    digits = digits_of("invoice_number")
    repeated = open_rows.values(digits=digits).annotate(lines=Count("*")).filter(lines__gt=1)
    if not (numbers := list(repeated.values_list("digits", flat=True))):
        return {}
    vendor, number = invoice_key()
    candidates = open_rows.annotate(who=vendor, key=number, bare=without_zeros(number)).filter(
        db.among(digits, numbers)
    )
    shared = candidates.alias(alike=Window(Count("*"), partition_by=[F("who"), F("bare")])).filter(alike__gt=1)
    alike = defaultdict(list)
    columns = ("pk", "source_line", "status", "invoice_number", "amount", "currency", "key")
    for who, bare, *cells in shared.order_by("pk").values_list("who", "bare", *columns):
        if who and (line := Line(*cells)).key:
            is_credit_note = (line.amount or 0) < 0
            alike[who, bare, is_credit_note].append(line)
    return {pk: [error] for lines in alike.values() for pk, error in _judge(lines).items()}


def posted_already(rows: QuerySet[StagedInvoice]) -> dict[int, tuple[bool, str | None]]:
    """Return, by row id, whether the ledger has the row's number, and the number of any lookalike in the ledger."""
    holders = VendorTransaction.objects.filter(holds_number=True, holds_lookalikes=True)
    bare, own = Collate(without_zeros("number_key"), "C"), ("amount", "currency")
    found = db.fetch_by_index(
        _POSTED_ALREADY,
        rows=rows.order_by().values_list("pk", VendorId(), staged_key(), without_zeros(staged_key()), *own),
        holders=holders.values_list("vendor", bare, *own, "invoice_number"),
    )
    return {pk: (is_there, lookalike) for pk, is_there, lookalike in found}


def lock_invoice_numbers() -> None:
    """Make reversals and postings of allowed duplicates take turns, because both change who holds a number."""
    db.lock("staging_ledger", "invoice numbers")


def twins_of(transactions: QuerySet[VendorTransaction]) -> list[int]:
    """Return the ids of the allowed duplicates of these transactions, which do not hold their numbers."""
    numbers = transactions.order_by().values_list("vendor", "number_key", "amount")
    return [pk for (pk,) in db.fetch_by_index(_DUPLICATES_LET_THROUGH, rows=numbers)]


def guard_numbers(twins: list[int]) -> None:
    """Let each twin hold its number and lookalikes if no other transaction does, to stop further duplicates."""
    for pk in twins:
        twin = VendorTransaction.objects.filter(pk=pk, reversals=None)
        for holds_lookalikes in (False, True):
            with suppress(IntegrityError), transaction.atomic():
                twin.update(holds_number=True, holds_lookalikes=holds_lookalikes)


def _judge(alike: list[Line]) -> dict[int, RowError]:
    errors: dict[int, RowError] = {}
    for twins in _grouped(alike, lambda line: line.key):
        errors |= _judge_twins(twins)
    for lookalikes in _grouped(
        [line for line in alike if line.pk not in errors], lambda line: (line.amount, line.currency)
    ):
        first = _winner(lookalikes)
        message = format_lazy(
            _("Invoice {number} on line {line} of the same file is the same but for leading zeros."),
            number=first.number,
            line=first.line,
        )
        errors |= {
            line.pk: RowError(LOOKALIKE, message, cause=LOOKALIKE_CAUSE) for line in lookalikes if line is not first
        }
    return errors


def _grouped(lines: list[Line], by: Callable[[Line], object]) -> Iterator[list[Line]]:
    groups = defaultdict(list)
    for line in lines:
        groups[by(line)].append(line)
    return (group for group in groups.values() if len(group) > 1)


def _winner(lines: list[Line]) -> Line:
    """Return the line that wins: one that is being posted already, or else the earliest."""
    return next((line for line in lines if line.status == "in_processing"), lines[0])


def _judge_twins(lines: list[Line]) -> dict[int, RowError]:
    if len({(line.amount, line.currency) for line in lines}) > 1:
        message = _(
            "Invoice {number} stands on lines {lines} with different amounts. "
            "If these are the lines of one invoice, import the file with the option to group lines."
        )
        places = _lazy_first_of([line.line for line in lines], 10)
        error = RowError(
            CODE,
            format_lazy(message, number=lines[0].number, lines=places),
            cause=_("One invoice number on several lines, with different amounts"),
        )
        return dict.fromkeys((line.pk for line in lines), error)
    first = _winner(lines)
    error = RowError(
        CODE,
        format_lazy(
            _("Invoice {number} is on line {line} of the same file too."), number=first.number, line=first.line
        ),
        cause=_("A line that is in its file twice"),
    )
    return {line.pk: error for line in lines if line is not first}
