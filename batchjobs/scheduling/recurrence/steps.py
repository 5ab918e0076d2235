"""Candidate instants of a rule. Each is computed from the rule's start, never from the one before."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import count

from cronsim import CronSim
from dateutil.relativedelta import relativedelta

from batchjobs.kit.clock import instant
from batchjobs.scheduling.recurrence.cron import spelled_out
from batchjobs.scheduling.recurrence.pattern import Pattern

LAST_YEAR = 9000
# A rule that yields nothing for this many steps in a row is taken never to fire again.
MOST_EMPTY_STEPS = 1500
_LONGEST_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}


def candidates(rule: Pattern, since: datetime) -> Iterator[datetime]:
    """Yield the rule's instants in order and in UTC. They may repeat, and may begin before `since`."""
    return _by_days(rule, since) if rule.unit in _LONGEST_DAYS else _by_clock(rule, since)


def _by_clock(rule: Pattern, since: datetime) -> Iterator[datetime]:
    zone, empty_steps = rule.zone, 0
    ticks = _ticks(rule, since)
    while empty_steps < MOST_EMPTY_STEPS and (moment := next(ticks, None)) and moment.year < LAST_YEAR:
        day = moment.astimezone(zone).date()
        if _on_chosen_weekday(rule, day) and _actual_day(rule, day):
            empty_steps = 0
            yield moment
        else:
            empty_steps += 1
            midnight = instant(datetime.combine(day + timedelta(days=1), time()), zone)
            ticks = _ticks(rule, max(moment, midnight - timedelta(microseconds=1)))


def _ticks(rule: Pattern, since: datetime) -> Iterator[datetime]:
    expression = spelled_out(rule.cron)
    if rule.cron and not expression.split()[1].startswith("*"):  # named hours follow the wall clock
        walls = CronSim(expression, since.astimezone(rule.zone).replace(tzinfo=None))
        return (moment for wall in walls if (moment := instant(wall, rule.zone)) > since)
    if rule.cron:
        return (moment.astimezone(UTC) for moment in CronSim(expression, since.astimezone(rule.zone)))
    start, step = rule.start.astimezone(UTC), timedelta(**{f"{rule.unit}s": rule.every})
    return (start + step * index for index in count((since - start) // step + 1))


def _by_days(rule: Pattern, since: datetime) -> Iterator[datetime]:
    zone, empty_steps = rule.zone, 0
    # A start given in the rule's own zone keeps its wall time, even one that daylight saving skips on that day.
    start = rule.start.astimezone(zone).replace(tzinfo=None)
    # Begin some days before `since`, because an earlier occurrence may have moved to a working day after it.
    margin = 367 if rule.on_holiday == "next" else 2
    steps_to_skip = ((since.date() - start.date()).days - margin) // (_LONGEST_DAYS[rule.unit] * rule.every)
    for index in count(max(steps_to_skip - 1, 0)):
        try:
            anchor = start.date() + relativedelta(**{f"{rule.unit}s": index * rule.every})  # type: ignore[arg-type]
        except (OverflowError, ValueError):
            return
        if empty_steps > MOST_EMPTY_STEPS or anchor.year >= LAST_YEAR:
            return
        empty_steps += 1
        for planned in _days_of_step(rule, anchor):
            if planned >= start.date() and (day := _actual_day(rule, planned)):
                empty_steps = 0
                if day == start.date() and start.fold:
                    # The rule starts in the second pass of an hour that the end of daylight saving repeats.
                    yield rule.start.astimezone(UTC)
                else:
                    yield instant(datetime.combine(day, start.time()), zone)


def _days_of_step(rule: Pattern, anchor: date) -> list[date]:
    if rule.unit == "day":
        return [anchor] if _on_chosen_weekday(rule, anchor) else []
    if rule.unit == "week":
        return [anchor + timedelta(days=number - anchor.weekday()) for number in rule.weekday_numbers] or [anchor]
    month = [anchor.replace(day=day + 1) for day in range(monthrange(anchor.year, anchor.month)[1])]
    if rule.working_day and rule.calendar:
        return _nth(list(filter(rule.calendar.is_working, month)), rule.working_day)
    if rule.nth:
        by_weekday = ([day for day in month if day.weekday() == number] for number in rule.weekday_numbers)
        return sorted(day for days in by_weekday for day in _nth(days, rule.nth))
    return [anchor]


def _nth(days: list[date], n: int) -> list[date]:
    return [days[n - 1 if n > 0 else n]] if abs(n) <= len(days) else []


def _on_chosen_weekday(rule: Pattern, day: date) -> bool:
    return not rule.weekdays or day.weekday() in rule.weekday_numbers


def _actual_day(rule: Pattern, day: date) -> date | None:
    """The day on which an occurrence planned for this day takes place, if any."""
    if rule.calendar is None or rule.on_holiday == "run" or rule.calendar.is_working(day):
        return day
    if rule.on_holiday == "skip":
        return None
    return rule.calendar.nearest_working(day, 1 if rule.on_holiday == "next" else -1)
