"""The same measures for every queue. Each checks that every job ran exactly once."""

import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from unittest.mock import patch

import psutil

from batchjobs.kit import db
from benchmarks.proxy import Proxy
from benchmarks.speed.harness import Report, expect, until
from benchmarks.speed.queues.base import STAMP, Queue, stamps_file

ONE_AT_A_TIME, IN_BULK, PINGS, STEPS = 1000, 10_000, 20, 50


def compare(report: Report, queues: Sequence[Queue], measure: Callable[[Queue], dict[str, float]]) -> None:
    """The queues take turns, in reverse every other round, so that a slow spell of the machine falls on all of them."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(report.repeats):
        for queue in reversed(queues) if number % 2 else queues:
            for what, value in measure(queue).items():
                found[what][queue.name].append(value)
    for what, by_queue in found.items():
        for name, values in by_queue.items():
            report.median(name, values, what)


def far_round(proxy: Proxy, queue: Queue) -> dict[str, float]:
    """Only the workers go through the proxy."""
    found, proxy.round_trip = {}, 0
    queue.empty()
    url = f"postgresql://batchjobs@127.0.0.1:{proxy.port}/batchjobs?sslmode=disable"
    with patch.dict(os.environ, DATABASE_URL=url), queue.workers() as workers:
        _run_rate(queue, workers, 100)
        for milliseconds, jobs in zip((2, 20), queue.jobs_at_a_distance, strict=True):
            proxy.round_trip = milliseconds / 1000
            found[f"run at {milliseconds} ms, jobs/s"] = _run_rate(queue, workers, jobs)
    return found


def waiting_round(queue: Queue) -> dict[str, float]:
    queue.empty()
    with queue.workers() as workers:
        _run_rate(queue, workers, 100)
        rate = _run_rate(queue, workers, queue.jobs)
        return {
            "that wait 100 ms, a second": rate,
            "MB in the workers": sum(w.memory_info().rss for w in workers) / 2**20,
        }


def one_round(queue: Queue) -> dict[str, float]:
    found = {"enqueued one at a time, jobs/s": _enqueue_rate(queue, queue.enqueue, ONE_AT_A_TIME)}
    if queue.has_bulk:
        found["enqueued in bulk, jobs/s"] = _enqueue_rate(queue, queue.enqueue_many, IN_BULK)
    queue.empty()
    with queue.workers() as workers:
        until(lambda: not queue.is_busy())  # one that keeps its history still has the jobs from above
        _run_rate(queue, workers, 100)  # to warm up
        found["run, jobs/s"] = _run_rate(queue, workers, queue.jobs)
        found["from commit to start, ms"] = statistics.median(_latency(queue) for _ in range(PINGS))
        if queue.can_chain:
            found["a step of a chain of 50, ms"] = _step(queue)
    return found


def _enqueue_rate(queue: Queue, enqueue: Callable[[Sequence[int]], None], jobs: int) -> float:
    """With no worker running, and until the commit has returned."""
    queue.empty()
    db.execute("CHECKPOINT")
    began = time.monotonic()
    enqueue(range(jobs))
    return jobs / (time.monotonic() - began)


def _run_rate(queue: Queue, workers: list[psutil.Process], jobs: int) -> float:
    """From letting the workers at a backlog until all of it is recorded as finished."""
    with _stopped(workers):
        stamps_file().write_bytes(b"")
        queue.enqueue_many(range(jobs))
        db.execute("ANALYZE")
        db.execute("CHECKPOINT")
    began = time.monotonic()
    _stamps_of(jobs)
    until(lambda: not queue.is_busy(), pause=0.01)
    seconds = time.monotonic() - began
    expect("the jobs that ran", sorted(number for number, _ in _stamps_of(jobs)) == list(range(jobs)), True)
    return jobs / seconds


def _latency(queue: Queue) -> float:
    time.sleep(random.uniform(0.03, 0.08))  # at any phase of a poll
    stamps_file().write_bytes(b"")
    queue.enqueue_one(0)
    committed = time.monotonic()
    [(_, started)] = _stamps_of(1)
    return 1000 * (started - committed)


def _step(queue: Queue) -> float:
    stamps_file().write_bytes(b"")
    queue.enqueue_chain(STEPS)
    stamps = _stamps_of(STEPS)
    until(lambda: not queue.is_busy())
    return 1000 * (stamps[-1][1] - stamps[0][1]) / (STEPS - 1)


def _stamps_of(jobs: int) -> list[tuple[int, float]]:
    until(lambda: stamps_file().stat().st_size >= jobs * STAMP.size, 120, pause=0.01)
    return list(STAMP.iter_unpack(stamps_file().read_bytes()))


@contextmanager
def _stopped(processes: list[psutil.Process]) -> Iterator[None]:
    time.sleep(0.2)  # A worker that is stopped inside a transaction would hold up the next statements.
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()
