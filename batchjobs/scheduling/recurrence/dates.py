"""The business dates of a rule's occurrences."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from cronsim import CronSim
from dateutil.relativedelta import relativedelta

from batchjobs.kit import business_days
from batchjobs.kit.business_days import DAY
from batchjobs.kit.clock import instant
from batchjobs.scheduling.recurrence.cron import spelled_out
from batchjobs.scheduling.recurrence.pattern import DAY_UNITS
from batchjobs.scheduling.recurrence.rule import TICK, Recurrence

# A monthly or yearly start is moved back by multiples of this, which keep its day even if that is 29 February.
_YEARS_IN_A_LEAP_CYCLE = 4


def is_dated(rule: Recurrence) -> bool:
    """Whether the rule fires at most daily, so that each of its occurrences stands for a date."""
    if rule.unit in ("minute", "hour"):
        return timedelta(**{f"{rule.unit}s": rule.every}) >= DAY
    return time_of_day(rule) is not None


def time_of_day(rule: Recurrence) -> time | None:
    """The one wall-clock time at which the rule fires, if it has one."""
    if rule.unit in DAY_UNITS:
        return rule.start.astimezone(rule.zone).time()
    return _only_time_of(*spelled_out(rule.cron).split()[:2]) if rule.cron else None


@lru_cache(maxsize=1000)
def _only_time_of(minutes: str, hours: str) -> time | None:
    times = CronSim(f"{minutes} {hours} * * *", datetime(2000, 12, 31, 23, 59, tzinfo=UTC))
    first, second = next(times), next(times)
    return first.time() if second.date() > first.date() else None


def date_of(rule: Recurrence, occurrence: datetime) -> date:
    if (planned := time_of_day(rule)) is None:
        return business_days.date_at(occurrence, rule.zone)
    # The planned time decides, because daylight saving may have pushed the occurrence past midnight or the day's start.
    local = occurrence.astimezone(rule.zone)
    day = local.date() - DAY if local.time() < planned else local.date()
    return day - DAY if planned < business_days.day_starts() else day


def time_on(rule: Recurrence, day: date) -> datetime | None:
    """When the rule would fire on this business date if it were due then, or None if it has no time of day."""
    if (planned := time_of_day(rule)) is None:
        return None
    return instant(datetime.combine(day + DAY if planned < business_days.day_starts() else day, planned), rule.zone)


def between(rule: Recurrence, first: date, last: date) -> Iterator[tuple[date, datetime]]:
    """Yield each date from `first` to `last` on which the rule fires, with its first occurrence on that date."""
    has_one_a_day = is_dated(rule)
    while first <= last:
        since = business_days.start_of(first, rule.zone) - (DAY if has_one_a_day else TICK)
        for occurrence in rule.after(since):
            if (day := date_of(rule, occurrence)) > last:
                return
            if day >= first:
                yield day, occurrence
                first = day + DAY
                # A frequent rule is searched afresh from the next day, to pass over the rest of this one.
                if not has_one_a_day:
                    break
        else:
            return


def reaching_back_to(rule: Recurrence, day: date) -> Recurrence:
    """Return the same rule as if it had started before this date."""
    start = rule.start.astimezone(rule.zone)
    if (days := (start.date() - day).days + 2) <= 0:
        return rule
    if rule.unit in ("minute", "hour"):
        step = timedelta(**{f"{rule.unit}s": rule.every})
        return replace(rule, start=rule.start.astimezone(UTC) - step * (DAY * days // step + 1))
    if rule.unit in ("month", "year"):
        years = _YEARS_IN_A_LEAP_CYCLE * rule.every
        steps = days // (365 * years) + 1
        return replace(rule, start=start - relativedelta(years=years * steps)) if years * steps < start.year else rule
    period = rule.every * (7 if rule.unit == "week" else 1)
    return replace(rule, start=start - DAY * period * (days // period + 1))
