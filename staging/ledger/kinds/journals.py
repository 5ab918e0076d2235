import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from django.utils.translation import gettext_noop

from batchjobs.kit import db, watched
from batchjobs.kit.language import Words
from batchjobs.kit.text import lazy_number
from staging.api import ERASED, DocumentKind, RowError, admin_url
from staging.ledger import master_data, voucher_numbers
from staging.ledger.kinds.common import closed_on, link_to_periods
from staging.ledger.kinds.journal_headers import SYNONYMS
from staging.ledger.models import Account, ClosedPeriod, LedgerEntry, StagedVoucher, StagedVoucherLine, Voucher
from staging.ledger.models.journals import voucher_key

# Posts a chunk of vouchers with their entries, and returns only those that were not posted, in the shape of `Rejected`.
# Checking and posting are one statement, so the reasons that are reported are the ones that stopped the voucher. It has
# no joins, whose plans would depend on statistics. It inserts in key order, because two chunks with the same numbers
# would otherwise deadlock. `first_date` is the date that a redated voucher arrived with. Comparing that date too
# catches a second copy of a voucher that was moved into another year, for example out of a closed period.
_POST_VOUCHERS = """
WITH staged AS (
    SELECT *, (:first_dates::jsonb ->> id::text)::date AS first_date,
           (lpad((extract(year FROM day) - (to_char(day, 'MM-DD') < :year_starts)::int)::text, 4, '0')
            || '-' || :year_starts)::date AS year_start
    FROM (:rows) s(id, journal, number, day, currency, journal_key, number_key)
), checked AS MATERIALIZED (
    SELECT *, day <@ ANY(:closed::daterange[]) AS closed, EXISTS (
        SELECT FROM (:holders) v(journal_key, number_key, day, first_date)
        WHERE (v.journal_key, v.number_key) = (s.journal_key, s.number_key)
          AND (v.day >= s.year_start AND v.day < s.year_start + interval '1 year'
               OR coalesce(v.first_date, v.day) = coalesce(s.first_date, s.day))
        OFFSET 0 /* do not flatten */) AS is_posted
    FROM staged s, LATERAL (
        SELECT coalesce(sum(debit), 0) AS debits, coalesce(sum(credit), 0) AS credits, count(*) AS lines,
               json_agg(json_build_array(id, account, blocked, debit IS NULL AND credit IS NULL) ORDER BY id)
                   FILTER (WHERE blocked IS NOT FALSE OR debit IS NULL AND credit IS NULL)::text AS faulty
        FROM (SELECT *, (SELECT blocked FROM staging_ledger_account WHERE number = l.account) AS blocked
              FROM staging_ledger_stagedvoucherline l WHERE document_id = s.id OFFSET 0 /* do not flatten */) l) sums
), judged AS (
    SELECT *, lines > 0 AND debits = credits AND faulty IS NULL AND closed IS NOT TRUE AND currency <> '' AS is_sound
    FROM checked
), posted AS (
    INSERT INTO staging_ledger_voucher
        (source_id, journal, number, posting_date, amount, currency, year_start, first_date)
    SELECT id, journal, number, day, debits, currency, year_start, first_date
    FROM judged WHERE is_sound AND NOT is_posted
    ORDER BY journal_key COLLATE "C", number_key COLLATE "C", year_start, id
    ON CONFLICT DO NOTHING RETURNING id, source_id, posting_date, currency
), entries AS (
    INSERT INTO staging_ledger_ledgerentry
        (voucher_id, account_id, posting_date, debit, credit, currency, description, source_line)
    SELECT p.id, (SELECT id FROM staging_ledger_account WHERE number = l.account), p.posting_date,
           coalesce(l.debit, 0), coalesce(l.credit, 0), p.currency, l.description, l.source_line
    FROM posted p, LATERAL (
        SELECT * FROM staging_ledger_stagedvoucherline WHERE document_id = p.source_id OFFSET 0 /* do not flatten */) l
    ORDER BY p.id, l.id
)
SELECT id, journal, number, day, currency, debits, credits, lines, faulty, is_sound OR is_posted
FROM judged WHERE id NOT IN (SELECT source_id FROM posted)
"""


