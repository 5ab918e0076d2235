"""Every change to when a job is next due. The caller holds the job's lock.

A job has two claims on a run: `next_occurrence`, from its start or recurrence, and `requested_at`, from "run now".
`held` suspends the first. `reschedule` turns these into the status and the `due_at` that servers look for.
"""

from copy import copy
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ValidationError

from batchjobs.kit import db
from batchjobs.kit.text import counted
from batchjobs.models import ACTIVE, FINISHED, BatchJob, JobRecurrence, Status
from batchjobs.scheduling import serial
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.recurrence.rule import TICK
from batchjobs.scheduling.stored import period_from, rule_from, rule_of
from batchjobs.scheduling.wakeups import Topic, wake

# Under "skip", an occurrence that can start within this time has not been missed.
ON_TIME = timedelta(minutes=1)
_MOST_COUNTED = 1000


class Turn(NamedTuple):
    """What a new run stands for."""

    moment: datetime
    time_zone: str
    is_occurrence: bool = False


def reschedule(job: BatchJob) -> None:
    """Store the job. Unless it has an active run, its status and due time follow from what lies ahead of it."""
    if job.status not in ACTIVE:
        job.due_at = job.requested_at or (None if job.held else job.next_occurrence)
        if job.due_at:
            job.status = Status.WAITING
        elif job.held and job.next_occurrence:
            job.status = Status.WITHHOLD
        elif job.status not in FINISHED:
            job.status = job.last_run.status if job.last_run else Status.ENDED
    job.store_state()
    if job.serial_key:
        serial.line_up(job)
    if job.status == Status.WAITING:
        wake(Topic.JOBS)


def plan(job: BatchJob, rule: Recurrence | None, *, catch_up: bool) -> None:
    """The job is new, or has been given another start or rule."""
    if rule:
        job.next_occurrence = _occurrence_after(job, rule, None if catch_up else db.now())
    else:
        job.next_occurrence = job.start or db.now()
    job.problem = ""


def drop_rule(job: BatchJob) -> None:
    """A job that is withheld, or has never run, is kept as a one-off job that waits to be released."""
    job.held = job.held or job.last_run_id is None
    job.next_occurrence, job.problem = (job.start or db.now()) if job.held else None, ""


def upcoming(job: BatchJob, rule: Recurrence | None, number: int) -> list[datetime]:
    """When its next runs will start, if a server is free then. It takes the job's turns on a copy."""
    job, starts, now = copy(job), list[datetime](), db.now()
    for _ in range(_MOST_COUNTED):  # every occurrence may be skipped
        if job.held or job.next_occurrence is None or len(starts) == number:
            break
        now = _opening(job, max(now, job.next_occurrence))
        if rule is None:
            return [now]
        if _pass_due(job, rule, now).runs:
            starts.append(now)
    return starts


def end(job: BatchJob) -> None:
    """Nothing lies ahead of the job any more."""
    job.next_occurrence, job.requested_at, job.held = None, None, False


def refresh(job: BatchJob) -> None:
    """After a change to the calendar or active period that the job uses."""
    now = db.now()
    if job.next_occurrence and job.next_occurrence > now and (rule := rule_of(job)):
        job.next_occurrence = _occurrence_after(job, rule, now)
    reschedule(job)


def withhold(job: BatchJob) -> None:
    job.held = True
    job.next_occurrence, job.requested_at = job.next_occurrence or job.requested_at, None
    reschedule(job)


def release(job: BatchJob) -> None:
    """It goes on from now, without catching up."""
    now = db.now()
    job.held, job.problem = False, ""
    if rule := rule_of(job):
        rule.validate()
        job.next_occurrence = _occurrence_after(job, rule, now)
    elif job.status not in ACTIVE:
        if job.status == Status.CANCELED and job.last_run and job.last_run.started_at:
            raise ValidationError(f"“{job}” was canceled part-way. Resume it, or run it again from its start.")
        job.next_occurrence = max(now, job.start or now)
    reschedule(job)


