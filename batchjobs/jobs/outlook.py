"""What lies ahead of a job, in words: as it stands, or as it would after a change."""

from dataclasses import replace
from typing import NamedTuple

from django.utils import timezone

from batchjobs.jobs import store
from batchjobs.jobs.definition import SETTINGS, Definition, columns
from batchjobs.kit import db
from batchjobs.models import BatchJob, JobRecurrence, Status
from batchjobs.scheduling import timetable
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import RULE_COLUMNS, columns_of, rule_of


class Outlook(NamedTuple):
    rule: str
    runs: list[str]
    note: str = ""  # why there are none

    def __str__(self) -> str:
        return f"Next run: {self.runs[0]}." if self.runs else self.note


def outlook_of(job: BatchJob) -> Outlook:
    try:
        return _outlook(job, rule_of(job))
    except Exception as error:  # a broken rule must not take down the page on which it is mended
        if db.is_transient(error):
            raise
        return Outlook("The rule is broken.", [])


def outlook_of_new(job: BatchJob, rule: Recurrence | None, *, catch_up: bool) -> Outlook:
    timetable.plan(job, rule, catch_up=catch_up)
    return _outlook(job, rule)


def outlook_with_rule(job: BatchJob, rule: Recurrence | None, *, catch_up: bool) -> Outlook:
    """As `editing.changing` would leave it. The job in hand is changed, and not stored."""
    before = Definition(columns(job, SETTINGS), JobRecurrence.objects.filter(job=job).values(*RULE_COLUMNS).first())
    after = replace(before, recurrence=columns_of(rule) if rule else None)
    store.retime(job, before, after, catch_up=catch_up, revive=False)
    return _outlook(job, rule)


def _outlook(job: BatchJob, rule: Recurrence | None) -> Outlook:
    words, zone = (rule.describe(), rule.zone) if rule else ("", timezone.get_current_timezone())
    if job.held:
        return Outlook(words, [], "It is withheld, and does not run until it is released.")
    if not (starts := timetable.upcoming(job, rule, 5)):
        is_canceled = job.status == Status.CANCELED
        return Outlook(
            words,
            [],
            "It is canceled, and does not run until it is released." if is_canceled else "No further run is planned.",
        )
    now = db.now()
    return Outlook(
        words, ["at once" if start <= now else f"{start.astimezone(zone):%a %Y-%m-%d %H:%M %Z}" for start in starts]
    )
