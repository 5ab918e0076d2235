"""Each account's debits and credits in a period, and its balance before and after."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db.models import F, Q, Sum

from staging.ledger.models import Account, LedgerEntry


class Balance(NamedTuple):
    # The line of totals has no account.
    account: Account | None
    opening: Decimal
    debit: Decimal
    credit: Decimal

    @property
    def closing(self) -> Decimal:
        return self.opening + self.debit - self.credit


def trial_balance(start: date, end: date) -> dict[str, list[Balance]]:
    """Return, by currency, the balances in account order and then their total. A debit balance is positive."""
    within = Q(posting_date__gte=start)
    sums = (
        LedgerEntry.objects.filter(posting_date__lte=end)
        .values_list("currency", "account")
        .annotate(
            opening=Sum(F("debit") - F("credit"), filter=~within, default=0),
            debits=Sum("debit", filter=within, default=0),
            credits=Sum("credit", filter=within, default=0),
        )
    )
    found = [line for line in sums if any(line[2:])]
    accounts, by_currency = Account.objects.in_bulk(), defaultdict(list)
    for currency, account, *amounts in sorted(found, key=lambda line: (line[0], accounts[line[1]].number)):
        by_currency[currency].append(Balance(accounts[account], *amounts))
    return {currency: [*lines, _total(lines)] for currency, lines in by_currency.items()}


def _total(lines: list[Balance]) -> Balance:
    return Balance(None, *(sum(column, Decimal(0)) for column in zip(*(line[1:] for line in lines), strict=True)))
