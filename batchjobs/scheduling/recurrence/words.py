"""A rule in plain words."""

from cronsim import CronSim
from django.utils.text import get_text_list

from batchjobs.kit.clock import WEEKDAY_NAMES
from batchjobs.kit.text import counted
from batchjobs.scheduling.recurrence.cron import spelled_out
from batchjobs.scheduling.recurrence.pattern import Pattern

_ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", -1: "last"}
_ON_HOLIDAY = {
    "skip": "on working days only",
    "next": "moved to the next working day",
    "previous": "moved to the previous working day",
}


def describe(rule: Pattern) -> str:
    parts = [f"{_pattern(rule)} ({rule.time_zone})"]
    if rule.on_holiday in _ON_HOLIDAY:
        parts.append(_ON_HOLIDAY[rule.on_holiday])
    if rule.calendar and (rule.working_day or rule.on_holiday in _ON_HOLIDAY):
        parts.append(f"by the calendar “{rule.calendar.name}”")
    if rule.count:
        parts.append(f"for {counted(rule.count, 'run')}")
    if rule.until:
        until = rule.until.astimezone(rule.zone)
        parts.append(f"until {until.day} {until:%B %Y %H:%M}")
    return ", ".join(parts) + "."


def _pattern(rule: Pattern) -> str:
    if rule.cron:
        return CronSim(spelled_out(rule.cron), rule.start).explain()
    start = rule.start.astimezone(rule.zone)
    every = f"Every {rule.unit if rule.every == 1 else counted(rule.every, rule.unit)}"
    weekdays = get_text_list([WEEKDAY_NAMES[number] for number in rule.weekday_numbers], "and")
    if rule.unit == "week":
        weekdays = weekdays or WEEKDAY_NAMES[start.weekday()]
    if (rule.unit, rule.every, list(rule.weekday_numbers)) == ("day", 1, [0, 1, 2, 3, 4]):
        return f"Every weekday at {start:%H:%M}"
    day = f" on {weekdays}" if weekdays else ""
    if rule.unit in ("minute", "hour"):
        return every + day
    if rule.working_day:
        day = f" on the {_ordinal(rule.working_day)} working day"
    elif rule.nth:
        day = f" on the {_ordinal(rule.nth)} {weekdays}"
    elif rule.unit in ("month", "year"):
        short_months = rule.unit == "month" and start.day > 28
        day = f" on day {start.day}{' (or its last day)' if short_months else ''}"
    month = f" of {start:%B}" if rule.unit == "year" else ""
    return f"{every}{day}{month} at {start:%H:%M}"


def _ordinal(n: int) -> str:
    if n in _ORDINALS:
        return _ORDINALS[n]
    if n < 0:
        return f"{_ordinal(-n)} to last"
    suffix = {21: "st", 22: "nd", 23: "rd", 31: "st"}.get(n, "th")
    return f"{n}{suffix}"
