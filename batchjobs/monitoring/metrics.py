"""The route `/metrics`, which gives figures in the format of Prometheus."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from batchjobs.alerts import backlog
from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.hooks import Measure
from batchjobs.jobs.forecast import gathering
from batchjobs.kit import db
from batchjobs.models import ACTIVE, BatchJob, BatchServer, Channel, Origin, Run, Status, TaskRun, Worker


@login_not_required
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    token = setting("METRICS_TOKEN")
    if not (token and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")):
        refusal = "Send METRICS_TOKEN as a bearer token.\n"
        return HttpResponse(refusal, status=401, content_type="text/plain", headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(_Collector()), content_type=CONTENT_TYPE_LATEST)


class _Collector:
    def collect(self) -> Iterable[GaugeMetricFamily]:
        """Build the gauges afresh. A plain `Gauge` would also be written to a host project's multiprocess files."""
        gauges = {}
        for measures in (_measures, *hooks.measures):
            for name, meaning, labels, value in measures():
                if name not in gauges:
                    gauges[name] = GaugeMetricFamily(name, meaning, labels=list(labels))
                gauges[name].add_metric(list(map(str, labels.values())), value)
        return gauges.values()


def _measures() -> Iterator[Measure]:
    now = db.now()
    due = _backlog(BatchJob.objects.filter(status=Status.WAITING, due_at__lte=now), "due_at")
    ready = _backlog(TaskRun.objects.filter(status=Status.READY, ready_at__lte=now), "ready_at")
    age = now - min(filter(None, [due["since"], ready["since"], now]))
    failed = Run.objects.filter(status=Status.ERROR, ended_at__gt=now - timedelta(days=1))
    for name, meaning, value in (
        ("servers_alive", "Batch servers seen within a lease.", BatchServer.objects.alive().count()),
        ("workers", "Workers with a lease.", Worker.objects.filter(lease_until__gt=now, fate="").count()),
        ("jobs_due", "Jobs that are due and have not started.", due["number"]),
        ("tasks_ready", "Tasks that wait for a thread.", ready["number"]),
        ("tasks_executing", "Tasks on a worker.", TaskRun.objects.filter(worker_id__isnull=False).count()),
        ("oldest_waiting_seconds", "Age of the oldest due job or ready task.", age.total_seconds()),
        ("runs_failed_last_day", "Runs that ended in Error in the last 24 hours.", failed.count()),
    ):
        yield Measure(f"batchjobs_{name}", meaning, {}, value)
    yield from _outbox(now)
    yield from _named_jobs(now)


def _named_jobs(now: datetime) -> Iterator[Measure]:
    ended = Run.objects.filter(job=OuterRef("pk"), status=Status.ENDED).order_by("-pk").values("ended_at")
    jobs = BatchJob.named().exclude(origin=Origin.RETIRED).annotate(succeeded_at=Subquery(ended[:1]))
    failed = Run.objects.filter(needs_someone=True, job__in=BatchJob.named()).values_list("job")
    failures = dict(failed.annotate(number=Count("*")))
    night = gathering.forecast() if gathering.has_deadline_ahead() else []
    at_risk = {work.job.pk for work in night if work.is_at_risk}
    for job in jobs.select_related("last_run", "deadline").order_by("name"):
        started = job.last_run.started_at if job.status in ACTIVE and job.last_run else None
        for name, meaning, value in (
            (
                "last_success_timestamp_seconds",
                "When a run last Ended, or 0.",
                job.succeeded_at and job.succeeded_at.timestamp(),
            ),
            ("run_age_seconds", "Age of the present run, or 0.", started and (now - started).total_seconds()),
            ("open_failures", "Failed runs that need someone.", failures.get(job.pk)),
            ("deadline_missed", "1 from a missed deadline until a run Ends.", _has_missed(job, job.succeeded_at, now)),
            ("deadline_at_risk", "1 if the forecast ends after the deadline.", job.pk in at_risk),
        ):
            # Prometheus has a label "job" of its own.
            yield Measure(f"batchjobs_job_{name}", meaning, {"name": job.name}, float(value or 0))


def _has_missed(job: BatchJob, succeeded_at: datetime | None, now: datetime) -> bool:
    """A deadline that has passed counts even if no batch server was there to judge it."""
    if not (deadline := getattr(job, "deadline", None)):
        return False
    if deadline.due_at and deadline.due_at <= now and not deadline.is_met:
        return True
    return bool(deadline.missed_at and not (succeeded_at and succeeded_at > deadline.missed_at))


def _outbox(now: datetime) -> Iterator[Measure]:
    waiting = {(one.channel, one.receiver): one for one in backlog.backlogs()}
    webhooks = ((Channel.WEBHOOK.value, name) for name in setting("WEBHOOKS"))
    for channel, receiver in ((Channel.MAIL.value, ""), (Channel.SIGNAL.value, ""), *webhooks):
        labels, found = {"channel": channel, "receiver": receiver}, waiting.get((channel, receiver))
        age = (now - found.since).total_seconds() if found else 0
        yield Measure("batchjobs_outbox_pending", "Messages to be sent.", labels, found.messages if found else 0)
        yield Measure("batchjobs_outbox_oldest_seconds", "Age of the oldest message to be sent.", labels, age)


def _backlog(waiting: QuerySet[Any], since: str) -> dict[str, Any]:
    return waiting.aggregate(number=Count("*"), since=Min(since))
