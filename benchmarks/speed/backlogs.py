"""What work costs beside a backlog that it has no part in."""

from functools import partial

from django.db import transaction
from django.db.models import Max, Min

from batchjobs.api import BatchHeader
from batchjobs.engine.connections.side import SideConnection
from batchjobs.kit import db
from batchjobs.models import Run
from benchmarks.faults.models import StagedTick
from benchmarks.speed.batch_tasks import empty
from benchmarks.speed.harness import Report, expect, server, until, wipe
from staging.kinds import kinds
from staging.posting.arrivals import Arrivals

_BUFFERS = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"


def run(report: Report) -> None:
    report.medians("buffers", {f"an arrival beside {n:,} held lanes": partial(_arrival, n) for n in (0, 5000)})
    with server(2):
        report.medians("jobs/s", {f"{n:,} jobs on one serial key": partial(_job_rate, n, "one") for n in (200, 2000)})
        cases = {f"500 other jobs beside {n:,} that queue": partial(_job_rate, 500, "", n) for n in (0, 2000)}
        report.medians("jobs/s", dict(cases))


def _arrival(held: int) -> float:
    db.execute("TRUNCATE faults_stagedtick")
    statuses = ("error", "to_be_processed")
    StagedTick.objects.bulk_create(
        StagedTick(terminal=f"T{n}", number=1, status=status) for status in statuses for n in range(held)
    )
    arrivals, side = Arrivals(kinds["ticks"]), SideConnection("")
    arrivals.work(side)
    db.execute("VACUUM staging_lanehint")
    StagedTick.objects.create(terminal="Healthy", number=1)
    with transaction.atomic():
        [(before,)] = db.fetch(_BUFFERS)
        expect("the work done", [arrivals.work(side), arrivals.work(side)], [True, False])
        return float(db.fetch(_BUFFERS)[0][0] - before)


def _job_rate(jobs: int, serial_key: str, queueing: int = 0) -> float:
    """Those that queue are in a paused group."""
    wipe()
    with transaction.atomic():
        for number in range(queueing + jobs):
            stuck = number < queueing
            header = BatchHeader(
                "Benchmark", serial_key="stuck" if stuck else serial_key, group="paused" if stuck else "default"
            )
            header.add_task(empty)
            header.save()
        db.execute("UPDATE batchjobs_batchgroup SET paused = true WHERE name = 'paused'")
    until(lambda: Run.objects.filter(status="ended").count() == jobs)
    span = Run.objects.aggregate(first=Min("started_at"), last=Max("ended_at"))
    return float(jobs / (span["last"] - span["first"]).total_seconds())
