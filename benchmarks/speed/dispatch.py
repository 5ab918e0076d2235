import random
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from django.db import transaction
from django.db.models import Max, Min

from batchjobs.api import BatchHeader
from batchjobs.kit import db
from batchjobs.models import Attempt, BatchJob, Run
from benchmarks.speed.batch_tasks import empty, fan_out, long_transaction, stamped
from benchmarks.speed.harness import Report, expect, finish, server, until

TASKS, JOBS, PINGS = 5000, 2000, 40


class Stamps:
    """Tasks write the time at which they start to a file."""

    def __init__(self, folder: str) -> None:
        self.path = str(Path(folder) / "stamps")

    def after(self, enqueue: Callable[[], object], number: int) -> tuple[float, list[float]]:
        """When the enqueue returned, and when each task started."""
        Path(self.path).write_text("")
        enqueue()
        committed = time.time()
        until(lambda: Path(self.path).read_text().count("\n") >= number, 120)
        return committed, sorted(map(float, Path(self.path).read_text().split()))

    def latency(self, enqueue: Callable[[], object]) -> float:
        delays = []
        for _ in range(PINGS):
            time.sleep(random.uniform(0, 0.02))
            committed, [started] = self.after(enqueue, 1)
            delays.append(1000 * (started - committed))
        return statistics.median(delays)

    def step(self, enqueue: Callable[[], object], steps: int) -> float:
        _, starts = self.after(enqueue, steps)
        return 1000 * (starts[-1] - starts[0]) / (steps - 1)


def save(task: object, number: int = 1, *, chained: bool = False, **params: object) -> BatchJob:
    header = BatchHeader("Benchmark")
    tasks = [header.add_task(task, params=params) for _ in range(number)]
    for earlier, later in pairwise(tasks if chained else ()):
        header.add_dependency(later, earlier)
    return header.save()


def task_rate(job: BatchJob, tasks: int) -> float:
    """From the first task's start to the end of the run."""
    finish(job)
    expect("attempts", Attempt.objects.filter(task__run__job=job, outcome="ended").count(), tasks)
    return tasks / job.runs.get().elapsed.total_seconds()


def job_rate() -> float:
    """Separate jobs of one task, each saved with a BatchHeader. From the first start to the last end."""
    with transaction.atomic():
        jobs = [save(empty) for _ in range(JOBS)]
    runs = Run.objects.filter(job__gte=jobs[0], status="ended")
    until(lambda: runs.count() == JOBS, pause=0.5)
    span = runs.aggregate(span=Max("ended_at") - Min("started_at"))["span"]
    return JOBS / span.total_seconds()


def idle_share(process: psutil.Process, seconds: int = 10) -> float:
    """Of one core: the server's processes and their database connections."""
    backends = db.fetch("SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'batchjobs %'")
    family = [process, *process.children(recursive=True), *(psutil.Process(pid) for (pid,) in backends)]
    before = sum(sum(member.cpu_times()[:2]) for member in family)
    time.sleep(seconds)
    return 100 * (sum(sum(member.cpu_times()[:2]) for member in family) - before) / seconds


def run(report: Report) -> None:
    with TemporaryDirectory() as folder:
        stamps = Stamps(folder)
        _product(report, stamps)


def _product(report: Report, stamps: Stamps) -> None:
    path = stamps.path
    with server(2) as process:
        report.medians(
            "tasks/s",
            {
                "5,000 empty tasks in one job": lambda: task_rate(save(empty, TASKS), TASKS),
                "2,000 jobs of one empty task": job_rate,
                "1,000 run-time tasks": lambda: task_rate(save(fan_out, tasks=1000), 1001),
                "10,000 run-time tasks": lambda: task_rate(save(fan_out, tasks=10_000), 10_001),
            },
        )
        report.medians(
            "ms",
            {
                "from saving a job to its start": lambda: stamps.latency(lambda: save(stamped, path=path)),
                "a step of a chain of 1,000": lambda: stamps.step(
                    lambda: save(stamped, 1000, chained=True, path=path), 1000
                ),
            },
        )
        report.medians("% of a core", {"an idle server": lambda: idle_share(process)})
    with server(3):
        stamps.after(lambda: save(long_transaction, path=path), 1)
        report.medians(
            "tasks/s", {"5,000 empty tasks beside a long atomic task": lambda: task_rate(save(empty, TASKS), TASKS)}
        )
        Path(path).unlink()
