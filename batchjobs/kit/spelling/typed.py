"""Reading one typed value. Unlike in a file, no other line shows what is meant, so an ambiguous value is refused."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.utils.dates import MONTHS
from django.utils.translation import gettext as _

from batchjobs.kit.spelling import dates, numbers

# 26-03-14 is 26 March 2014 if the day comes first, and 14 March 2026 if the year does.
_YEAR_AT_EITHER_END = re.compile(r"\d\d-\d\d?-\d\d")


def read_number(text: str, may_stand_beside: Callable[[str], bool] = lambda symbol: False) -> Decimal:
    """Read a number with either decimal mark. `may_stand_beside` says which signs or words may be beside it."""
    readings = {number for mark in numbers.MARKS if (number := numbers.parse(text, mark))}
    if not readings or any(not may_stand_beside(number.symbol) for number in readings if number.symbol):
        # Translators: The examples must keep their form.
        raise ValidationError(_("Enter a number, such as 1234.50 or 1234,50."), code="invalid")
    if len(values := sorted({number.value for number in readings}, key=abs)) > 1:
        message = _(
            "“{text}” can be read in two ways. Write {larger} for the larger number, or {smaller} for the smaller."
        )
        larger, smaller = f"{values[1]:f}", numbers.unambiguous(values[0])
        raise ValidationError(message.format(text=text.strip(), larger=larger, smaller=smaller), code="ambiguous")
    return values[0]


def read_moment(text: str) -> datetime:
    """A date, with the time and the zone if they are given."""
    day = dates.split_time(text)[0]
    readings = sorted({moment for order in dates.ORDERS if (moment := dates.parse_datetime(text, order))})
    # Five digits are a day to a spreadsheet, but not to a person.
    if not readings or dates.SERIAL.fullmatch(day):
        # Translators: The examples must keep their form.
        raise ValidationError(_("Enter a valid date, such as 2026-03-14 or 14.03.2026."), code="invalid")
    if _YEAR_AT_EITHER_END.fullmatch(day):
        message = _("“{text}” can be read in two ways. Write all four digits of the year.")
        raise ValidationError(message.format(text=text.strip()))
    if len(readings) > 1:
        raise ValidationError(_either_date(text.strip(), *readings), code="ambiguous")
    return readings[0]


def _either_date(text: str, first: datetime, second: datetime) -> str:
    # Translators: An example is “Write 2026-03-04 for 4 March or 2026-04-03 for 3 April.”
    return _(
        "“{text}” can be read in two ways. "
        "Write {first} for {first_day} {first_month} or {second} for {second_day} {second_month}."
    ).format(
        text=text,
        first=f"{first:%Y-%m-%d}",
        first_day=first.day,
        first_month=MONTHS[first.month],
        second=f"{second:%Y-%m-%d}",
        second_day=second.day,
        second_month=MONTHS[second.month],
    )
