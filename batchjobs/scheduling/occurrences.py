"""Moving a job along its rule: which occurrence runs next, and what becomes of those that it missed.

The caller holds the job's lock, and stores the job.
"""

from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import NamedTuple

from django.dispatch import Signal
from django.utils.translation import ngettext, pgettext_lazy

from batchjobs.kit import business_days
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import moment, number
from batchjobs.models import BatchJob
from batchjobs.scheduling.recurrence import Recurrence, dates
from batchjobs.scheduling.recurrence.rule import TICK

# Under "skip", an occurrence that can start within this time has not been missed. One that falls due during the
# job's previous run is skipped all the same.
ON_TIME = timedelta(minutes=1)
MOST_COUNTED = 1000
# Sent with `job` and `days` when occurrences of a daily or rarer rule are dropped, in the transaction that drops them.
dates_dropped = Signal()

# Translators: This says what became of a job's missed occurrences, as in "3 occurrences from 06:00: skipped."
SKIPPED = pgettext_lazy("missed occurrences", "skipped")
COLLAPSED = pgettext_lazy("missed occurrences", "collapsed into one run")
RULE_CHANGED = pgettext_lazy("missed occurrences", "dropped, because the rule was changed")
WITHHELD = pgettext_lazy("missed occurrences", "skipped while the job was withheld")
OVERLAPPED = pgettext_lazy("missed occurrences", "skipped, because the job was still running")


class Due(NamedTuple):
    first: datetime
    # This is the occurrence whose turn it is. Any before it are dropped.
    chosen: datetime
    is_to_run: bool


def after(job: BatchJob, rule: Recurrence, since: datetime | None) -> datetime | None:
    """Return the first occurrence that is after both `since` and the job's last one, and not before its start."""
    if rule.count is not None and job.scheduled_runs >= rule.count:
        return None
    bounds = [since, job.last_occurrence, job.start and job.start - TICK]
    return next(rule.after(max(filter(None, bounds), default=None)), None)


def due_now(job: BatchJob, rule: Recurrence, now: datetime) -> Due:
    first = job.next_occurrence or now
    was_held_back = job.held_back_until and first <= job.held_back_until and dates.is_dated(rule)
    if rule.missed == "each" or (was_held_back and rule.missed == "collapse"):
        return Due(first, first, True)
    latest = rule.latest(first, now)
    return Due(first, latest, rule.missed != "skip" or now - latest <= ON_TIME)


def move_past(job: BatchJob, rule: Recurrence, due: Due) -> None:
    if due.is_to_run:
        job.scheduled_runs += 1
    job.last_occurrence = due.chosen
    job.next_occurrence = after(job, rule, due.chosen)


def take(job: BatchJob, rule: Recurrence, now: datetime) -> datetime | None:
    """Move the job past the occurrence whose turn it is, and return that unless it is skipped."""
    rule.validate()
    move_past(job, rule, due := due_now(job, rule, now))
    fate = SKIPPED if rule.missed == "skip" else COLLAPSED
    drop(job, rule, due.first, due.chosen - TICK if due.is_to_run else due.chosen, fate)
    return due.chosen if due.is_to_run else None


def drop(job: BatchJob, rule: Recurrence, first: datetime, until: datetime, fate: Words, *, tells: bool = True) -> None:
    """Record that the occurrences from `first` to `until` will not run."""
    if first > until:
        return
    dropped = [first, *islice(takewhile(lambda occurrence: occurrence <= until, rule.after(first)), MOST_COUNTED)]
    is_cut = len(dropped) > MOST_COUNTED
    job.note("missed", _in_words(len(dropped), first, rule, fate))
    if tells and dates.is_dated(rule):
        dropped += [rule.latest(dropped[-1], until)] if is_cut else []
        dates_dropped.send(BatchJob, job=job, days=[dates.date_of(rule, occurrence) for occurrence in dropped])


@project_language()
def _in_words(count: int, first: datetime, rule: Recurrence, fate: Words) -> str:
    if count > MOST_COUNTED:
        count = MOST_COUNTED
        words = ngettext(
            "Over {count} occurrence from {time}: {fate}.", "Over {count} occurrences from {time}: {fate}.", count
        )
    else:
        # Translators: The time is that of the first one. The fate is a text with the context "missed occurrences".
        words = ngettext("{count} occurrence from {time}: {fate}.", "{count} occurrences from {time}: {fate}.", count)
    return words.format(count=number(count), time=moment(first, rule.zone), fate=fate)


def first_of_new_rule(job: BatchJob, rule: Recurrence, now: datetime) -> datetime | None:
    """Return where a job goes on that has been given another rule, and is not to catch up with the past.

    An occurrence that has fallen due and not yet run is not the past. And if the rule has only moved to another time of
    day, a date that has had its run gets no second one.
    """
    overdue = job.next_occurrence if job.next_occurrence and job.next_occurrence <= now and not job.held else None
    following = after(job, rule, overdue - TICK if overdue else now)
    last = job.last_occurrence
    is_same_timetable = last and dates.is_dated(rule) and rule.start <= last
    if (
        last
        and following
        and is_same_timetable
        and dates.date_of(rule, following) == business_days.date_at(last, rule.zone)
    ):
        return after(job, rule, following)
    return following
