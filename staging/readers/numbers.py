"""The numbers in cells, and the limits of their columns."""

import re
from decimal import Decimal

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit.spelling import numbers
from batchjobs.kit.spelling.dates import is_date
from batchjobs.kit.spelling.numbers import MARKS, Number
from staging.readers.contract import Column
from staging.readers.currencies import VAGUE_SIGNS, currency_digits, currency_named
from staging.readers.formats.grid import NumberCell
from staging.readers.messages import Unreadable

FRACTION = re.compile(r"\d[.,]\d{1,2}\b\D*$")
MOST_WHOLE_DIGITS = 18  # A column that declares no limit may have as many digits as a 64-bit integer holds.


def parse_number(cell: str, mark: str) -> Number | None:
    """Return the cell's number, or None if it has none or if anything but a currency stands beside the number."""
    number = numbers.parse(cell, "." if isinstance(cell, NumberCell) else mark)
    if number and (not number.symbol or number.symbol in VAGUE_SIGNS or currency_named(number.symbol)):
        return number
    return None


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) for mark in MARKS)


def has_fraction(cell: str) -> bool:
    """Whether the cell is a number with one or two decimals, as amounts are and codes are not."""
    return bool(FRACTION.search(cell)) and is_number(cell)


def is_written_date(cell: str) -> bool:
    """Whether the cell is a date, and not merely a number that could be a spreadsheet's count of days."""
    return is_date(cell) and (not is_number(cell) or (cell.isdigit() and len(cell) == 8))


def any_number(cell: str) -> Decimal:
    """Return the cell's number under either decimal mark, or zero. Use it as evidence only, never as a row's value."""
    number = parse_number(cell, ".") or parse_number(cell, ",")
    return number.value if number else Decimal(0)


def read_number(cell: str, mark: str) -> Number:
    if number := parse_number(cell, mark):
        return number
    if is_number(cell):
        raise Unreadable(
            _('Column {column} holds {cell}, which is not a number with "{mark}" as the decimal mark.'), mark=mark
        )
    raise Unreadable(_("Column {column} holds {cell}, which is not a number."))


def whole_digits(column: Column) -> int:
    return MOST_WHOLE_DIGITS if column.max_digits is None else column.max_digits - (column.decimal_places or 0)


def plain_pattern(column: Column, mark: str, places: int | None) -> re.Pattern[str]:
    """Return a pattern for the cells that Decimal() can read directly and that break no limit, as most cells do."""
    if whole_digits(column) < 1:
        return re.compile("0")
    fraction = rf"(?:\.[0-9]{{1,{places or ''}}})?" if mark == "." and places != 0 else ""
    return re.compile(rf"(?:-(?=[0.]*[1-9]))?[0-9]{{1,{whole_digits(column)}}}{fraction}")


def fit(value: Decimal, cell: str, column: Column, places: int | None, currency: str | None = None) -> Decimal:
    """Return the value within the column's digits, or raise Unreadable. Only a workbook's float noise is rounded."""
    whole, _point, fraction = format(value, "f").partition(".")
    if places is not None and len(fraction) > places:
        rounded = Decimal(format(value, f".{places}f"))
        noise = Decimal(10) ** -max(places + 5, 7) if isinstance(cell, NumberCell) else 0
        if abs(value - rounded) > noise:
            raise _too_precise(column, places, currency)
        value = rounded or rounded.copy_abs()
        whole = format(value, "f").partition(".")[0]
    if len(whole.lstrip("-0")) > (digits := whole_digits(column)):
        raise Unreadable(
            ngettext(
                "Column {column} holds {cell}, which is too large: it may have {count} digit before the decimal mark.",
                "Column {column} holds {cell}, which is too large: it may have {count} digits before the decimal mark.",
                digits,
            ),
            count=digits,
        )
    return value


def _too_precise(column: Column, places: int, currency: str | None) -> Unreadable:
    if currency and places == currency_digits(currency):
        message = _("Column {column} holds {cell}, which has more decimals than the {count} that {currency} has.")
    elif column.type == "money":
        message = _("Column {column} holds {cell}, which has more decimals than the {count} that the column has.")
    elif places:
        message = ngettext(
            "Column {column} holds {cell}, which has more than {count} decimal.",
            "Column {column} holds {cell}, which has more than {count} decimals.",
            places,
        )
    else:
        message = _("Column {column} holds {cell}, which is not a whole number.")
    return Unreadable(message, count=places, currency=currency)
