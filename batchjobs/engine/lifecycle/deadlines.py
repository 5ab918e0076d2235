"""A job's deadlines. An alert is raised when a deadline passes and no run that counts for it has Ended.

The job's lock guards its JobDeadline row.
"""

import logging
from datetime import datetime
from itertools import islice, pairwise

from django.db import transaction
from django.db.models.functions import Now

from batchjobs.alerts import raising
from batchjobs.kit import db
from batchjobs.models import BatchJob, JobDeadline, Origin, Run, Status
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.recurrence import Recurrence, dates
from batchjobs.scheduling.stored import rule_from

logger = logging.getLogger("batchjobs")
_STATE = ["due_at", "is_met", "missed_at"]


def plan(deadline: JobDeadline) -> None:
    """Set the next due time of a deadline that is new, or whose calendar has changed.

    A new deadline has no predecessor. It counts as met if a run Ended within one period before its first due time,
    where the period is the shortest gap between its next few due times.
    """
    if deadline.due_at:
        _judge(deadline, db.now())
    ahead = list(islice(rule_from(deadline).after(db.now()), 8))
    deadline.due_at = ahead[0] if ahead else None
    if deadline.pk is None and len(ahead) > 1:
        since = ahead[0] - min(later - earlier for earlier, later in pairwise(ahead))
        recent = deadline.job.runs.filter(status=Status.ENDED, ended_at__gt=since).order_by("-pk")[:20]
        deadline.is_met = any(_counts_for(deadline, run) for run in recent)
    deadline.save()


def meet(run: Run) -> None:
    """Record that a run has Ended. A deadline that passed earlier, unnoticed by any server, still counts as missed."""
    assert run.ended_at
    deadline = JobDeadline.objects.get(job=run.job_id)
    _judge(deadline, run.ended_at)
    deadline.is_met = deadline.is_met or _counts_for(deadline, run)
    deadline.save(update_fields=_STATE)


def first_after(rule: Recurrence, occurrence: datetime) -> datetime | None:
    """Return the one deadline that a dated run can meet. A rule that was set later has had its earlier times too."""
    return next(dates.reaching_back_to(rule, occurrence.date()).after(occurrence), None)


def _counts_for(deadline: JobDeadline, run: Run) -> bool:
    assert run.ended_at
    if run.is_backfill or deadline.due_at is None:
        return False
    if run.is_dated:
        rule = rule_from(deadline)
        own = first_after(rule, Timetables().began_for(run))
        # A deadline that has yet to begin is met by the last run before it, as long as that run is not an old date's.
        return own == deadline.due_at or bool(own and run.ended_at < own < rule.start)
    is_late = deadline.missed_at and run.ended_at - deadline.missed_at < deadline.due_at - run.ended_at
    return not is_late


def alert_on_missed() -> None:
    if not db.any_row(JobDeadline, "due_at <= statement_timestamp()"):
        return
    for job_id in JobDeadline.objects.filter(due_at__lte=Now()).values_list("job", flat=True):
        with transaction.atomic():
            if BatchJob.locked_if_free(job_id) and (deadline := JobDeadline.objects.filter(job=job_id).first()):
                _judge(deadline, db.now())
                deadline.save(update_fields=_STATE)


def _judge(deadline: JobDeadline, now: datetime) -> None:
    """Move the deadline past `now`, and raise an alert if it was missed. Several misses make one alert."""
    if (first := deadline.due_at) is None or first > now:
        return
    try:
        rule = rule_from(deadline)
        latest, deadline.due_at = rule.latest(first, now).astimezone(rule.zone), next(rule.after(now), None)
    except Exception as error:
        # A broken rule must not fail the task that finishes the run.
        if db.is_transient(error):
            raise
        logger.exception("The deadline of job %s is broken", deadline.job_id)
        latest, deadline.due_at = first, None
    deadline.missed_at = latest if latest > first or not deadline.is_met else None
    if deadline.missed_at and deadline.job.origin != Origin.RETIRED:
        raising.deadline_missed(deadline.job, latest)
    deadline.is_met = False
