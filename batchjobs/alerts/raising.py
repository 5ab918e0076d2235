"""Raising alerts. Each is stored in the transaction of the event that it reports, and `outbox` sends it later."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from hashlib import sha256
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, Now
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.alerts import webhooks
from batchjobs.alerts.channels import signal
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import calendar_date, duration, moment, storable
from batchjobs.models import (
    ACTIVE,
    DJANGO_TASK,
    UNSTARTED,
    Alert,
    AlertKind,
    AlertRule,
    BatchJob,
    Channel,
    Delivery,
    DeliveryStatus,
    Run,
    Status,
    companies_of_job,
)

_ENDINGS = {
    Status.ENDED: gettext_lazy("“{job}” ended"),
    Status.ERROR: gettext_lazy("“{job}” ended in Error"),
    Status.CANCELED: gettext_lazy("“{job}” was canceled"),
}


@project_language()
def raise_alert(
    receivers: Iterable[Any], event: str, *, subject: Words, no_webhook_for: str = "", **fields: Any
) -> None:
    """Alert each receiver, which has `user`, `popup` and `email`, unless this event has reached it before."""
    companies = fields.setdefault("companies", companies_of_job(fields["job"]) if "job" in fields else [])
    subject, deliveries = storable(" ".join(subject.split()), 300), []
    if "message" in fields:
        fields["message"] = str(fields["message"])
    with transaction.atomic(savepoint=False):
        for receiver in receivers:
            if companies and not _may_see(receiver, companies):
                continue
            values = {"user_id": receiver.user_id, "subject": subject, "popup_due": receiver.popup, **fields}
            alert, is_new = Alert.objects.get_or_create(key=f"{event}:{receiver.user_id}", defaults=values)
            if is_new:
                deliveries += _deliveries_of(alert, by_mail=receiver.email)
        if deliveries:
            Delivery.objects.bulk_create(deliveries)
            webhooks.alert_raised(event, subject, fields, except_for=no_webhook_for)


def _may_see(receiver: Any, companies: list[str]) -> bool:
    """An alert for everyone is always raised. Each user's pages then leave out what they may not see."""
    return receiver.user is None or Actor.of(receiver.user).may_see(companies)


def call_off(alerts: QuerySet[Alert]) -> None:
    """Take back alerts that call for something which is no longer wanted, with any mail that has not gone yet."""
    unsent = Delivery.objects.filter(alert__in=alerts.filter(read_at=None), channel=Channel.MAIL)
    unsent.filter(status=DeliveryStatus.PENDING).delete()
    alerts.filter(read_at=None).update(read_at=Now(), popup_due=False)


def tell(users: Iterable[Any], event: str, *, by_mail: bool, **alert: Any) -> None:
    """Alert these users with a pop-up, and also by mail if that is wanted and they have an address."""
    rules = [AlertRule(user=user, popup=True, email=by_mail and bool(address_of(user))) for user in users]
    raise_alert(rules, event, **alert)


def address_of(user: Any) -> str:
    return str(getattr(user, user.get_email_field_name(), "") or "")


def _deliveries_of(alert: Alert, *, by_mail: bool) -> list[Delivery]:
    """An alert for everyone is mailed to each of ADMINS."""
    ways = [(Channel.SIGNAL, signal.NAME)]
    if by_mail and alert.user:
        ways.append((Channel.MAIL, address_of(alert.user)))
    elif by_mail:
        admins = [admin if isinstance(admin, str) else admin[1] for admin in settings.ADMINS]
        ways += [(Channel.MAIL, address) for address in admins or [""]]
    return [Delivery(channel=channel, receiver=receiver, type="alert", alert=alert) for channel, receiver in ways]


@project_language()
def run_finished(job: BatchJob, run: Run, *, has_alert_rules: bool) -> None:
    subject = _ENDINGS[Status(run.status)].format(job=job)
    webhooks.run_finished(job, run, subject)
    if job.is_enqueued and run.status == Status.ERROR and not has_alert_rules:
        _enqueued_job_failed(job, run)
    if not has_alert_rules or not (rules := list(AlertRule.objects.filter(job=job, **{run.status: True}))):
        return
    failed = run.failures().values_list("caption", "reason")[:10]
    lines = [f"{caption}: {reason}" for caption, reason in failed]
    lines += [_("Business date: {date}").format(date=calendar_date(run.date))] if run.is_dated else []
    lines += webhooks.lines_of_counts(run)
    about: dict[str, Any] = {"kind": run.status, "job": job, "run_id": run.pk}
    raise_alert(rules, run.name_of_ending(), subject=subject, message="\n".join(lines), **about)


