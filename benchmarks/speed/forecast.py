"""Nights of 30 jobs on a real server, and what the forecast said of their ends at half time."""

import time
from datetime import date, datetime, timedelta
from random import Random

from django.db import transaction
from django.db.models import Max

from batchjobs.api import After, BatchHeader, Recurrence, run_job_now
from batchjobs.jobs.forecast.gathering import forecast
from batchjobs.kit import db
from batchjobs.models import Run
from benchmarks.speed.batch_tasks import night_work
from benchmarks.speed.harness import Report, expect, server, wipe

JOBS, THREADS, LEARNING, MEASURED = 30, 4, 3, 10


def run(report: Report) -> None:
    with server(THREADS):
        roots = _web(JOBS, seconds=1)
        nights = [_error_at_half_time(roots, date(2026, 1, 1) + timedelta(days=n)) for n in range(LEARNING + MEASURED)]
        errors = sorted(nights[LEARNING:])
        report.line(f"nights of {MEASURED} whose end was known within 10%", sum(error <= 10 for error in errors), "")
        report.median("error, of the night's length", errors, "%")
        wipe()
        roots = _web(500, seconds=0, nightly=True)
        for day in range(1, 4):
            _error_at_half_time(roots, date(2026, 1, day), jobs=500)
    report.medians("ms", {"one forecast of 500 jobs": _milliseconds})


def _web(jobs: int, *, seconds: float, nightly: bool = False) -> list[str]:
    """A fifth of the jobs start the night. Each other follows one or two, and a few share a serial key."""
    chance, names = Random(1), [f"job-{number}" for number in range(jobs)]
    for number, name in enumerate(names):
        header = BatchHeader(name, name=name, serial_key="shared" if number % 10 == 7 else "")
        header.add_task(night_work, params={"seconds": seconds * chance.uniform(0.3, 1.7)})
        if number >= jobs // 5:
            header.triggers = [After(*chance.sample(names[max(number - 10, 0) : number], chance.randint(1, 2)))]
        elif nightly:
            header.recurrence = Recurrence(unit="day", start=db.now() + timedelta(hours=12))
        header.save()
    return names[: jobs // 5]


def _error_at_half_time(roots: list[str], day: date, jobs: int = JOBS) -> float:
    began, said = db.now(), dict[datetime, datetime | None]()
    with transaction.atomic():
        for name in roots:
            run_job_now(name, date=day)
    ended = Run.objects.filter(date=day, status="ended")
    while ended.count() < jobs:
        if jobs == JOBS:
            said[db.now()] = max(filter(None, (work.expected_end for work in forecast())), default=None)
        time.sleep(0.25)
    end = ended.aggregate(end=Max("ended_at"))["end"]
    estimate = said and said[min(said, key=lambda at: abs(at - began - (end - began) / 2))]
    return 100 * abs(estimate - end) / (end - began) if estimate else 100


def _milliseconds() -> float:
    began = time.perf_counter()
    expect("the jobs with an estimate", sum(bool(work.expected_end) for work in forecast()), 500)
    return 1000 * (time.perf_counter() - began)
