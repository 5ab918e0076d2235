from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from batchjobs.kit.clock import instant
from batchjobs.scheduling.recurrence import cron, steps, words
from batchjobs.scheduling.recurrence.pattern import DAY_UNITS, UNITS, Pattern

HOLIDAY_RULES = ("run", "skip", "next", "previous")
MISSED_RULES = ("collapse", "each", "skip")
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
        """Yield the occurrences strictly later than `moment`, in order and in UTC.

        `count` is ignored here, because it limits runs and not occurrences.
        """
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
        """Return the last occurrence up to `now`. `known` is an earlier occurrence, or that last one.

        It searches ever further back from `now`, so as not to walk through all the occurrences since `known`.
        """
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
        self._check_arguments()
        if self.cron:
            try:
                CronSim(cron.spelled_out(self.cron), self.start)
            except CronSimError as error:
                problem = _(
                    "The cron expression “{expression}” is wrong or never fires: {error}. Its fields are minute, hour, "
                    "day of the month, month and day of the week, and a range goes upward."
                )
                raise ValidationError(problem.format(expression=self.cron, error=error)) from None
        if next(self.after(None), None) is None:
            raise ValidationError(_("This recurrence never fires: {rule}").format(rule=self.describe()))

    def _check_arguments(self) -> None:
        if bool(self.unit) == bool(self.cron):
            raise ValidationError(_("A recurrence needs either a unit or a cron expression."))
        if self.unit and self.unit not in UNITS:
            raise ValidationError(f"The unit “{self.unit}” is not one of {', '.join(UNITS)}.")
        if self.cron and len(cron.spelled_out(self.cron).split()) != 5:
            raise ValidationError(
                _(
                    "The cron expression “{expression}” must have five fields (minute, hour, day of the month, "
                    "month and day of the week), or be one of {shorthands}."
                ).format(expression=self.cron, shorthands=", ".join(cron.SHORTHANDS))
            )
        if not _within(self.every, 1, 100_000):
            raise ValidationError(
                _("“Every” must be a whole number of 1 or more, not {value}.").format(value=self.every)
            )
        if self.cron and (self.every != 1 or self.weekdays):
            raise ValidationError(_("A cron expression takes no interval or weekdays."))
        if self.count is not None and not _within(self.count, 1, 10**9):
            raise ValidationError(_("The count of runs must be 1 or more."))
        for name, moment in (("start", self.start), ("until", self.until or self.start)):
            aware = isinstance(moment, datetime) and timezone.is_aware(moment)
            if not aware:
                raise ValidationError(f"“{name}” must be a datetime with a time zone.")
            if not 1900 < moment.year < steps.LAST_YEAR:
                refusal = (
                    _("“start” must lie between 1900 and {year}.")
                    if name == "start"
                    else _("“until” must lie between 1900 and {year}.")
                )
                raise ValidationError(refusal.format(year=steps.LAST_YEAR))
        monthly = self.unit in ("month", "year")
        if (self.nth or self.working_day) and not monthly:
            raise ValidationError(_("An nth day needs the unit month or year."))
        if self.nth and self.working_day:
            raise ValidationError(_("Choose an nth weekday or an nth working day, not both."))
        if self.nth not in (None, -1, 1, 2, 3, 4, 5):
            raise ValidationError(_("The nth weekday is 1 to 5, or -1 for the last."))
        if monthly and bool(self.nth) != bool(self.weekdays):
            raise ValidationError(_("Give both the weekday and which of them, or neither."))
        if self.working_day is not None and not (self.working_day and _within(self.working_day, -31, 31)):
            raise ValidationError(_("The working day counts from 1, or from -1 at the month's end."))
        if self.on_holiday not in HOLIDAY_RULES:
            raise ValidationError(f"“on_holiday” is one of {', '.join(HOLIDAY_RULES)}.")
        if self.missed not in MISSED_RULES:
            raise ValidationError(f"“missed” is one of {', '.join(MISSED_RULES)}.")
        if (self.working_day or self.on_holiday != "run") and not self.calendar:
            raise ValidationError(_("Working days need a calendar."))
        if self.on_holiday in ("next", "previous") and self.unit not in DAY_UNITS:
            raise ValidationError(_("Only a daily or longer rule can move to another working day."))


def _within(number: object, low: int, high: int) -> bool:
    return isinstance(number, int) and low <= number <= high