def _enqueued_job_failed(job: BatchJob, run: Run) -> None:
    """Nobody sets up alerts for each enqueued job, so everyone is alerted, at most once an hour for one task."""
    task = run.reasons_for_error()[0]
    # All of Django's own tasks are run by one task of ours, and differ in their path.
    burst = repr((task.name, task.params.get("path") if task.name == DJANGO_TASK else "", job.companies))
    prefix, hour = f"failures {sha256(burst.encode()).hexdigest()}", int((now := db.now()).timestamp() // 3600)
    if Alert.objects.filter(key=f"{prefix} {hour - 1}:None", raised_at__gt=now - timedelta(hours=1)).exists():
        return
    further = _("Further failures of this task raise no alert for an hour. They are listed under Runs.")
    raise_alert(
        [AlertRule(popup=True, email=bool(settings.ADMINS))],
        f"{prefix} {hour}",
        subject=_("An enqueued job of “{task}” ended in Error").format(task=task),
        message=f"{task.reason}\n{further}",
        kind=AlertKind.ERROR,
        job=job,
        run_id=run.pk,
    )


@project_language()
def ran_away(job: BatchJob, run_id: int, why: str) -> None:
    about: dict[str, Any] = {"kind": AlertKind.ERROR, "job": job, "run_id": run_id}
    # Translators: The job keeps starting further jobs or tasks without end.
    subject = _("“{job}” has run away").format(job=job)
    raise_alert(_those_to_warn(job), f"run {run_id} ran away", subject=subject, message=why, **about)


@project_language()
def cannot_start(job: BatchJob, problem: str) -> None:
    raise_alert(
        job.alert_rules.filter(error=True),
        f"job {job.pk} broken {job.due_at}",
        subject=_("“{job}” cannot be started").format(job=job),
        message=problem,
        kind=AlertKind.ERROR,
        job=job,
    )


def _those_to_warn(job: BatchJob) -> list[AlertRule]:
    """Return the rules of those who want to hear of the job's errors, or else one for its owner or for everyone."""
    companies = companies_of_job(job)

    def reachable(rules: Iterable[AlertRule]) -> list[AlertRule]:
        return [rule for rule in rules if _may_see(rule, companies)]

    return (
        reachable(job.alert_rules.filter(error=True))
        or reachable([AlertRule(user_id=job.owner_id, popup=True)])
        or [AlertRule(popup=True)]
    )


@project_language()
def dates_dropped(job: BatchJob, days: list[date], **kwargs: Any) -> None:
    """Alert that occurrences will not run, and offer the backfill. Dates that have been seen to are left out."""
    within = {"date__range": (days[0], days[-1]), "is_dated": True}
    seen_to = (
        job.runs.filter(**within)
        .values_list("date")
        .union(job.requests.filter(is_pending=True, **within).values_list("date"))
    )
    if not (missed := sorted(set(days) - {day for (day,) in seen_to})):
        return
    first, last = missed[0], missed[-1]
    command = f"batch_run {job.name or job.pk} --from {first} --to {last}"
    if first == last:
        subject = _("“{job}” has missed {date}").format(job=job, date=calendar_date(first))
    else:
        subject = _("“{job}” has missed the dates from {first} to {last}").format(
            job=job, first=calendar_date(first), last=calendar_date(last)
        )
    raise_alert(
        _those_to_warn(job),
        f"job {job.pk} missed {first} {last}",
        subject=subject,
        message=_("To make that up, backfill it in the admin, or run: {command}").format(command=command),
        kind=AlertKind.ERROR,
        job=job,
        page=f"batchjobs_batchjob_backfill {job.pk} {first} {last}",
    )


@project_language()
def deadline_at_risk(job: BatchJob, due: datetime, why: str) -> None:
    """`due` is in the zone of the deadline's rule."""
    raise_alert(
        _those_to_warn(job),
        f"job {job.pk} at risk {due.astimezone(UTC)}",
        subject=_("“{job}” may miss its deadline of {time}").format(job=job, time=moment(due, due.tzinfo)),
        message=why,
        kind=AlertKind.AT_RISK,
        job=job,
        page="batchjobs_batchjob_tonight",
    )


@project_language()
def called_off(job: BatchJob) -> None:
    about: dict[str, Any] = {"kind": AlertKind.CANCELED, "job": job}
    rules = job.alert_rules.filter(canceled=True)
    subject = _ENDINGS[Status.CANCELED].format(job=job)
    raise_alert(rules, f"job {job.pk} called off {db.now()}", subject=subject, **about)


@project_language()
def deadline_missed(job: BatchJob, due: datetime) -> None:
    """`due` is in the zone of the deadline's rule."""
    raise_alert(
        _those_to_warn(job),
        f"job {job.pk} deadline {due.astimezone(UTC)}",
        subject=_("“{job}” has missed its deadline").format(job=job),
        message=_("No run had Ended by {time}. The job's status is {status}.").format(
            time=moment(due, due.tzinfo), status=job.get_status_display()
        ),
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
        subject = _("“{job}” has not started {duration} after it was due").format(
            job=job, duration=duration(rule.late_after)
        )
        raise_alert([rule], f"job {job.pk} late {job.due_at}", subject=subject, kind=AlertKind.LATE, job=job)
    long_ago = Now() - F("long_after") - Coalesce("job__last_run__idle", timedelta(0))
    for rule in rules.filter(job__status__in=ACTIVE, job__last_run__started_at__lt=long_ago):
        job, run_id = rule.job, rule.job.last_run_id
        subject = _("“{job}” has been running for over {duration}").format(job=job, duration=duration(rule.long_after))
        raise_alert([rule], f"run {run_id} long", subject=subject, kind=AlertKind.LONG, job=job, run_id=run_id)
