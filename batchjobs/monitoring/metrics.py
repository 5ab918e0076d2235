"""The route `/metrics`, which gives figures in the format of Prometheus."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from batchjobs.alerts import backlog
from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.hooks import Measure
from batchjobs.kit import db
from batchjobs.models import BatchJob, BatchServer, Channel, Run, Status, TaskRun, Worker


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