def request_run(job: BatchJob) -> None:
    job.requested_at = job.requested_at or db.now()
    reschedule(job)


def set_aside(job: BatchJob, problem: str) -> None:
    """The job cannot be started. It is withheld, so that it holds up no other."""
    job.problem, job.status, job.held, job.requested_at = problem, Status.ERROR, True, None
    reschedule(job)


def take_turn(job: BatchJob, rule: Recurrence | None, now: datetime) -> Turn | None:
    """Use up what made the job due. None if no run is to start after all, and then the job has been stored."""
    zone = rule.time_zone if rule else settings.TIME_ZONE
    if job.requested_at:
        turn, job.requested_at = Turn(job.requested_at, zone), None
    elif (opening := _opening(job, now)) > now:
        job.due_at = opening
        job.store_state()
        wake(Topic.JOBS)
        return None
    elif rule is None:
        turn = Turn(job.next_occurrence or now, zone)
    elif occurrence := _take_occurrence(job, rule, now):
        turn = Turn(occurrence, zone, is_occurrence=True)
    else:
        reschedule(job)
        return None
    if rule is None:
        end(job)
    return turn


def after_run(job: BatchJob, status: str, ended_at: datetime) -> None:
    if job.next_occurrence and job.next_occurrence <= ended_at and not job.held:
        _skip_overlapped(job, ended_at)
    job.status = status
    reschedule(job)


def _occurrence_after(job: BatchJob, rule: Recurrence, moment: datetime | None) -> datetime | None:
    """The first that is later than the moment and than the last one run, and not before the job's start."""
    if rule.count is not None and job.scheduled_runs >= rule.count:
        return None
    bounds = [moment, job.last_occurrence, job.start and job.start - TICK]
    return next(rule.after(max(filter(None, bounds), default=None)), None)


def _opening(job: BatchJob, moment: datetime) -> datetime:
    return period_from(job.active_period).next_open(moment) if job.active_period else moment


class _Due(NamedTuple):
    first: datetime
    latest: datetime
    runs: bool  # whether the latest gets a run


def _pass_due(job: BatchJob, rule: Recurrence, now: datetime) -> _Due:
    """Move the job past all the occurrences that have fallen due."""
    first = job.next_occurrence or now
    latest = rule.latest(first, now)
    runs = rule.missed != "skip" or now - latest <= ON_TIME
    if runs:
        job.scheduled_runs += 1
    job.last_occurrence = latest
    job.next_occurrence = _occurrence_after(job, rule, now)
    return _Due(first, latest, runs)


def _take_occurrence(job: BatchJob, rule: Recurrence, now: datetime) -> datetime | None:
    rule.validate()
    due = _pass_due(job, rule, now)
    _record_missed(job, rule, due.first, due.latest - TICK if due.runs else due.latest)
    return due.latest if due.runs else None


def _record_missed(job: BatchJob, rule: Recurrence, first: datetime, until: datetime) -> None:
    if first > until:
        return
    further = takewhile(lambda occurrence: occurrence <= until, rule.after(first))
    missed = 1 + len(list(islice(further, _MOST_COUNTED)))
    number = f"Over {_MOST_COUNTED:,} occurrences" if missed > _MOST_COUNTED else counted(missed, "occurrence")
    fate = "skipped" if rule.missed == "skip" else "collapsed into one run"
    job.record("missed", detail=f"{number} from {first.astimezone(rule.zone):%Y-%m-%d %H:%M %Z}: {fate}.")


def _skip_overlapped(job: BatchJob, now: datetime) -> None:
    stored = JobRecurrence.objects.filter(job=job, missed="skip").first()
    if stored is None:
        return
    try:
        following = _occurrence_after(job, rule_from(stored), now)
    except Exception:
        return  # the next start meets the broken rule, and sets the job aside
    job.record("missed", detail=f"Skipped what fell due from {job.next_occurrence:%Y-%m-%d %H:%M %Z}: still running.")
    job.next_occurrence = following
