"""Backfills: a request for each date of a range on which a job is due."""

from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from batchjobs.jobs.causes import lineage_of_new_work
from batchjobs.jobs.controlling.controls import lock_if_permitted
from batchjobs.jobs.controlling.requests import Params
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.business_days import DAY
from batchjobs.kit.language import project_language
from batchjobs.kit.scopes import is_within_reach
from batchjobs.kit.text import calendar_date, first_of, number, quoted
from batchjobs.models import ACTIVE, BatchJob, Condition, DoneDate, Origin, RunRequest, Status, Trigger
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.recurrence import dates
from batchjobs.tasks import named

MOST_DATES = 3700
_LEFT_OUT = {
    "pending": gettext_lazy("Left out, as pending: {dates}."),
    "running": gettext_lazy("Left out, as running: {dates}."),
    # Translators: "Ended" is the status of a run that has succeeded.
    "ended": gettext_lazy("Left out, as Ended: {dates}."),
}


@dataclass
class Backfill:
    job: BatchJob
    params: dict[str, Any]
    days: list[date]
    # The dates that are left out, by the reason.
    left_out: dict[str, list[date]]
    followers: list[BatchJob]
    request_ids: list[int] = field(default_factory=list)

    def in_words(self, by: Actor) -> list[str]:
        count = len(self.days)
        to_run = ngettext("{count} date to run: {dates}.", "{count} dates to run: {dates}.", count)
        said = [to_run.format(count=number(count), dates=in_ranges(self.days)) if count else _("0 dates to run.")]
        said += [_LEFT_OUT[why].format(dates=in_ranges(days)) for why, days in self.left_out.items() if days]
        if self.days and self.followers:
            titles = (
                quoted(job) if is_within_reach(job, by) else _("job {number}").format(number=job.pk)
                for job in self.followers
            )
            words = _("These jobs will follow, for the dates that they have not had yet: {jobs}.")
            said.append(words.format(jobs=first_of(titles, 50)))
        return said


def preview(job: BatchJob, first: date, last: date, params: Params = None, *, redo: bool = False) -> Backfill:
    stored, timetables = named.store_params(job.name, params), Timetables()
    due = _due_dates(job, first, last, timetables)
    # Only the parameters that were given are compared, since a default such as "today" differs from run to run.
    alike = Q(date__range=(first, last), params__contains={name: stored[name] for name in params or ()})
    # Where a timetable has dates, a run that was merely started on a day has not done that day.
    alike &= Q(is_dated=True) if timetables.dated_rule(job.pk) else Q()
    latest = dict(job.runs.filter(alike).order_by("pk").values_list("date", "status"))
    cleaned_up = DoneDate.objects.filter(job=job, date__range=(first, last)).values_list("date", flat=True)
    latest = dict.fromkeys(cleaned_up, Status.ENDED) | latest
    reasons: dict[str, set[Any]] = {
        "pending": set(requests.pending(job.pk).filter(alike).values_list("date", flat=True)),
        "running": set(job.runs.filter(alike, status__in=ACTIVE).values_list("date", flat=True)),
        "ended": {day for day, status in latest.items() if status == Status.ENDED and not redo},
    }
    left_out: dict[str, list[date]] = {why: [] for why in reasons}
    days: list[date] = []
    for day in due:
        next((left_out[why] for why, those in reasons.items() if day in those), days).append(day)
    return Backfill(job, stored, days, left_out, _followers_of(job))


@db.operation
def request(job_id: int, first: date, last: date, params: Params = None, *, redo: bool = False, by: Actor) -> Backfill:
    """Request the runs. The job is locked meanwhile, so that asking twice does it once."""
    job = lock_if_permitted(job_id, by, to_run=True)
    if not (backfill := preview(job, first, last, params, redo=redo)).days:
        return backfill
    with project_language():
        # Translators: This says why a run exists. A backfill runs a job once for each date of a range.
        cause = _("Backfill by {user}").format(user=by) if by.name else _("Backfill by a program")
        ranges = in_ranges(backfill.days)
        # Translators: A backfill was requested for these dates. "Ended" is the status of a run that has succeeded.
        detail = _("{dates}, also those that had Ended.").format(dates=ranges) if redo else f"{ranges}."
    shared = {
        "params": backfill.params,
        "cause": cause,
        "requested_by": None if by.is_system else by.user,
        "lineage": (lineage_of_new_work() or {}) | {"date": "", "is_backfill": True},
    }
    flags = dict.fromkeys(("is_dated", "is_backfill", "is_urgent"), True)
    made = RunRequest.objects.bulk_create(RunRequest(job=job, date=day, **shared, **flags) for day in backfill.days)
    backfill.request_ids = [one.pk for one in made]
    job.record("backfill", by=by, detail=detail)
    timetable.notice(job, backfill.request_ids)
    return backfill


def in_ranges(days: list[date]) -> str:
    """Write rising dates briefly, as in "2026-03-02 to 2026-03-06, 2026-03-09"."""
    spans: list[list[date]] = []
    for day in days:
        if spans and spans[-1][-1] + DAY == day:
            spans[-1][1:] = [day]
        else:
            spans.append([day])
    return first_of((_span_in_words(span[0], span[-1]) for span in spans), 100)


def _span_in_words(first: date, last: date) -> str:
    if first == last:
        return calendar_date(first)
    return pgettext("range of dates", "{first} to {last}").format(first=calendar_date(first), last=calendar_date(last))


def _due_dates(job: BatchJob, first: date, last: date, timetables: Timetables) -> list[date]:
    if last < first:
        message = _("The last date, {last}, lies before the first, {first}.")
        raise ValidationError(message.format(first=calendar_date(first), last=calendar_date(last)))
    if rule := timetables.rule_from_date(job.pk, first):
        due = (day for day, _occurrence in dates.between(rule, first, last))
    else:
        due = (first + DAY * offset for offset in range((last - first).days + 1))
    if len(found := list(islice(due, MOST_DATES + 1))) > MOST_DATES:
        message = _("A backfill may have {most} dates, and this has more. Choose a shorter range.")
        raise ValidationError(message.format(most=number(MOST_DATES)))
    return found


def _followers_of(job: BatchJob) -> list[BatchJob]:
    """Return the jobs that run after this one has Ended, and after those, the nearest first."""
    found: dict[int, BatchJob] = {}
    sources = [job.pk]
    while sources:
        rows = Trigger.objects.filter(after__in=sources).exclude(condition=Condition.ERROR)
        waiting = BatchJob.objects.filter(pk__in=rows.values("job"), is_stopped=False).exclude(origin=Origin.RETIRED)
        new = {follower.pk: follower for follower in waiting.order_by("pk") if follower.pk not in found}
        found, sources = found | new, list(new)
    return list(found.values())
