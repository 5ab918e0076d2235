"""Triggers as a part of a job's definition: as programmers write them, as they are stored, and in words."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Count, QuerySet
from django.utils.text import get_text_list
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.jobs import names
from batchjobs.kit import db
from batchjobs.models import BatchJob, Condition, Trigger, title_among, validate_name
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.joins import Join
from batchjobs.tasks import graph

logger = logging.getLogger("batchjobs")


class Cause(NamedTuple):
    """One trigger: an event, or the ids of jobs with the result that is wanted of them."""

    event: str = ""
    after: tuple[int, ...] = ()
    condition: str = ""

    def in_words(self, companies: Collection[str]) -> str:
        """Describe the trigger for a job of these companies. A job that their users may not see is named by id."""
        if self.event:
            # Translators: This says when a trigger starts its job. It stands alone, or follows a colon.
            return _("on the event {event}").format(event=self.event)
        titles = [title_among(job, companies) for job in BatchJob.objects.filter(pk__in=self.after).order_by("pk")]
        count = len(self.after)
        words = {
            # Translators: This says when a trigger starts its job. It may stand alone. To end is to succeed.
            Condition.FINISHED: ngettext("after {jobs} has ended", "after {jobs} have each ended", count),
            # Translators: This says when a trigger starts its job. It stands alone, or follows a colon.
            Condition.ERROR: ngettext("after {jobs} has failed", "after {jobs} have each failed", count),
            Condition.FINISHED_OR_ERROR: ngettext(
                # Translators: This says when a trigger starts its job. It may stand alone. To end is to succeed.
                "after {jobs} has ended or failed",
                "after {jobs} have each ended or failed",
                count,
            ),
        }
        return words[Condition(self.condition)].format(jobs=get_text_list(list(titles), _("and")))


class After:
    """Fires once for a date, when the latest run of each of these jobs for that date has the wanted result."""

    def __init__(self, *jobs: names.JobRef, condition: str = Condition.FINISHED) -> None:
        self.jobs, self.condition = jobs, condition

    def as_cause(self) -> Cause:
        if not self.jobs or self.condition not in Condition.values:
            raise ValidationError("After takes one job or more, and a Condition.")
        return Cause(after=tuple(sorted({names.find(job).pk for job in self.jobs})), condition=str(self.condition))


@dataclass
class OnEvent:
    name: str

    def as_cause(self) -> Cause:
        validate_name(self.name)
        return Cause(event=self.name)


def causes_of(triggers: object) -> set[Cause]:
    if not (isinstance(triggers, list | tuple) and all(isinstance(one, After | OnEvent) for one in triggers)):
        raise ValidationError("“triggers” takes a list of After and OnEvent.")
    return {one.as_cause() for one in triggers}


def as_written(cause: Cause) -> After | OnEvent:
    return OnEvent(cause.event) if cause.event else After(*cause.after, condition=cause.condition)


def stored(job_id: int) -> dict[Cause, list[Trigger]]:
    by_number = defaultdict(list)
    for row in Trigger.objects.filter(job=job_id).select_related("after").order_by("number", "after_id"):
        by_number[row.number].append(row)
    return {_cause_of(rows): rows for rows in by_number.values()}


def _cause_of(rows: list[Trigger]) -> Cause:
    return Cause(rows[0].event, tuple(row.after_id for row in rows if row.after_id), rows[0].condition)


def write(job: BatchJob, causes: Collection[Cause]) -> None:
    """Make the job's stored triggers match `causes`. A trigger that stays remembers the runs that it has counted."""
    before = stored(job.pk)
    gone = [row.pk for cause, rows in before.items() if cause not in causes for row in rows]
    Trigger.objects.filter(pk__in=gone).delete()
    first = 1 + max((rows[0].number for rows in before.values()), default=0)
    for number, cause in enumerate(sorted(set(causes) - before.keys()), first):
        sources: Iterable[int | None] = cause.after or [None]
        Trigger.objects.bulk_create(
            Trigger(job=job, number=number, event=cause.event, after_id=source, condition=cause.condition)
            for source in sources
        )
    if any(cause.after for cause in causes):
        _refuse_circle(job)
    for cause in (cause for cause in causes if len(cause.after) > 1 and not job.is_from_code):
        if why := Timetables().ambiguity_among(cause.after):
            logger.warning("“%s”: %s", job, why)


def ambiguities(jobs: QuerySet[BatchJob]) -> Iterator[tuple[BatchJob, str]]:
    """Yield each of these jobs that has a trigger whose jobs' timetables leave the date in doubt, with the reason."""
    joining = Trigger.objects.exclude(after=None).values("job", "number").annotate(size=Count("*")).filter(size__gt=1)
    if not (followers := list(jobs.filter(pk__in=joining.values("job")).order_by("pk"))):
        return
    timetables = Timetables.of_all_jobs()
    for job in followers:
        said = (Join(rows, timetables).ambiguity for rows in timetables.triggers(job.pk) if not rows[0].event)
        if why := next(filter(None, said), ""):
            yield job, why


def _refuse_circle(job: BatchJob) -> None:
    # Without this lock, two transactions could each add half of a circle, and neither would see the whole.
    db.lock("batchjobs triggers")
    if not job.followers.exists():
        return
    if circle := graph.find_cycle(Trigger.objects.exclude(after=None).values_list("job", "after")):
        jobs = BatchJob.objects.in_bulk(circle)
        path = " → ".join(title_among(jobs[pk], job.companies) for pk in circle)
        message = _("The triggers would form a circle, in which each job runs after the next: {path}")
        raise ValidationError(message.format(path=path))
