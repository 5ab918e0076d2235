"""The clean-up's rate, alone and beside quick jobs, and what it costs those."""

import time
from collections.abc import Callable

from batchjobs.kit import db
from batchjobs.models import BatchJob, Run
from batchjobs.tasks import registry
from benchmarks.speed.batch_tasks import nothing_quickly
from benchmarks.speed.harness import Report, expect, finish, server, until, wipe

JOBS = 150_000


def run(report: Report) -> None:
    rounds = [_one_round() for _ in range(report.repeats)]
    names = ("quick jobs alone", "quick jobs beside a clean-up", "that clean-up", "the clean-up alone")
    for name, rates in zip(names, zip(*rounds, strict=True), strict=True):
        report.median(name, list(rates), "jobs/s")


def _one_round() -> tuple[float, float, float, float]:
    """Two workers run the jobs. A third, of a server of its own, cleans up as many from before."""
    wipe()
    clean_up = registry.tasks["batchjobs.clean_up"]
    with server(1, "--groups=cleaning"):
        alone = _rate_of(nothing_quickly.enqueue_many([None] * JOBS), lambda: None)
        # These are kept, so that the clean-up deletes exactly the earlier ones.
        ids, started = nothing_quickly.enqueue_many([None] * JOBS, keep_days=1), []
        beside = _rate_of(ids, lambda: started.append(clean_up.enqueue({"days": 0}, group="cleaning")))
        cleaning = JOBS / finish(started[0])
        BatchJob.objects.update(keep_days=None)
        db.execute("VACUUM")
        cleaning_alone = JOBS / finish(clean_up.enqueue({"days": 0}, group="cleaning"))
    expect("what is left", (BatchJob.objects.count(), Run.objects.count()), (1, 1))
    return alone, beside, cleaning, cleaning_alone


def _rate_of(ids: list[int], meanwhile: Callable[[], object]) -> float:
    with server(2, "--groups=default"):
        began = time.monotonic()
        meanwhile()
        until(lambda: BatchJob.objects.filter(pk=ids[-1], status="ended").exists())
        seconds = time.monotonic() - began
        until(lambda: not BatchJob.objects.filter(pk__gte=ids[0], pk__lte=ids[-1]).exclude(status="ended").exists())
    return JOBS / seconds
