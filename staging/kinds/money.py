"""Amounts by currency. They are never added across currencies, and never rounded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from django.utils.translation import gettext as _

from batchjobs.kit.text import number
from staging.readers import currency_digits

Totals = Mapping[str, Decimal]


@dataclass
class Sums:
    """A number of rows, and their totals by currency."""

    rows: int = 0
    totals: dict[str, Decimal] = field(default_factory=dict)

    @property
    def amounts(self) -> str:
        return in_words(self.totals)


def exact(amount: Decimal, currency: str) -> Decimal:
    """Return the amount with the currency's usual decimals, or with as many more as the amount needs."""
    digits = currency_digits(currency)
    usual = amount.quantize(Decimal(1).scaleb(-(2 if digits is None else digits)))
    return (usual if usual == amount else amount.normalize()) + 0


def as_text(totals: Totals) -> dict[str, str]:
    return {currency: f"{exact(amount, currency):f}" for currency, amount in sorted(totals.items())}


def from_text(totals: Mapping[str, str]) -> dict[str, Decimal]:
    return {currency: Decimal(amount) for currency, amount in totals.items()}


def add(*parts: Totals) -> dict[str, Decimal]:
    sums: dict[str, Decimal] = {}
    for part in parts:
        for currency, amount in part.items():
            sums[currency] = sums.get(currency, Decimal(0)) + amount
    return sums


def negated(totals: Totals) -> dict[str, Decimal]:
    return {currency: -amount for currency, amount in totals.items()}


def in_words(totals: Totals) -> str:
    said = [f"{number(exact(amount, currency))} {currency}" for currency, amount in sorted(totals.items()) if currency]
    if "" in totals:
        amount = number(exact(totals[""], ""))
        said.append(_("{amount} with no currency").format(amount=amount) if said else amount)
    return "; ".join(said)


def stored_in_words(totals: Mapping[str, str]) -> str:
    return in_words(from_text(totals))
