"""`/healthz` and `/metrics`. Opt in with `path("", include("batchjobs.monitoring"))`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection, transaction
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from batchjobs import db
from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.hooks import Measure
from batchjobs.models import BatchJob, BatchServer, Run, TaskRun, Worker
from batchjobs.states import Status


@login_not_required
@never_cache
@transaction.non_atomic_requests
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        db.fetch("SELECT 1")
    except Error:
        connection.close()
        return HttpResponse("The database cannot be reached.\n", status=503, content_type="text/plain")
    return HttpResponse("ok\n", content_type="text/plain")


@login_not_required
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    token = setting("METRICS_TOKEN")
    if not (token and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")):
        refusal = "Send METRICS_TOKEN as a bearer token.\n"
        return HttpResponse(refusal, status=401, content_type="text/plain", headers={"WWW-Authenticate": "Bearer"})
    registry, gauges = CollectorRegistry(), {}
    for name, meaning, labels, value in (m for measures in (_measures, *hooks.measures) for m in measures()):
        if name not in gauges:
            gauges[name] = Gauge(name, meaning, list(labels), registry=registry)
        (gauges[name].labels(**labels) if labels else gauges[name]).set(value)
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)


def _measures() -> Iterator[Measure]:
    now = db.now()
    yield "batchjobs_servers_alive", "Batch servers seen within a lease.", {}, BatchServer.objects.alive().count()
    yield "batchjobs_workers", "Workers with a lease.", {}, Worker.objects.filter(lease_until__gt=now, fate="").count()
    due = _backlog(BatchJob.objects.filter(status=Status.WAITING, due_at__lte=now), "due_at")
    ready = _backlog(TaskRun.objects.filter(status=Status.READY, ready_at__lte=now), "ready_at")
    yield "batchjobs_jobs_due", "Jobs that are due and have not started.", {}, due["number"]
    yield "batchjobs_tasks_ready", "Tasks that wait for a thread.", {}, ready["number"]
    yield "batchjobs_tasks_executing", "Tasks on a worker.", {}, TaskRun.objects.filter(worker_id__isnull=False).count()
    age = now - min(filter(None, [due["since"], ready["since"], now]))
    yield "batchjobs_oldest_waiting_seconds", "Age of the oldest due job or ready task.", {}, age.total_seconds()
    failed = Run.objects.filter(status=Status.ERROR, ended_at__gt=now - timedelta(days=1)).count()
    yield "batchjobs_runs_failed_last_day", "Runs that ended in Error in the last 24 hours.", {}, failed


def _backlog(waiting: QuerySet[Any], since: str) -> dict[str, Any]:
    return waiting.aggregate(number=Count("*"), since=Min(since))


urlpatterns = [path("healthz", healthz), path("metrics", metrics)]
