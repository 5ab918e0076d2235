"""Currency codes, their minor digits, and the signs that stand for them."""

from functools import cache

from babel.numbers import get_currency_precision, list_currencies

SIGNS = {"£": "GBP", "€": "EUR", "₹": "INR", "US$": "USD", "A$": "AUD", "CA$": "CAD", "NZ$": "NZD", "R$": "BRL"}
VAGUE_SIGNS = ("$", "¥", "KR", "KR.")  # each is shared by several currencies

# Babel gives the digits that shops display. These currencies have more in ISO 4217, and invoices use them.
LEDGER_DIGITS = {"IQD": 3} | dict.fromkeys(
    ("AFN", "ALL", "COP", "HUF", "IDR", "IRR", "KPW", "LAK", "LBP", "MGA", "MMK", "PKR", "RSD", "SOS", "SYP", "YER"), 2
)


@cache
def _digits_by_code() -> dict[str, int]:
    codes = list_currencies() - {"XXX", "XTS"}  # "no currency" and "for testing"
    return {code: get_currency_precision(code) for code in codes} | LEDGER_DIGITS


def currency_digits(code: str) -> int | None:
    """The number of decimals that the currency has, or None if this is not a currency code."""
    return _digits_by_code().get(code.upper())


def currency_named(text: str) -> str | None:
    """The one currency that a code or a sign stands for."""
    text = text.strip().upper()
    return text if text in _digits_by_code() else SIGNS.get(text)
