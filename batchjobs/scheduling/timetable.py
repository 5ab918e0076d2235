"""Every change to when a job is next due. The caller holds the job's lock.

Two things make a job due: `next_occurrence`, which comes from its start or recurrence, and its pending requests. While
the job is `held`, only urgent requests count. `reschedule` turns these into the status and the `due_at` that servers
look for.
"""

from collections.abc import Collection
from copy import copy
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction

from batchjobs.kit import db
from batchjobs.kit.text import counted
from batchjobs.models import ACTIVE, FINISHED, BatchJob, JobRecurrence, Status
from batchjobs.scheduling import requests, serial
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.recurrence.rule import TICK
from batchjobs.scheduling.stored import period_from, rule_from, rule_of
from batchjobs.scheduling.wakeups import Topic, wake

# Under "skip", an occurrence that can start within this time has not been missed. One that falls due during the
# job's previous run is skipped all the same.
ON_TIME = timedelta(minutes=1)
_MOST_COUNTED = 1000

_UNNOTICED = "SELECT job_id, array_agg(id) FROM batchjobs_runrequest WHERE NOT is_noticed GROUP BY job_id"
_NOTICE = """
UPDATE batchjobs_runrequest SET is_noticed = true
WHERE id = ANY(:ids::bigint[]) AND is_noticed::int + 0 /* hide from index */ = 0 RETURNING id
"""


class Turn(NamedTuple):
    """What a new run stands for."""

    moment: datetime
    time_zone: str
    is_occurrence: bool = False
    request: requests.Pending | None = None


def reschedule(job: BatchJob) -> None:
    """Store the job. Unless it has an active run, its status and due time follow from what lies ahead of it."""
    if job.status not in ACTIVE:
        job.due_at = _due_at(job)
        job.status = _status_without_active_run(job)
    job.store_state()
    if job.serial_key:
        serial.line_up(job)
    if job.status == Status.WAITING:
        wake(Topic.JOBS)


def _due_at(job: BatchJob) -> datetime | None:
    request = requests.first(job, only_urgent=job.held)
    if not (request or requests.first(job, only_urgent=False)):
        job.requested_at = None
    due_times = [request and request.requested_at, None if job.held else job.next_occurrence]
    return min(filter(None, due_times), default=None)


def _status_without_active_run(job: BatchJob) -> str:
    if job.due_at:
        return Status.WAITING
    if job.held and (job.next_occurrence or job.requested_at or job.on_request):
        return Status.WITHHOLD
    if job.status in FINISHED:
        return job.status
    if job.last_run:
        return job.last_run.status
    return Status.WAITING if job.on_request else Status.ENDED


def plan(job: BatchJob, rule: Recurrence | None, *, catch_up: bool) -> None:
    """Set the next occurrence of a job that is new, or has been given another start or rule."""
    if rule:
        job.next_occurrence = _occurrence_after(job, rule, None if catch_up else db.now())
    else:
        job.next_occurrence = job.start or (None if job.on_request else db.now())
    job.problem = ""


def drop_rule(job: BatchJob) -> None:
    """Set the next occurrence of a job that has lost its recurrence.

    A job that is withheld, or has never run, is kept as a one-off job that waits to be released.
    """
    if job.on_request:
        job.next_occurrence, job.problem = None, ""
        return
    job.held = job.held or job.last_run_id is None
    job.next_occurrence = (job.start or db.now()) if job.held else None
    job.problem = ""


def upcoming(job: BatchJob, rule: Recurrence | None, number: int) -> list[datetime]:
    """Return when the job's next runs will start, if a server is free then. The job itself is not changed."""
    job, starts, now = copy(job), list[datetime](), db.now()
    # The loop is bounded, because every occurrence might be skipped.
    for _ in range(_MOST_COUNTED):
        if job.held or job.next_occurrence is None or len(starts) == number:
            break
        now = _next_allowed_start(job, max(now, job.next_occurrence))
        if rule is None:
            return [now]
        if _move_past_due(job, rule, now).latest_runs:
            starts.append(now)
    return starts


def end(job: BatchJob) -> None:
    """Clear the job's next occurrence. The job stays withheld only if it runs on request."""
    job.next_occurrence, job.held = None, job.held and job.on_request


def refresh(job: BatchJob) -> None:
    """Work out again when the job is due, after a change to its calendar or active period."""
    now = db.now()
    if job.next_occurrence and job.next_occurrence > now and (rule := rule_of(job)):
        job.next_occurrence = _occurrence_after(job, rule, now)
    reschedule(job)


def withhold(job: BatchJob) -> None:
    job.held = True
    requests.keep_until_released(job)
    reschedule(job)


def release(job: BatchJob) -> None:
    """Let a withheld job go on from now, without catching up on the occurrences that it missed."""
    now = db.now()
    job.held, job.problem = False, ""
    if rule := rule_of(job):
        rule.validate()
        job.next_occurrence = _occurrence_after(job, rule, now)
    elif job.on_request:
        job.next_occurrence = job.next_occurrence or (job.start if job.start and job.start > now else None)
    elif job.status not in ACTIVE and not job.requested_at:
        if job.status == Status.CANCELED and job.last_run and job.last_run.started_at:
            raise ValidationError(f"“{job}” was canceled part-way. Resume it, or run it again from its start.")
        job.next_occurrence = max(now, job.start or now)
    reschedule(job)


