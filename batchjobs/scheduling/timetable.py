"""Every change to when a job is next due. The caller holds the job's lock.

Two things make a job due: `next_occurrence`, which comes from its start or recurrence, and its pending requests. While
the job is `held`, only urgent requests count. `reschedule` turns these into the status and the `due_at` that servers
look for.
"""

from collections.abc import Collection
from copy import copy
from datetime import date, datetime
from typing import NamedTuple

from django.conf import settings
from django.db import transaction

from batchjobs.kit import business_days, db
from batchjobs.models import ACTIVE, FINISHED, BatchJob, JobRecurrence, Status
from batchjobs.scheduling import occurrences, requests, serial
from batchjobs.scheduling.recurrence import Recurrence, dates
from batchjobs.scheduling.recurrence.rule import TICK
from batchjobs.scheduling.stored import period_from, rule_from, rule_of
from batchjobs.scheduling.wakeups import Topic, wake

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
    # The business date, if the occurrence or the request has one.
    day: date | None = None
    is_dated: bool = False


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
    request = requests.first(job, only_urgent=job.takes_only_urgent_requests)
    if not (request or requests.any_pending(job)):
        job.requested_at = None
    # A backfill queues anew after each run, or it would keep the first place on its serial key until it is over.
    requested = request and (db.now() if request.is_backfill else request.requested_at)
    occurrence = None if job.held or job.is_held_by_failure else job.next_occurrence
    return min(filter(None, [requested, occurrence]), default=None)


def _status_without_active_run(job: BatchJob) -> str:
    if job.due_at:
        return Status.WAITING
    if job.is_stopped:
        return Status.CANCELED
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
        first = occurrences.after(job, rule, None) if catch_up else occurrences.first_of_new_rule(job, rule, db.now())
        job.next_occurrence = first
    else:
        job.next_occurrence = job.start or (None if job.on_request else db.now())
    job.problem, job.is_stopped = "", False


def note_lost_by_change(
    job: BatchJob, old_rule: Recurrence, old_next: datetime | None, rule: Recurrence | None
) -> None:
    """Record the occurrences that had fallen due under the old rule, and whose dates the new one does not run."""
    until = db.now()
    if rule and job.next_occurrence and dates.is_dated(rule):
        until = min(until, business_days.start_of(dates.date_of(rule, job.next_occurrence), rule.zone) - TICK)
    elif job.next_occurrence:
        until = min(until, job.next_occurrence - TICK)
    if old_next:
        occurrences.drop(job, old_rule, old_next, until, occurrences.RULE_CHANGED, tells=not job.held)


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
    for _ in range(occurrences.MOST_COUNTED):
        if job.held or job.next_occurrence is None or len(starts) == number:
            break
        now = _next_allowed_start(job, max(now, job.next_occurrence))
        if rule is None:
            return [now]
        occurrences.move_past(job, rule, due := occurrences.due_now(job, rule, now))
        if due.is_to_run:
            starts.append(now)
    return starts


def end(job: BatchJob) -> None:
    """Clear the job's next occurrence. The job stays withheld only if it runs on request."""
    job.next_occurrence, job.held = None, job.held and job.on_request


def stop(job: BatchJob) -> None:
    """Take back all that lies ahead of the job. One that only runs on request can be requested again at once."""
    job.is_stopped = not job.on_request or rule_of(job) is not None
    end(job)
    requests.withdraw(job.requests.all())
    job.status = Status.CANCELED


def refresh(job: BatchJob) -> None:
    """Work out again when the job is due, after a change to its calendar or active period."""
    now = db.now()
    if job.next_occurrence and job.next_occurrence > now and (rule := rule_of(job)):
        job.next_occurrence = occurrences.after(job, rule, now)
    reschedule(job)


def withhold(job: BatchJob) -> None:
    job.held = True
    requests.keep_until_released(job)
    reschedule(job)


def release(job: BatchJob) -> None:
    """Let a withheld or stopped job go on from now. Only a rule that runs each missed occurrence catches up."""
    now = db.now()
    job.held, job.is_stopped, job.problem = False, False, ""
    if rule := rule_of(job):
        rule.validate()
        missed_from = job.next_occurrence
        job.next_occurrence = occurrences.after(
            job, rule, missed_from - TICK if missed_from and rule.missed == "each" else now
        )
        if missed_from and rule.missed != "each":
            occurrences.drop(job, rule, missed_from, now, occurrences.WITHHELD, tells=False)
    elif job.on_request:
        job.next_occurrence = job.next_occurrence or (job.start if job.start and job.start > now else None)
    elif job.status not in ACTIVE and not job.requested_at:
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
    if request := _request_in_turn(job, rule, now, is_halted=job.takes_only_urgent_requests or opening > now):
        if rule is None and not job.on_request:
            # The request starts a one-off job early, so the job must not run again at its own time.
            end(job)
            job.is_stopped = False
        return Turn(request.requested_at, zone, request=request, day=request.day, is_dated=request.is_dated)
    if job.is_held_by_failure or job.takes_only_urgent_requests:
        reschedule(job)
        return None
    if opening > now:
        job.due_at = opening
        job.store_state()
        wake(Topic.JOBS)
        return None
    if rule is None:
        turn = Turn(job.next_occurrence or now, zone)
        end(job)
        return turn
    if job.next_occurrence and (occurrence := occurrences.take(job, rule, now)):
        day, is_dated = dates.date_of(rule, occurrence), dates.is_dated(rule)
        return Turn(occurrence, zone, is_occurrence=True, day=day, is_dated=is_dated)
    reschedule(job)
    return None


def _request_in_turn(
    job: BatchJob, rule: Recurrence | None, now: datetime, *, is_halted: bool
) -> requests.Pending | None:
    """Return the request that is to run now, or None if there is none or an occurrence comes before it."""
    request, occurrence = requests.first(job, only_urgent=is_halted), job.next_occurrence
    if not (request and rule and occurrence and occurrence <= now) or is_halted or job.is_held_by_failure:
        return request
    if job.keeps_order and request.day:
        comes_first = request.day < dates.date_of(rule, occurrences.due_now(job, rule, now).chosen)
    else:
        comes_first = not request.is_backfill and request.requested_at < occurrence
    return request if comes_first else None


def after_run(job: BatchJob, ended_at: datetime) -> None:
    if job.next_occurrence and job.next_occurrence <= ended_at and not job.held:
        _skip_overlapped(job, job.next_occurrence, ended_at)
    reschedule(job)


def closing_of_period(job: BatchJob, turn: Turn) -> datetime | None:
    """Return the time by which the run's first task must have started, if the job's active period limits that."""
    if not job.active_period or (turn.request and turn.request.is_urgent):
        return None
    return period_from(job.active_period).next_span(db.now())[1]


def _next_allowed_start(job: BatchJob, moment: datetime) -> datetime:
    return period_from(job.active_period).next_open(moment) if job.active_period else moment


def _skip_overlapped(job: BatchJob, first: datetime, now: datetime) -> None:
    stored = JobRecurrence.objects.filter(job=job, missed="skip").first()
    if stored is None:
        return
    try:
        following = occurrences.after(job, rule := rule_from(stored), now)
    except Exception:
        # The rule is broken. The next start will find that too, and set the job aside.
        return
    occurrences.drop(job, rule, first, now, occurrences.OVERLAPPED)
    job.next_occurrence = following
