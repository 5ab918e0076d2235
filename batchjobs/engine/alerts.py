"""Raising alerts. They are rows, written with the event they tell of; `deliver` takes them from there."""

from collections.abc import Iterable
from typing import Any

from django.db.models import F, QuerySet
from django.db.models.functions import Now

from batchjobs import db
from batchjobs.models import Alert, AlertKind, AlertRule, BatchJob, Run
from batchjobs.states import ACTIVE, Status
from batchjobs.text import duration, storable

_VERBS = {Status.ENDED: "ended", Status.ERROR: "ended in Error", Status.CANCELED: "was canceled"}


def raise_alert(receivers: Iterable[Any], event: str, *, subject: str, **fields: Any) -> None:
    """Alert each receiver, which has `user_id`, `popup` and `email`, unless this event has reached it before."""
    alerts = [
        Alert(
            key=f"{event}:{receiver.user_id}",
            user_id=receiver.user_id,
            subject=storable(" ".join(subject.split()), 300),
            popup_due=receiver.popup,
            email_due=Now() if receiver.email else None,
            **fields,
        )
        for receiver in receivers
    ]
    if alerts:
        Alert.objects.bulk_create(alerts, ignore_conflicts=True)


def run_finished(job: BatchJob, run: Run) -> None:
    if not (rules := list(AlertRule.objects.filter(job=job, **{run.status: True}))):
        return
    failed = run.tasks.filter(status=Status.ERROR).order_by("id").values_list("caption", "reason")[:10]
    lines = [f"{caption}: {reason}" for caption, reason in failed]
    lines += [f"{name}: {number:,}" for name, number in run.counts.items()]
    raise_alert(
        rules,
        f"run {run.pk} finished {run.ended_at}",
        subject=f"“{job}” {_VERBS[Status(run.status)]}",
        message="\n".join(lines),
        kind=run.status,
        job=job,
        run_id=run.pk,
    )


def cannot_start(job: BatchJob) -> None:
    raise_alert(
        job.alert_rules.filter(error=True),
        f"job {job.pk} broken {job.due_at}",
        subject=f"“{job}” cannot be started",
        message=job.problem,
        kind=AlertKind.ERROR,
        job=job,
    )


def raise_overdue() -> None:
    """Alert for jobs that are late to start and runs that take too long."""
    if not db.any_row(AlertRule, "late_after IS NOT NULL OR long_after IS NOT NULL"):
        return
    rules: QuerySet[AlertRule] = AlertRule.objects.select_related("job__last_run")
    timed = rules.exclude(late_after=None, long_after=None).filter(job__status__in=[Status.WAITING, *ACTIVE])
    for rule in timed.annotate(now=Now(), due_at=F("job__due_at")).exclude(due_at__gt=F("now"), job__status="waiting"):
        job, run = rule.job, rule.job.last_run
        if job.status in (Status.WAITING, Status.READY):
            # The job keeps its due time until its first task starts, so both statuses make the same key.
            if rule.late_after is not None and job.due_at and rule.now > job.due_at + rule.late_after:
                subject = f"“{job}” has not started {duration(rule.late_after)} after it was due"
                raise_alert([rule], f"job {job.pk} late {job.due_at}", subject=subject, kind=AlertKind.LATE, job=job)
        elif rule.long_after is not None and run and run.started_at and rule.now > run.started_at + rule.long_after:
            if job.events.filter(action="resume", at__gt=rule.now - rule.long_after).exists():
                continue
            subject = f"“{job}” has been running for over {duration(rule.long_after)}"
            raise_alert([rule], f"run {run.pk} long", subject=subject, kind=AlertKind.LONG, job=job, run_id=run.pk)
