from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from django.utils.translation import gettext as _

from batchjobs.kit.clock import instant, zone_named


@dataclass(frozen=True)
class Period:
    """Hours in which a run may start. An end at or before the start lies on the next day."""

    start: time
    end: time
    time_zone: str
    weekdays: Collection[int] = range(7)

    def next_open(self, moment: datetime) -> datetime:
        """The moment itself if the period is open then, else its next opening."""
        return self.next_span(moment)[0]

    def next_span(self, moment: datetime) -> tuple[datetime, datetime]:
        """The first time from the moment on at which the period is open, and when it closes after that."""
        zone = zone_named(self.time_zone)
        today = moment.astimezone(zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-1, 15)):
            opens = instant(datetime.combine(day, self.start), zone)
            closes = instant(datetime.combine(day + timedelta(days=self.end <= self.start), self.end), zone)
            if day.weekday() in self.weekdays and max(opens, moment) < closes:
                return max(opens, moment), closes
        raise ValueError(_("The active period never opens."))
