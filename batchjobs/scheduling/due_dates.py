"""On which dates jobs are due: by their own rules, or because the jobs that they follow are."""

from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import combinations, product
from typing import Self

from django.core.exceptions import ValidationError
from django.db.models import F, QuerySet
from django.utils.translation import gettext as _

from batchjobs.conf import setting
from batchjobs.kit import business_days
from batchjobs.models import Condition, JobRecurrence, Run, Trigger
from batchjobs.scheduling.recurrence import Recurrence, dates
from batchjobs.scheduling.stored import rule_from

# A rule that names no start begins a moment before its job is saved.
_SAVING_TAKES = timedelta(minutes=5)
_HALF_A_DAY = timedelta(hours=12)
# In a larger web of jobs, it is quicker to read them all at once.
_MOST_READ_SINGLY = 20


class Timetables:
    """Reads each job's rule and triggers once, when they are first needed."""

    def __init__(self) -> None:
        self._rules: dict[int, Recurrence] = {}
        self._triggers: dict[int, dict[int, list[Trigger]]] = defaultdict(lambda: defaultdict(list))
        # The rules of these jobs began no earlier than the jobs themselves, so their starts say nothing of the past.
        self._open_to_the_past: set[int] = set()
        self._read: set[int] = set()
        self._has_read_all = False
        self._months: dict[tuple[int, date], dict[date, datetime]] = {}
        self._due: dict[tuple[int, date], bool | None] = {}
        self._roots: dict[int, dict[int, Recurrence]] = {}

    @classmethod
    def of_all_jobs(cls) -> Self:
        """Read everything at once, for a page that is about many jobs."""
        (timetables := cls())._read_all()
        return timetables

    def rule(self, job_id: int) -> Recurrence | None:
        self._need(job_id)
        return self._rules.get(job_id)

    def dated_rule(self, job_id: int) -> Recurrence | None:
        return rule if (rule := self.rule(job_id)) and dates.is_dated(rule) else None

    def triggers(self, job_id: int) -> list[list[Trigger]]:
        """Return the rows of each of the job's triggers."""
        self._need(job_id)
        return list(self._triggers[job_id].values())

    def rule_from_date(self, job_id: int, day: date) -> Recurrence | None:
        """Return the job's rule as it applies from this date on, which may be before the job was made."""
        rule = self.rule(job_id)
        return dates.reaching_back_to(rule, day) if rule and job_id in self._open_to_the_past else rule

    def occurrence_on(self, job_id: int, day: date) -> datetime | None:
        month = day.replace(day=1)
        if (job_id, month) not in self._months:
            rule, last = self.rule_from_date(job_id, month), day.replace(day=monthrange(day.year, day.month)[1])
            self._months[job_id, month] = dict(dates.between(rule, month, last)) if rule else {}
        return self._months[job_id, month].get(day)

    def is_due(self, job_id: int, day: date) -> bool | None:
        """Whether the job is due for a dated run on this date. None means that no timetable can tell."""
        if (job_id, day) not in self._due:
            answers = [self._is_due_after(rows, day) for rows in self.triggers(job_id)]
            if rule := self.rule(job_id):
                has_begun = job_id in self._open_to_the_past or day >= business_days.date_at(rule.start, rule.zone)
                answers.append(bool(self.occurrence_on(job_id, day)) if has_begun and dates.is_dated(rule) else None)
            self._due[job_id, day] = True if True in answers else None if None in answers or not answers else False
        return self._due[job_id, day]

    def last_due_before(self, job_id: int, day: date) -> date | None:
        """Return the date of the last occurrence of the job's own rule before this date, within five years."""
        for days_back in (8, 370, 1830):
            since = day - timedelta(days=days_back)
            rule = self.rule_from_date(job_id, since)
            if rule and (found := list(dates.between(rule, since, day - business_days.DAY))):
                return found[-1][0]
        return None

    def roots(self, job_id: int) -> dict[int, Recurrence]:
        """Return the daily or rarer rules that the job's dates come from, by the ids of their jobs."""
        if job_id not in self._roots:
            found = {job_id: rule} if (rule := self.dated_rule(job_id)) else {}
            for row in (row for rows in self.triggers(job_id) for row in rows):
                found |= self.roots(row.after_id) if row.after_id else {}
            self._roots[job_id] = found
        return self._roots[job_id]

    def began_for(self, run: Run) -> datetime:
        """Return the occurrence that a dated run stands for. For one that was only given its date, it is reckoned."""
        return run.occurrence or self.planned_time(run.job_id, run.date)

    def planned_time(self, job_id: int, day: date) -> datetime:
        planned = (dates.time_on(rule, day) for rule in self.roots(job_id).values())
        return max(filter(None, planned), default=business_days.start_of(day, business_days.project_zone()))

    def ambiguity_among(self, job_ids: Iterable[int]) -> str:
        """Say so if two of these jobs are under twelve hours apart, on opposite sides of the day's start."""
        day = business_days.today()
        times = [
            [(moment, rule) for rule in self.roots(job_id).values() if (moment := dates.time_on(rule, day))]
            for job_id in job_ids
        ]
        for (early, first), (late, second) in (pair for both in combinations(times, 2) for pair in product(*both)):
            if abs(late - early) > _HALF_A_DAY:
                one, other = (f"{dates.time_of_day(rule):%H:%M}" for rule in (first, second))
                return _(
                    "It follows jobs that run at {one} and {other}, on opposite sides of the day's start at "
                    "{start}, so it is ambiguous which of their runs belong to one date. Set "
                    'BATCHJOBS["DAY_STARTS"] to a time between two nights. Until then, runs pair as they come.'
                ).format(one=one, other=other, start=setting("DAY_STARTS"))
        return ""

    def _is_due_after(self, rows: list[Trigger], day: date) -> bool | None:
        if rows[0].event or rows[0].condition == Condition.ERROR:
            return None
        answers = [self.is_due(row.after_id, day) for row in rows if row.after_id]
        return False if False in answers else None if None in answers else True

    def _need(self, job_id: int) -> None:
        if self._has_read_all or job_id in self._read:
            return
        if len(self._read) < _MOST_READ_SINGLY:
            self._read.add(job_id)
            self._take(JobRecurrence.objects.filter(job=job_id), Trigger.objects.filter(job=job_id))
        else:
            self._read_all()

    def _read_all(self) -> None:
        self._take(JobRecurrence.objects.exclude(job__in=self._read), Trigger.objects.exclude(job__in=self._read))
        self._has_read_all = True

    def _take(self, rules: QuerySet[JobRecurrence], triggers: QuerySet[Trigger]) -> None:
        with_jobs = rules.annotate(job_made_at=F("job__created_at"))
        for stored in with_jobs.select_related("calendar").prefetch_related("calendar__days"):
            # A broken rule has no dates. Its job is set aside when it is next due.
            with suppress(ValidationError):
                (rule := rule_from(stored)).validate()
                self._rules[stored.job_id] = rule
                if stored.start >= stored.job_made_at - _SAVING_TAKES:
                    self._open_to_the_past.add(stored.job_id)
        for row in triggers.order_by("number", "after_id"):
            self._triggers[row.job_id][row.number].append(row)
