"""A job's deadlines. An alert is raised when a deadline passes and no run has Ended since the deadline before.

The job's lock guards its JobDeadline row.
"""

import logging
from datetime import datetime
from itertools import islice, pairwise

from django.db import transaction
from django.db.models.functions import Now

from batchjobs.alerts import raising
from batchjobs.kit import db
from batchjobs.models import BatchJob, JobDeadline, Origin, Status
from batchjobs.scheduling.stored import rule_from

logger = logging.getLogger("batchjobs")


def plan(deadline: JobDeadline) -> None:
    """Set the next due time of a deadline that is new, or whose calendar has changed.

    A new deadline has no predecessor. It counts as met if a run Ended within one period before its first due time,
    where the period is the shortest gap between its next few due times.
    """
    if deadline.due_at:
        _judge(deadline, db.now())
    ahead = list(islice(rule_from(deadline).after(db.now()), 8))
    if deadline.pk is None and len(ahead) > 1:
        since = ahead[0] - min(later - earlier for earlier, later in pairwise(ahead))
        deadline.is_met = deadline.job.runs.filter(status=Status.ENDED, ended_at__gt=since).exists()
    deadline.due_at = ahead[0] if ahead else None
    deadline.save()


def meet(job: BatchJob, ended_at: datetime) -> None:
    """Record that a run has Ended. A deadline that passed earlier, unnoticed by any server, still counts as missed."""
    deadline = JobDeadline.objects.get(job=job)
    _judge(deadline, ended_at)
    deadline.is_met = True
    deadline.save(update_fields=["due_at", "is_met"])


def alert_on_missed() -> None:
    if not db.any_row(JobDeadline, "due_at <= statement_timestamp()"):
        return
    for job_id in JobDeadline.objects.filter(due_at__lte=Now()).values_list("job", flat=True):
        with transaction.atomic():
            if BatchJob.locked_if_free(job_id) and (deadline := JobDeadline.objects.filter(job=job_id).first()):
                _judge(deadline, db.now())
                deadline.save(update_fields=["due_at", "is_met"])


def _judge(deadline: JobDeadline, now: datetime) -> None:
    """Move the deadline past `now`, and raise an alert if it was missed. Several misses make one alert."""
    if (first := deadline.due_at) is None or first > now:
        return
    try:
        rule = rule_from(deadline)
        latest, deadline.due_at = rule.latest(first, now), next(rule.after(now), None)
    except Exception as error:
        # A broken rule must not fail the task that finishes the run.
        if db.is_transient(error):
            raise
        logger.exception("The deadline of job %s is broken", deadline.job_id)
        latest, deadline.due_at = first, None
    if (latest > first or not deadline.is_met) and deadline.job.origin != Origin.RETIRED:
        raising.deadline_missed(deadline.job, latest)
    deadline.is_met = False
