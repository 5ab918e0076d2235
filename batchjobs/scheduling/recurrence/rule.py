from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError
from django.utils import timezone

from batchjobs.kit.clock import instant
from batchjobs.scheduling.recurrence import cron, steps, words
from batchjobs.scheduling.recurrence.pattern import DAY_UNITS, UNITS, Pattern

HOLIDAY_RULES = ("run", "skip", "next", "previous")
MISSED_RULES = ("collapse", "skip")
TICK = timedelta(microseconds=1)


@dataclass(frozen=True, kw_only=True)
class Recurrence(Pattern):
    """A rule for when a job runs. It is checked when it is previewed or saved."""

    def preview(self, n: int) -> list[datetime]:
        """The first n occurrences, in the rule's zone."""
        self.validate()
        return [moment.astimezone(self.zone) for moment in islice(self.after(None), min(n, self.count or n))]

    def describe(self) -> str:
        return words.describe(self)

    def after(self, moment: datetime | None) -> Iterator[datetime]:
        """Occurrences strictly later than the moment, rising, in UTC. `count` limits runs, so it plays no part."""
        last = (instant(self.skipped_start, self.zone) if self.skipped_start else self.start.astimezone(UTC)) - TICK
        if moment is not None:
            last = max(last, moment.astimezone(UTC))
        for occurrence in steps.candidates(self, last):
            if self.until is not None and occurrence > self.until.astimezone(UTC):
                return
            if occurrence > last:
                last = occurrence
                yield occurrence

    def latest(self, known: datetime, now: datetime) -> datetime:
        """The last occurrence up to now, given an earlier one, without walking all those between."""
        reach = timedelta(minutes=1)
        while True:
            since = max(known, now - reach)
            found = known
            for occurrence in self.after(since):
                if occurrence > now:
                    break
                found = occurrence
            if found > known or since == known:
                return found
            reach *= 8

    def validate(self) -> None:
        for is_wrong, message in self._faults():
            if is_wrong:
                raise ValidationError(message)
        if self.cron:
            try:
                CronSim(cron.spelled_out(self.cron), self.start)
            except CronSimError as error:
                problem = f"The cron expression “{self.cron}” is wrong or never fires: {error}."
                raise ValidationError(f"{problem} Its fields are {cron.FIELDS}, and a range goes upward.") from None
        if next(self.after(None), None) is None:
            raise ValidationError(f"This recurrence never fires: {self.describe()}")

    def _faults(self) -> Iterator[tuple[object, str]]:
        yield bool(self.unit) == bool(self.cron), "A recurrence needs either a unit or a cron expression."
        yield self.unit and self.unit not in UNITS, f"The unit “{self.unit}” is not one of {', '.join(UNITS)}."
        yield (
            self.cron and len(cron.spelled_out(self.cron).split()) != 5,
            f"The cron expression “{self.cron}” must have five fields ({cron.FIELDS}), "
            f"or be one of {', '.join(cron.SHORTHANDS)}.",
        )
        yield not _within(self.every, 1, 100_000), f"“Every” must be a whole number of 1 or more, not {self.every}."
        yield self.cron and (self.every != 1 or self.weekdays), "A cron expression takes no interval or weekdays."
        yield self.count is not None and not _within(self.count, 1, 10**9), "The count of runs must be 1 or more."
        for name, moment in (("start", self.start), ("until", self.until or self.start)):
            aware = isinstance(moment, datetime) and timezone.is_aware(moment)
            yield not aware, f"“{name}” must be a datetime with a time zone."
            yield not 1900 < moment.year < steps.LAST_YEAR, f"“{name}” must lie between 1900 and {steps.LAST_YEAR}."
        monthly = self.unit in ("month", "year")
        yield (self.nth or self.working_day) and not monthly, "An nth day needs the unit month or year."
        yield self.nth and self.working_day, "Choose an nth weekday or an nth working day, not both."
        yield self.nth not in (None, -1, 1, 2, 3, 4, 5), "The nth weekday is 1 to 5, or -1 for the last."
        yield monthly and bool(self.nth) != bool(self.weekdays), "Give both the weekday and which of them, or neither."
        yield (
            self.working_day is not None and not (self.working_day and _within(self.working_day, -31, 31)),
            "The working day counts from 1, or from -1 at the month's end.",
        )
        yield self.on_holiday not in HOLIDAY_RULES, f"“on_holiday” is one of {', '.join(HOLIDAY_RULES)}."
        yield self.missed not in MISSED_RULES, f"“missed” is one of {', '.join(MISSED_RULES)}."
        yield (self.working_day or self.on_holiday != "run") and not self.calendar, "Working days need a calendar."
        yield (
            self.on_holiday in ("next", "previous") and self.unit not in DAY_UNITS,
            "Only a daily or longer rule can move to another working day.",
        )


def _within(number: object, low: int, high: int) -> bool:
    return isinstance(number, int) and low <= number <= high
