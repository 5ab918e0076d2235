from collections.abc import Collection, Container
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from django.core.exceptions import ValidationError


@cache
def public_holidays(country: str, subdivision: str) -> Container[date]:
    if not country:
        return ()
    import holidays  # slow to import, and most processes never need it

    try:
        return holidays.country_holidays(country, subdiv=subdivision or None)
    except NotImplementedError:
        place = f"{country}-{subdivision}" if subdivision else country
        raise ValidationError(
            f"No public holidays are known for “{place}”. Use ISO codes, such as DE and BY."
        ) from None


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
        return day.weekday() in self.weekdays and day not in public_holidays(self.country, self.subdivision)

    def nearest_working(self, day: date, direction: int) -> date | None:
        """The day itself, or the first working day within a year in that direction."""
        return next(filter(self.is_working, (day + timedelta(days=n * direction) for n in range(366))), None)
