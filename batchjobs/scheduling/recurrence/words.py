"""A rule in plain words."""

from cronsim import CronSim
from django.utils.dates import MONTHS, WEEKDAYS
from django.utils.text import get_text_list
from django.utils.translation import get_language, gettext_lazy, ngettext, pgettext, pgettext_lazy
from django.utils.translation import gettext as _

from batchjobs.kit.text import number
from batchjobs.scheduling.recurrence.cron import spelled_out
from batchjobs.scheduling.recurrence.pattern import Pattern

_ORDINALS = {
    # Translators: Texts with this context fill {nth} in "on the {nth} working day" and "on the {nth} {weekdays}".
    1: pgettext_lazy("on the nth day", "first"),
    2: pgettext_lazy("on the nth day", "second"),
    3: pgettext_lazy("on the nth day", "third"),
    4: pgettext_lazy("on the nth day", "fourth"),
    5: pgettext_lazy("on the nth day", "fifth"),
    21: pgettext_lazy("on the nth day", "21st"),
    22: pgettext_lazy("on the nth day", "22nd"),
    23: pgettext_lazy("on the nth day", "23rd"),
    31: pgettext_lazy("on the nth day", "31st"),
    -1: pgettext_lazy("on the nth day", "last"),
    -2: pgettext_lazy("on the nth day", "second to last"),
    -3: pgettext_lazy("on the nth day", "third to last"),
    -4: pgettext_lazy("on the nth day", "fourth to last"),
    -5: pgettext_lazy("on the nth day", "fifth to last"),
}
_ON_HOLIDAY = {
    # Translators: The texts of this file that begin in lower case follow a rule such as "Every day at 06:00", after a
    # comma.
    "skip": gettext_lazy("on working days only"),
    "next": gettext_lazy("moved to the next working day"),
    "previous": gettext_lazy("moved to the previous working day"),
}


def describe(rule: Pattern) -> str:
    parts = [f"{_cron(rule) if rule.cron else _pattern(rule)} ({rule.time_zone})"]
    if rule.on_holiday in _ON_HOLIDAY:
        parts.append(str(_ON_HOLIDAY[rule.on_holiday]))
    if rule.calendar and (rule.working_day or rule.on_holiday in _ON_HOLIDAY):
        parts.append(_("by the calendar “{calendar}”").format(calendar=rule.calendar.name))
    if rule.count:
        parts.append(ngettext("for {count} run", "for {count} runs", rule.count).format(count=number(rule.count)))
    if rule.until:
        until = rule.until.astimezone(rule.zone)
        # Translators: An example is "until 31 March 2027 06:00".
        words = _("until {day} {month} {year} {time}")
        parts.append(words.format(day=until.day, month=MONTHS[until.month], year=until.year, time=f"{until:%H:%M}"))
    return ", ".join(parts) + "."


def _cron(rule: Pattern) -> str:
    """The library explains an expression only in English."""
    if (get_language() or "en").partition("-")[0] == "en":
        return CronSim(spelled_out(rule.cron), rule.start).explain()
    return _("By the cron expression “{expression}”").format(expression=rule.cron)


def _pattern(rule: Pattern) -> str:
    start = rule.start.astimezone(rule.zone)
    weekdays = rule.weekday_numbers or ([start.weekday()] if rule.unit == "week" else [])
    nth = rule.working_day or rule.nth
    return _phrase(rule, weekdays, start.day).format(
        interval=_interval(rule.unit, rule.every),
        weekdays=get_text_list([WEEKDAYS[weekday] for weekday in weekdays], _("and")),
        nth=_ordinal(nth) if nth else "",
        day=start.day,
        month=MONTHS[start.month],
        time=f"{start:%H:%M}",
    )


def _phrase(rule: Pattern, weekdays: list[int], day: int) -> str:
    if rule.unit in ("minute", "hour"):
        # Translators: In this file {interval} is a text such as "Every 2 hours", and {weekdays} is one name of a
        # weekday, or a list such as "Monday and Friday".
        return _("{interval} on {weekdays}") if weekdays else "{interval}"
    if rule.unit == "year":
        if rule.working_day:
            return _("{interval} on the {nth} working day of {month} at {time}")
        if rule.nth:
            return _("{interval} on the {nth} {weekdays} of {month} at {time}")
        return _("{interval} on day {day} of {month} at {time}")
    if rule.unit == "month":
        if rule.working_day:
            return _("{interval} on the {nth} working day at {time}")
        if rule.nth:
            return _("{interval} on the {nth} {weekdays} at {time}")
        if day > 28:
            return _("{interval} on day {day} (or its last day) at {time}")
        return _("{interval} on day {day} at {time}")
    if (rule.unit, rule.every, weekdays) == ("day", 1, [0, 1, 2, 3, 4]):
        # Translators: This means Monday to Friday.
        return _("Every weekday at {time}")
    return _("{interval} on {weekdays} at {time}") if weekdays else _("{interval} at {time}")


def _interval(unit: str, every: int) -> str:
    each, several = {
        "minute": (_("Every minute"), ngettext("Every {count} minute", "Every {count} minutes", every)),
        "hour": (_("Every hour"), ngettext("Every {count} hour", "Every {count} hours", every)),
        "day": (_("Every day"), ngettext("Every {count} day", "Every {count} days", every)),
        "week": (_("Every week"), ngettext("Every {count} week", "Every {count} weeks", every)),
        "month": (_("Every month"), ngettext("Every {count} month", "Every {count} months", every)),
        "year": (_("Every year"), ngettext("Every {count} year", "Every {count} years", every)),
    }[unit]
    return each if every == 1 else several.format(count=number(every))


def _ordinal(n: int) -> str:
    if n in _ORDINALS:
        return str(_ORDINALS[n])
    if n < 0:
        # Translators: An example is "6th to last".
        return pgettext("on the nth day", "{nth} to last").format(nth=_ordinal(-n))
    return pgettext("on the nth day", "{number}th").format(number=n)