class Rejected(NamedTuple):
    id: int
    journal: str
    number: str
    day: date
    currency: str
    debits: Decimal
    credits: Decimal
    lines: int
    # This is a JSON list with an item for each faulty line: [line id, account, blocked, has no amount]. `blocked` is
    # null if the account does not exist.
    faulty: str | None
    duplicate: bool


class Journals(DocumentKind):
    name = "journals"
    model, line_model = StagedVoucher, StagedVoucherLine
    key = ("journal", "voucher")
    money = "debit"
    synonyms = SYNONYMS
    import_flags = {"create_accounts": _("Create the accounts that do not exist yet.")}

    def post_many(self, rows: QuerySet[StagedVoucher]) -> dict[int, list[RowError]]:
        periods = ClosedPeriod.frozen()
        copied = ("pk", "journal", "voucher", "posting_date", "currency")
        holders = Voucher.objects.filter(holds_number=True)
        rejected = db.fetch_by_index(
            _POST_VOUCHERS,
            rows=rows.order_by().values_list(*copied, *voucher_key("journal", "voucher")),
            holders=holders.values_list(*voucher_key("journal", "number"), "posting_date", "first_date"),
            year_starts=voucher_numbers.first_day_of_year(),
            first_dates=json.dumps(voucher_numbers.first_dates(rows)),
            closed=[f"[{period.start},{period.end}]" for period in periods],
        )
        return {row.id: list(_reasons(row, periods)) for row in map(Rejected._make, rejected)}

    def screen(self, rows: QuerySet[StagedVoucher]) -> dict[int, list[RowError]]:
        """Return the errors of the vouchers that do not balance. That depends only on the file, so a preview can show
        it.

        `post_many` writes nothing for such a voucher, and gives all its reasons. A voucher that is being re-posted is
        left to its job.
        """
        new = rows.filter(status="to_be_processed", chosen_for_job=None)
        lines = StagedVoucherLine.objects.filter(document=OuterRef("pk")).order_by().values("document")
        balance = lines.annotate(balance=Sum("debit", default=0) - Sum("credit", default=0)).values("balance")
        unbalanced = new.alias(balance=Subquery(balance)).exclude(balance=0).order_by("pk").values_list("pk")
        ids = [pk for (pk,) in db.fetch_by_index(":unbalanced", unbalanced=unbalanced)]
        return self.post_many(db.with_ids(StagedVoucher.objects.all(), ids)) if ids else {}

    def after_import(self, rows: QuerySet[StagedVoucher], flags: set[str]) -> dict[str, list[str]]:
        if "create_accounts" not in flags:
            return {}
        numbers = _missing_accounts(rows)
        twins = master_data.twins(Account, "number", numbers)
        new = [number for number in numbers if number not in twins]
        with watched.changes_among(Account.objects.filter(db.among("number", new))):
            Account.objects.bulk_create((Account(number=each) for each in new), ignore_conflicts=True, batch_size=5000)
        return {"accounts": new}

    def postings(self, row: StagedVoucher) -> Iterable[Voucher]:
        posted = list(Voucher.objects.filter(source=row))
        return [*posted, *Voucher.objects.filter(reverses__in=posted)]

    def posted_totals(self) -> Mapping[str, Decimal]:
        standing = Sum("amount", filter=Q(holds_number=True), default=0)
        return dict(Voucher.objects.values_list("currency").annotate(total=standing))

    def mend_link(
        self, code: str, row: StagedVoucher, line: StagedVoucherLine | None = None
    ) -> tuple[Words, str] | None:
        if code == "PERIOD_CLOSED":
            return link_to_periods()
        if not line or code not in ("ACCOUNT_NOT_FOUND", "ACCOUNT_BLOCKED"):
            return None
        if account := Account.objects.filter(number=line.account).first():
            if not account.blocked:
                return None
            return _("Open the account"), admin_url("staging_ledger_account_change", account.pk)
        return _("Add the account"), f"{admin_url('staging_ledger_account_add')}?{urlencode({'number': line.account})}"

    def erase(self, rows: QuerySet[Any]) -> None:
        posted = list(Voucher.objects.filter(source__in=rows).values_list("pk", flat=True))
        reversals = Voucher.objects.filter(reverses__in=posted).values_list("pk", flat=True)
        Voucher.objects.filter(reverses__in=posted).exclude(description="").update(description=ERASED)
        LedgerEntry.objects.filter(voucher__in=[*posted, *reversals]).exclude(description="").update(description=ERASED)

    def verify(self) -> Iterable[tuple[str, QuerySet[Any]]]:
        yield from super().verify()
        yield "vouchers that no row posted", Voucher.objects.filter(source=None, reverses=None)
        sums = Voucher.objects.alias(debits=Sum("entries__debit", default=0), credits=Sum("entries__credit", default=0))
        yield "vouchers whose entries do not add up", sums.exclude(debits=F("amount"), credits=F("amount"))
        lines = StagedVoucherLine.objects.filter(document=OuterRef("source")).order_by().values("document")
        entries = LedgerEntry.objects.filter(voucher=OuterRef("pk")).values("voucher")
        staged, posted = (Subquery(each.annotate(n=Count("*")).values("n")[:1]) for each in (lines, entries))
        sizes = Voucher.objects.exclude(source=None).alias(staged=staged, posted=posted)
        yield (
            "vouchers with another number of entries than lines",
            sizes.filter(~Q(staged=F("posted")) | Q(posted=None)),
        )