def notice(job: BatchJob, request_ids: Collection[int]) -> None:
    """Make the job due for these new requests of its."""
    if noticed := [request_id for (request_id,) in db.query(_NOTICE, ids=db.id_array(request_ids))]:
        # Requests may commit in another order than that of their ids, so the floor may have to come down.
        job.request_floor = min(job.request_floor, *noticed) if job.requested_at else min(noticed)
        job.requested_at = db.now()
        reschedule(job)


def notice_on_commit(job_id: int, request_id: int) -> None:
    """Notice the new request once this transaction commits. The caller need not hold the job's lock."""
    transaction.on_commit(lambda: _notice_if_free(job_id, [request_id]), robust=True)


def notice_requests() -> None:
    """Notice the requests that `notice_on_commit` missed, because its process died or the job was locked.

    The caller need not hold any lock.
    """
    for job_id, request_ids in db.query(_UNNOTICED):
        _notice_if_free(job_id, request_ids)


@transaction.atomic
def _notice_if_free(job_id: int, request_ids: Collection[int]) -> None:
    if job := BatchJob.locked_if_free(job_id):
        notice(job, request_ids)


def set_aside(job: BatchJob, problem: str) -> None:
    """Withhold a job that cannot be started, so that it holds up no other job."""
    job.problem, job.status = problem, Status.ERROR
    withhold(job)


def take_turn(job: BatchJob, rule: Recurrence | None, now: datetime) -> Turn | None:
    """Use up the request or occurrence that made the job due, and return what the new run stands for.

    Returns None if no run is to start after all. In that case the job has been stored with its new due time.
    """
    zone = rule.time_zone if rule else settings.TIME_ZONE
    opening = _next_allowed_start(job, now)
    if request := _request_in_turn(job, rule, is_halted=job.held or opening > now):
        if rule is None and not job.on_request:
            # The request starts a one-off job early, so the job must not run again at its own time.
            end(job)
        return Turn(request.requested_at, zone, request=request)
    if opening > now:
        job.due_at = opening
        job.store_state()
        wake(Topic.JOBS)
        return None
    if rule is None:
        turn = Turn(job.next_occurrence or now, zone)
        end(job)
        return turn
    if job.next_occurrence and (occurrence := _take_occurrence(job, rule, now)):
        return Turn(occurrence, zone, is_occurrence=True)
    reschedule(job)
    return None


def _request_in_turn(job: BatchJob, rule: Recurrence | None, *, is_halted: bool) -> requests.Pending | None:
    """Return the request that is to run now, or None if there is none or an occurrence fell due before it."""
    request = requests.first(job, only_urgent=is_halted)
    if request and rule and not is_halted and job.next_occurrence and job.next_occurrence <= request.requested_at:
        return None
    return request


def after_run(job: BatchJob, ended_at: datetime) -> None:
    if job.next_occurrence and job.next_occurrence <= ended_at and not job.held:
        _skip_overlapped(job, ended_at)
    reschedule(job)


def _occurrence_after(job: BatchJob, rule: Recurrence, moment: datetime | None) -> datetime | None:
    """Return the first occurrence that is after both `moment` and the job's last one, and not before its start."""
    if rule.count is not None and job.scheduled_runs >= rule.count:
        return None
    bounds = [moment, job.last_occurrence, job.start and job.start - TICK]
    return next(rule.after(max(filter(None, bounds), default=None)), None)


def _next_allowed_start(job: BatchJob, moment: datetime) -> datetime:
    return period_from(job.active_period).next_open(moment) if job.active_period else moment


class _Due(NamedTuple):
    first: datetime
    latest: datetime
    latest_runs: bool


def _move_past_due(job: BatchJob, rule: Recurrence, now: datetime) -> _Due:
    """Move the job past all the occurrences that have fallen due."""
    first = job.next_occurrence or now
    latest = rule.latest(first, now)
    latest_runs = rule.missed != "skip" or now - latest <= ON_TIME
    if latest_runs:
        job.scheduled_runs += 1
    job.last_occurrence = latest
    job.next_occurrence = _occurrence_after(job, rule, now)
    return _Due(first, latest, latest_runs)


def _take_occurrence(job: BatchJob, rule: Recurrence, now: datetime) -> datetime | None:
    rule.validate()
    due = _move_past_due(job, rule, now)
    _record_missed(job, rule, due.first, due.latest - TICK if due.latest_runs else due.latest)
    return due.latest if due.latest_runs else None


def _record_missed(job: BatchJob, rule: Recurrence, first: datetime, until: datetime) -> None:
    if first > until:
        return
    further = takewhile(lambda occurrence: occurrence <= until, rule.after(first))
    missed = 1 + len(list(islice(further, _MOST_COUNTED)))
    number = f"Over {_MOST_COUNTED:,} occurrences" if missed > _MOST_COUNTED else counted(missed, "occurrence")
    fate = "skipped" if rule.missed == "skip" else "collapsed into one run"
    job.note("missed", f"{number} from {first.astimezone(rule.zone):%Y-%m-%d %H:%M %Z}: {fate}.")


def _skip_overlapped(job: BatchJob, now: datetime) -> None:
    stored = JobRecurrence.objects.filter(job=job, missed="skip").first()
    if stored is None:
        return
    try:
        following = _occurrence_after(job, rule_from(stored), now)
    except Exception:
        # The rule is broken. The next start will find that too, and set the job aside.
        return
    job.note("missed", f"Skipped what fell due from {job.next_occurrence:%Y-%m-%d %H:%M %Z}: still running.")
    job.next_occurrence = following
