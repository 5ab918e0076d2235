"""Numbers as people write them."""

import re
from decimal import Decimal
from typing import NamedTuple

MARKS = (".", ",")
TYPOGRAPHY = str.maketrans(
    dict.fromkeys("−‐‑‒–—﹣－", "-")
    | dict.fromkeys("\xa0\u202f\u2009\u2007", " ")
    | {"’": "'", "\u200e": "", "\u200f": ""}
)
PARTS = re.compile(r"([^0-9]*?)([.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[.,]-{1,2}|\.)?)([^0-9]*)")
SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
PUNCTUATION = re.compile(r"[-+()]")


def _digits_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<gap>[{thousands}' ])(?:[0-9]{{3}}(?P=gap))*[0-9]{{3}}"
    lakhs = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    whole = f"[0-9]*|{grouped}|{lakhs}" if mark == "." else f"[0-9]*|{grouped}"
    return re.compile(rf"(?P<whole>{whole})(?:[{mark}](?:(?P<fraction>[0-9]*)|-+))?")


DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


class Number(NamedTuple):
    value: Decimal
    symbol: str  # Whatever stands before or after the digits, such as a currency's sign. It is in capitals.


def parse(text: str, mark: str) -> Number | None:
    """The number that the text holds if `mark` is its decimal mark. A dash alone is zero, as in accounts."""
    text = (text if text.isascii() else text.translate(TYPOGRAPHY)).strip().removeprefix("'")
    parts = PARTS.fullmatch(text) if len(text) < 100 else None
    if parts is None:
        return Number(Decimal(0), text.replace("-", "").strip().upper()) if 0 < text.count("-") <= 2 else None
    before, body, after = parts.groups()
    punctuation = "".join(PUNCTUATION.findall(before + after))
    digits = DIGITS[mark].fullmatch(body)
    if digits is None or punctuation not in SIGNS or ")" in before or "(" in after:
        return None
    whole = digits["whole"] if digits["whole"].isdigit() else re.sub("[^0-9]", "", digits["whole"])
    value = Decimal(f"{SIGNS[punctuation]}{whole or 0}.{digits['fraction'] or ''}")
    return Number(value or value.copy_abs(), PUNCTUATION.sub("", f"{before} {after}").strip().upper())


def unambiguous(value: Decimal | float) -> str:
    """A spelling that has one reading only. 1.125 gets a fourth decimal, since it could be over a thousand."""
    text = f"{Decimal(str(value)):f}"
    return f"{text}0" if len(text.partition(".")[2]) == 3 else text