def new_accounts(rows: QuerySet[StagedVoucher], flags: set[str]) -> dict[str, list[str]]:
    heading = (
        gettext_noop("New accounts, which approving creates")
        if "create_accounts" in flags
        else gettext_noop("New accounts, which do not exist")
    )
    return {heading: _missing_accounts(rows)}


def _missing_accounts(rows: QuerySet[StagedVoucher]) -> list[str]:
    # A line with no readable amount may have its cells in the wrong columns, so its account could be any text.
    lines = StagedVoucherLine.objects.filter(document__in=rows).exclude(debit=None, credit=None)
    with db.hash_joins_preferred():
        named = set(lines.exclude(account="").order_by().values_list("account", flat=True).distinct())
    return sorted(named.difference(Account.objects.filter(db.among("number", named)).values_list("number", flat=True)))


def _reasons(row: Rejected, periods: list[ClosedPeriod]) -> Iterator[RowError]:
    for line, account, blocked, is_empty in json.loads(row.faulty or "[]"):
        if blocked is None:
            yield RowError(
                "ACCOUNT_NOT_FOUND", format_lazy(_("Account {account} not found"), account=account), line=line
            )
        elif blocked:
            yield RowError(
                "ACCOUNT_BLOCKED", format_lazy(_("Account {account} is blocked"), account=account), line=line
            )
        if is_empty:
            yield RowError("INVALID_VALUE", _("The line has neither a debit nor a credit"), line=line)
    if not (row.lines and row.currency):
        yield RowError("INVALID_VALUE", _("A voucher needs lines and a currency"))
    if row.debits != row.credits:
        debits, credits, gap = map(_plain, (row.debits, row.credits, abs(row.debits - row.credits)))
        message = format_lazy(
            _("The debits are {debits} and the credits {credits} {currency}, which differ by {difference}"),
            debits=debits,
            credits=credits,
            currency=row.currency,
            difference=gap,
        )
        yield RowError("UNBALANCED", message, cause=_("The debits and the credits differ"))
    yield from closed_on(row.day, periods)
    if row.duplicate:
        words = (
            _("Voucher {number} of journal {journal} has been posted already")
            if row.journal
            else _("Voucher {number} has been posted already")
        )
        message = format_lazy(words, number=row.number, journal=row.journal)
        yield RowError("DUPLICATE_VOUCHER", message, cause=_("The voucher has been posted already"))


def _plain(amount: Decimal) -> Words:
    return lazy_number(Decimal(f"{amount:.4f}".removesuffix("0").removesuffix("0")))
