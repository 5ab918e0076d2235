from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _


@cache
def public_holidays(country: str, subdivision: str) -> Any:
    if not country:
        return ()
    import holidays  # slow to import, and most processes never need it

    # The library looks a code up among all its module's names, where MAR is the month and not Morocco.
    try:
        return holidays.country_holidays("MA" if country == "MAR" else country, subdiv=subdivision or None)
    except (NotImplementedError, TypeError):
        place = f"{country}-{subdivision}" if subdivision else country
        raise ValidationError(
            _("No public holidays are known for “{place}”. Use ISO codes, such as DE and BY.").format(place=place)
        ) from None


def regions_of(country: str) -> Collection[str]:
    return getattr(public_holidays(country, ""), "subdivisions", ())


@dataclass(frozen=True, kw_only=True)
class WorkCalendar:
    """Which days are working days."""

    name: str
    country: str = ""
    subdivision: str = ""
    weekdays: Collection[int] = (0, 1, 2, 3, 4)
    closed: Collection[date] = ()
    open: Collection[date] = ()

    def is_working(self, day: date) -> bool:
        if day in self.open or day in self.closed:
            return day in self.open
        if day in (official := public_holidays(self.country, self.subdivision)):
            return False
        # Some countries make up for a holiday by working on a weekend day. That applies only to calendars with a
        # working week of five days or more.
        is_made_up = len(self.weekdays) >= 5 and day in getattr(official, "weekend_workdays", ())
        return day.weekday() in self.weekdays or is_made_up

    def nearest_working(self, day: date, direction: int) -> date | None:
        """The day itself, or the first working day within a year in that direction."""
        return next(filter(self.is_working, (day + timedelta(days=n * direction) for n in range(366))), None)
