"""Wall clocks and instants."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValidationError(
            _("“{name}” is not a time zone. Use a name such as Europe/Berlin.").format(name=name)
        ) from None


def instant(wall: datetime, zone: ZoneInfo) -> datetime:
    """Convert a wall-clock time in the zone to UTC.

    A time that occurs twice when the clocks go back means its first occurrence. A time that is skipped when they go
    forward means the first instant after the gap.
    """
    while (moment := wall.replace(tzinfo=zone, fold=0).astimezone(UTC)).astimezone(zone).replace(tzinfo=None) != wall:
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return moment


def weekday_number(day: int | str) -> int:
    """The number of a weekday, from 0 for Monday. The day may be given as 0, "mon" or "Monday"."""
    for number, name in enumerate(WEEKDAY_NAMES):
        if day == number or str(day).lower() in (WEEKDAYS[number], name.lower()):
            return number
    # Translators: “mon” and “sun” are codes, and stay as they are.
    raise ValidationError(_("“{day}” is not a weekday. Use mon to sun.").format(day=day))
