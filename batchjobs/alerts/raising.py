"""Raising alerts. Each is stored in the transaction of the event that it reports, and `mail` sends it later."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F
from django.db.models.functions import Coalesce, Now

from batchjobs.alerts import webhooks
from batchjobs.kit import db, scopes
from batchjobs.kit.text import duration, moment, storable
from batchjobs.models import ACTIVE, UNSTARTED, Alert, AlertKind, AlertRule, BatchJob, Run, Status, companies_of_job

_VERBS = {Status.ENDED: "ended", Status.ERROR: "ended in Error", Status.CANCELED: "was canceled"}


def raise_alert(receivers: Iterable[Any], event: str, *, subject: str, as_webhook: bool = True, **fields: Any) -> None:
    """Alert each receiver, which has `user`, `popup` and `email`, unless this event has reached it before."""
    companies = fields.setdefault("companies", companies_of_job(fields["job"]) if "job" in fields else [])
    subject = storable(" ".join(subject.split()), 300)
    alerts = [
        Alert(
            key=f"{event}:{receiver.user_id}",
            user_id=receiver.user_id,
            subject=subject,
            popup_due=receiver.popup,
            email_due=Now() if receiver.email else None,
            **fields,
        )
        for receiver in receivers
        if not companies or scopes.may_see(receiver.user, companies)
    ]
    if alerts:
        Alert.objects.bulk_create(alerts, ignore_conflicts=True)
    if alerts and as_webhook:
        webhooks.alert_raised(event, subject, fields)


def run_finished(job: BatchJob, run: Run, *, has_alert_rules: bool) -> None:
    subject = f"“{job}” {_VERBS[Status(run.status)]}"
    webhooks.run_finished(job, run, subject)
    if not has_alert_rules or not (rules := list(AlertRule.objects.filter(job=job, **{run.status: True}))):
        return
    failed = run.failures().values_list("caption", "reason")[:10]
    lines = [f"{caption}: {reason}" for caption, reason in failed]
    lines += [f"{name}: {number:,}" for name, number in run.counts.items()]
    raise_alert(
        rules,
        f"run {run.pk} finished {run.ended_at}",
        subject=subject,
        message="\n".join(lines),
        kind=run.status,
        job=job,
        run_id=run.pk,
    )


def cannot_start(job: BatchJob, problem: str) -> None:
    raise_alert(
        job.alert_rules.filter(error=True),
        f"job {job.pk} broken {job.due_at}",
        subject=f"“{job}” cannot be started",
        message=problem,
        kind=AlertKind.ERROR,
        job=job,
    )


def deadline_missed(job: BatchJob, due: datetime) -> None:
    """Alert those who want to hear of the job's errors. If nobody does, alert its owner, or else everyone."""
    companies = companies_of_job(job)

    def reachable(rules: Iterable[AlertRule]) -> list[AlertRule]:
        return [rule for rule in rules if scopes.may_see(rule.user, companies)]

    raise_alert(
        reachable(job.alert_rules.filter(error=True))
        or reachable([AlertRule(user_id=job.owner_id, popup=True)])
        or [AlertRule(popup=True)],
        f"job {job.pk} deadline {due}",
        subject=f"“{job}” has missed its deadline",
        message=f"No run had Ended by {moment(due)}. The job's status is {job.get_status_display()}.",
        kind=AlertKind.DEADLINE,
        job=job,
    )


def raise_overdue() -> None:
    """Alert for jobs that are late to start and runs that take too long."""
    if not db.any_row(AlertRule, "late_after IS NOT NULL OR long_after IS NOT NULL"):
        return
    rules = AlertRule.objects.select_related("job__last_run")
    # A job keeps its due time until its first task starts. The alert's key is therefore the same whether the job is
    # Waiting or Ready, and the alert is raised only once.
    for rule in rules.filter(job__status__in=UNSTARTED, job__due_at__lt=Now() - F("late_after")):
        job = rule.job
        subject = f"“{job}” has not started {duration(rule.late_after)} after it was due"
        raise_alert([rule], f"job {job.pk} late {job.due_at}", subject=subject, kind=AlertKind.LATE, job=job)
    long_ago = Now() - F("long_after") - Coalesce("job__last_run__idle", timedelta(0))
    for rule in rules.filter(job__status__in=ACTIVE, job__last_run__started_at__lt=long_ago):
        job, run_id = rule.job, rule.job.last_run_id
        subject = f"“{job}” has been running for over {duration(rule.long_after)}"
        raise_alert([rule], f"run {run_id} long", subject=subject, kind=AlertKind.LONG, job=job, run_id=run_id)
