"""The arguments of a recurrence, and what follows from them directly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils import timezone

from batchjobs.kit.clock import weekday_number, zone_named
from batchjobs.scheduling.recurrence.calendar import WorkCalendar

# Rules with these units keep their local time of day when daylight saving changes.
DAY_UNITS = ("day", "week", "month", "year")
UNITS = ("minute", "hour", *DAY_UNITS)


def _this_second() -> datetime:
    return timezone.now().replace(microsecond=0)


@dataclass(frozen=True, kw_only=True)
class Pattern:
    unit: str = ""
    every: int = 1
    cron: str = ""
    # `__post_init__` replaces None with the current second.
    start: datetime = None  # type: ignore[assignment]
    time_zone: str = field(default_factory=lambda: settings.TIME_ZONE)
    count: int | None = None
    until: datetime | None = None
    weekdays: Sequence[int | str] = ()
    nth: int | None = None
    working_day: int | None = None
    calendar: WorkCalendar | None = None
    on_holiday: str = "run"
    missed: str = "collapse"
    has_own_start: bool = field(init=False, compare=False, repr=False)  # not public

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_own_start", self.start is not None)
        for name, default in (("start", _this_second()), ("time_zone", settings.TIME_ZONE), ("unit", ""), ("cron", "")):
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)

    @property
    def zone(self) -> ZoneInfo:
        return zone_named(str(self.time_zone))

    @property
    def weekday_numbers(self) -> list[int]:
        return sorted({weekday_number(day) for day in self.weekdays})

    @property
    def skipped_start(self) -> datetime | None:
        """The start's wall time, if daylight saving skips it and the rule follows the wall clock."""
        wall = self.start.astimezone(self.zone).replace(tzinfo=None)
        exists = self.start.astimezone(UTC).astimezone(self.zone).replace(tzinfo=None) == wall
        return None if exists or self.unit not in DAY_UNITS else wall
