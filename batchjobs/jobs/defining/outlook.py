"""What lies ahead of a job, in words: as it stands, or as it would after a change."""

from dataclasses import replace
from datetime import datetime, tzinfo
from itertools import islice
from typing import NamedTuple

from django.utils import timezone
from django.utils.dates import WEEKDAYS_ABBR
from django.utils.translation import gettext as _

from batchjobs.jobs.defining import store, triggers
from batchjobs.jobs.defining.definition import SETTINGS, Definition, columns
from batchjobs.kit import db, shown_zone
from batchjobs.kit.text import moment
from batchjobs.models import BatchJob, JobRecurrence, Status
from batchjobs.scheduling import timetable
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import RULE_COLUMNS, columns_of, rule_of


class Outlook(NamedTuple):
    rule: str
    runs: list[str]
    # If `runs` is empty, the note says why.
    note: str = ""

    def __str__(self) -> str:
        return _("Next run: {when}.").format(when=self.runs[0]) if self.runs else self.note


def outlook_of(job: BatchJob) -> Outlook:
    try:
        return _outlook(job, rule_of(job))
    # A broken rule must not take down the page on which it is corrected.
    except Exception as error:
        if db.is_transient(error):
            raise
        return Outlook(_("The rule is broken."), [])


def outlook_of_new(job: BatchJob, rule: Recurrence | None, *, catch_up: bool) -> Outlook:
    timetable.plan(job, rule, catch_up=catch_up)
    return _outlook(job, rule)


def outlook_with_rule(job: BatchJob, rule: Recurrence | None, *, catch_up: bool) -> Outlook:
    """Return the outlook that the job would have if `editing.changing` gave it this rule.

    The given job instance is changed, but nothing is stored.
    """
    before = Definition(columns(job, SETTINGS), JobRecurrence.objects.filter(job=job).values(*RULE_COLUMNS).first())
    before.triggers = set(triggers.stored(job.pk))
    after = replace(before, recurrence=columns_of(rule) if rule else None)
    store.retime(job, before, after, catch_up=catch_up, revive=False)
    return _outlook(job, rule)


def outlook_of_deadline(rule: Recurrence | None) -> Outlook:
    if rule is None:
        return Outlook("", [])
    return Outlook(rule.describe(), [_with_weekday(due, rule.zone) for due in islice(rule.after(db.now()), 5)])


def _with_weekday(instant: datetime, zone: tzinfo) -> str:
    weekday = WEEKDAYS_ABBR[instant.astimezone(shown_zone.of_user() or zone).weekday()]
    return f"{weekday} {moment(instant, zone)}"


def _outlook(job: BatchJob, rule: Recurrence | None) -> Outlook:
    words, zone = (rule.describe(), rule.zone) if rule else ("", timezone.get_current_timezone())
    if job.held:
        return Outlook(words, [], _("It is withheld, and does not run until it is released."))
    if not (starts := timetable.upcoming(job, rule, 5)):
        if job.on_request:
            return Outlook(words, [], _("It runs when it is requested or triggered."))
        if job.status == Status.CANCELED:
            return Outlook(words, [], _("It is canceled, and does not run until it is released."))
        return Outlook(words, [], _("No further run is planned."))
    now = db.now()
    # Translators: This stands in place of the date and time of a job's next run.
    return Outlook(words, [_("at once") if start <= now else _with_weekday(start, zone) for start in starts])
