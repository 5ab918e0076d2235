"""Recognising a code that a spreadsheet has damaged by taking it for a number or a date."""

import re
from collections import Counter
from decimal import Decimal

from batchjobs.kit.spelling.dates import SERIAL, is_date, month_named, parse_datetime, split_time

_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([Ee][-+]?[0-9]{1,3})?")
_EXACT_DIGITS = 15


def is_damaged_form(original: str, text: str) -> bool:
    """Whether a spreadsheet would turn the original into this text: 00042 into 42, or 3-4 into 04-Mar."""
    return original != text and (_became_a_number(original, text) or _became_a_date(original, text))


def _became_a_number(original: str, text: str) -> bool:
    if not (_NUMBER.fullmatch(original) and _NUMBER.fullmatch(text)):
        return False
    before, after = (Decimal(each.replace(",", ".")) for each in (original, text))
    # A text such as 1.23457E+15 shows only the first digits of the original.
    if "e" in text.lower():
        return Decimal(f"{before:.{len(after.as_tuple().digits) - 1}e}") == after
    if before == after:
        return len(text) < len(original) or "e" in original.lower()
    return len(original) == len(text) > _EXACT_DIGITS and text == original[:_EXACT_DIGITS].ljust(len(text), "0")


def _became_a_date(original: str, text: str) -> bool:
    before, after = _date_parts(original), _date_parts(split_time(text)[0])
    if SERIAL.fullmatch(text) and (day := parse_datetime(text, "dmy")):
        after = [day.day, day.month, day.year % 100]
    elif not (is_date(text) or re.search(r"[^\W\d_]", text)):
        return False
    return len(before) > 1 and Counter(before) <= Counter(after)


def _date_parts(text: str) -> list[int]:
    """Return the numbers that could be a day, month and year, in any order, or [] if the text holds anything else."""
    parts = []
    for word in re.findall(r"[0-9]+|[^\W\d_]+|[^-/. ]", text.lower()):
        if re.fullmatch(r"[0-9]{1,4}", word):
            parts.append(int(word) % 100)
        elif len(word) > 2 and month_named(word):
            parts.append(month_named(word))
        else:
            return []
    return parts if len(parts) <= 3 else []
