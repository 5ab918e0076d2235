"""Numbers as people write them."""

import re
from decimal import Decimal
from typing import NamedTuple

from .contract import Column
from .currencies import VAGUE_SIGNS, currency_named
from .grid import NumberCell
from .messages import Unreadable

MARKS = (".", ",")
MOST_WHOLE_DIGITS = 18  # what a 64-bit integer holds, for columns that declare no limit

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
    symbol: str  # the currency sign or code written with it


def parse_number(cell: str, mark: str) -> Number | None:
    if isinstance(cell, NumberCell):
        mark = "."
    text = (cell if cell.isascii() else cell.translate(TYPOGRAPHY)).strip().removeprefix("'")
    parts = PARTS.fullmatch(text) if len(text) < 100 else None
    if parts is None:
        symbol = text.replace("-", "").strip().upper()
        return Number(Decimal(0), symbol) if 0 < text.count("-") <= 2 and _is_symbol(symbol) else None
    before, body, after = parts.groups()
    punctuation = "".join(PUNCTUATION.findall(before + after))
    symbol = PUNCTUATION.sub("", f"{before} {after}").strip().upper()
    digits = DIGITS[mark].fullmatch(body)
    if digits is None or punctuation not in SIGNS or not _is_symbol(symbol) or ")" in before or "(" in after:
        return None
    whole = digits["whole"] if digits["whole"].isdigit() else re.sub("[^0-9]", "", digits["whole"])
    value = Decimal(f"{SIGNS[punctuation]}{whole or 0}.{digits['fraction'] or ''}")
    return Number(value or value.copy_abs(), symbol)


def _is_symbol(text: str) -> bool:
    return not text or text in VAGUE_SIGNS or currency_named(text) is not None


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) for mark in MARKS)


def any_number(cell: str) -> Decimal:
    """For a hint, and never for a value: under either decimal mark, and zero if the cell has no number."""
    number = parse_number(cell, ".") or parse_number(cell, ",")
    return number.value if number else Decimal(0)


def read_number(cell: str, mark: str) -> Number:
    if number := parse_number(cell, mark):
        return number
    if is_number(cell):
        raise Unreadable(f'is not a number with "{mark}" as the decimal mark')
    raise Unreadable("is not a number")


def whole_digits(column: Column) -> int:
    return MOST_WHOLE_DIGITS if column.max_digits is None else column.max_digits - (column.decimal_places or 0)


def plain_pattern(column: Column, mark: str, places: int | None) -> re.Pattern[str]:
    """Cells that Decimal() reads as they stand and that break no limit: nearly all, in a file made by a program."""
    if whole_digits(column) < 1:
        return re.compile("0")
    fraction = rf"(?:\.[0-9]{{1,{places or ''}}})?" if mark == "." and places != 0 else ""
    return re.compile(rf"(?:-(?=[0.]*[1-9]))?[0-9]{{1,{whole_digits(column)}}}{fraction}")


def fit(value: Decimal, cell: str, column: Column, places: int | None, too_precise: str) -> Decimal:
    """The same value within the column's digits. Only a workbook's float noise is ever rounded away."""
    whole, _, fraction = format(value, "f").partition(".")
    if places is not None and len(fraction) > places:
        rounded = Decimal(format(value, f".{places}f"))
        noise = Decimal(10) ** -max(places + 5, 7) if isinstance(cell, NumberCell) else 0
        if abs(value - rounded) > noise:
            raise Unreadable(too_precise)
        value = rounded or rounded.copy_abs()
        whole = format(value, "f").partition(".")[0]
    if len(whole.lstrip("-0")) > whole_digits(column):
        raise Unreadable(f"is too large: it may have {whole_digits(column)} digits before the decimal mark")
    return value
