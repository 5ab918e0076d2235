"""Currency codes, their minor digits, and the signs that stand for them."""

import re
from functools import cache

from babel.core import get_global
from babel.numbers import get_currency_precision

OLDEST_YEAR = 2015  # A currency that was withdrawn since then may still be in books that are kept.
SIGNS = {"£": "GBP", "€": "EUR", "₹": "INR", "US$": "USD", "A$": "AUD", "CA$": "CAD", "NZ$": "NZD", "R$": "BRL"}
WORDS = {
    "EUR": ("EURO", "EUROS", "EURO'S"),
    "GBP": ("STERLING", "POUND STERLING", "POUNDS STERLING", "BRITISH POUND", "BRITISH POUNDS", "STG"),
    "USD": ("US DOLLAR", "US DOLLARS", "US-DOLLAR", "U.S. DOLLAR", "U.S. DOLLARS"),
    "CHF": ("SWISS FRANC", "SWISS FRANCS", "SCHWEIZER FRANKEN", "SFR", "SFR."),
    "PLN": ("ZŁ", "ZLOTY", "ZŁOTY"),
    "CZK": ("KČ",),
}
_SPELLINGS = SIGNS | {word: code for code, words in WORDS.items() for word in words}
VAGUE_SIGNS = {  # Each of these signs is shared by several currencies.
    "$": ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP", "UYU"),
    "¥": ("JPY", "CNY"),
    **dict.fromkeys(("KR", "KR."), ("DKK", "ISK", "NOK", "SEK")),
}
# In a workbook's number format, this matches padding, a sign with its locale, any other bracket, or literal text.
_FORMAT_PARTS = re.compile(r'[_*].|\[\$([^\]-]*)(?:-(\w+))?[^\]]*\]|\[[^\]]*\]|"([^"]*)"|((?:\\\S)+|[£€₹$¥])')
_DOLLAR_BY_LOCALE = {"409": "USD", "1009": "CAD", "C0C": "CAD", "C09": "AUD", "1409": "NZD", "80A": "MXN"}

# Babel gives the digits that shops display. These currencies have more in ISO 4217, and invoices use them.
LEDGER_DIGITS = {"IQD": 3} | dict.fromkeys(
    ("AFN", "ALL", "COP", "HUF", "IDR", "IRR", "KPW", "LAK", "LBP", "MGA", "MMK", "PKR", "RSD", "SOS", "SYP", "YER"), 2
)


@cache
def _digits_by_code() -> dict[str, int]:
    """Return the decimals of recent currencies. Babel also knows old codes such as DEM, which now mean other things."""
    uses = (use for of_territory in get_global("territory_currencies").values() for use in of_territory)
    codes = {code for code, _, ended, _ in uses if ended is None or ended[0] >= OLDEST_YEAR}
    codes -= {"XXX", "XTS"}  # These stand for "no currency" and for tests.
    return {code: get_currency_precision(code) for code in codes} | LEDGER_DIGITS


def currency_digits(code: str) -> int | None:
    """The number of decimals that the currency has, or None if this is not a currency code."""
    return _digits_by_code().get(code.upper())


def currency_named(text: str) -> str | None:
    """The one currency that a code, a sign or a word stands for."""
    text = text.strip().upper()
    return text if text in _digits_by_code() else _SPELLINGS.get(text)


def may_stand_for(symbol: str, code: str) -> bool:
    """Whether a sign, word or code can mean this currency, or any currency if `code` is empty."""
    meant = VAGUE_SIGNS.get(symbol) or tuple(filter(None, [currency_named(symbol)]))
    return code.upper() in meant if code else bool(meant)


def currency_in_format(number_format: str) -> str:
    """The code of the currency that a workbook's number format shows, or its sign if several have that."""
    for tagged, locale, quoted, literal in _FORMAT_PARTS.findall(number_format):
        text = (tagged or quoted or literal.replace("\\", "")).strip().upper()
        if text == "$" and locale.upper() in _DOLLAR_BY_LOCALE:
            return _DOLLAR_BY_LOCALE[locale.upper()]
        if text in VAGUE_SIGNS or currency_named(text):
            return currency_named(text) or text
    return ""
