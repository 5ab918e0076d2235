"""When a job is next due, as its definition changes. The caller holds the job's lock."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ValidationError

from batchjobs import db
from batchjobs.engine import runs, schedule
from batchjobs.models import ActivePeriod, BatchJob, Calendar, JobRecurrence
from batchjobs.models.recurrence import PLAIN_FIELDS
from batchjobs.recurrence import Recurrence
from batchjobs.recurrence.rule import TICK
from batchjobs.states import ACTIVE, Status

Timing = tuple[datetime | None, Recurrence | None]


def rule_of(job: BatchJob) -> Recurrence | None:
    stored = JobRecurrence.objects.filter(job=job).first()
    return stored.rule() if stored else None


def named(model: type[Calendar | ActivePeriod], name: str) -> Any:
    if not (found := model.objects.filter(name=name).first()):
        raise ValidationError(f"There is no {model._meta.verbose_name} named “{name}”.")
    return found


def store_rule(job: BatchJob, rule: Recurrence | None) -> None:
    JobRecurrence.objects.filter(job=job).delete()
    if rule:
        JobRecurrence.objects.create(
            job=job,
            **{name: getattr(rule, name) for name in PLAIN_FIELDS},
            skipped_start=rule.skipped_start.isoformat() if rule.skipped_start else "",
            weekdays=rule.weekday_numbers,
            calendar=named(Calendar, rule.calendar.name) if rule.calendar else None,
        )


def of(job: BatchJob) -> Timing:
    return job.start, _comparable(rule_of(job))


def retime(job: BatchJob, before: Timing | None, rule: Recurrence | None) -> None:
    """After a save. A job is due again only if it is new or its timing has changed."""
    if before != (job.start, _comparable(rule)):
        if rule is None:
            lost_its_rule = before is not None and before[1] is not None and before[0] == job.start
            job.next_occurrence = None if lost_its_rule else job.start or db.now()
        else:
            if before and before[1] and before[1].start != rule.start:
                job.scheduled_runs = 0
            # Only a new job catches up with a start that has passed.
            after = [db.now() if job.last_run_id else None, job.start and job.start - TICK]
            job.next_occurrence = schedule.next_occurrence(job, rule, max(filter(None, after), default=None))
            if job.next_occurrence is None and before is None:
                raise ValidationError(f"This recurrence never fires after the job's start: {rule.describe()}")
        job.problem = ""
    rest_unless_active(job, otherwise=Status.ENDED if job.status in (Status.WAITING, Status.WITHHOLD) else job.status)


def refresh(job_id: int) -> None:
    """After a change to the calendar or active period that a job uses."""
    job = runs.lock_job(job_id)
    if job.next_occurrence and job.next_occurrence > db.now() and (rule := rule_of(job)):
        after = max(filter(None, [db.now(), job.start and job.start - TICK]))
        job.next_occurrence = schedule.next_occurrence(job, rule, after)
    rest_unless_active(job, otherwise=Status.ENDED if job.status == Status.WAITING else job.status)


def rest_unless_active(job: BatchJob, *, otherwise: str) -> None:
    if job.status in ACTIVE:
        runs.store_job(job)
    else:
        runs.rest(job, otherwise=otherwise)


def _comparable(rule: Recurrence | None) -> Recurrence | None:
    return rule and replace(rule, weekdays=tuple(rule.weekday_numbers), start=rule.start.astimezone(UTC))
