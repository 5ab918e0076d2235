"""Posting and dispatch through a proxy that delays."""

import os
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

from batchproject.private_db import PrivateDatabase
from benchmarks.proxy import Proxy, url_through
from benchmarks.speed.batch_tasks import empty
from benchmarks.speed.dispatch import save, task_rate
from benchmarks.speed.harness import Report, posting_rate, server

ROWS, TASKS_PER_THREAD = 60_000, 60


def run(report: Report) -> None:
    database = PrivateDatabase(Path(os.environ["BATCH_HOME"]))
    with closing(Proxy(database)) as proxy, patch.dict(os.environ, DATABASE_URL=url_through(proxy)):

        def posting(round_trip: float, threads: int) -> float:
            proxy.round_trip = round_trip
            return posting_rate("vendor-invoices", ROWS, threads=threads)

        for threads in (2, 4):
            with server(threads):
                cases = {
                    f"60,000 invoices, {threads} threads, {ms} ms": partial(posting, ms / 1000, threads)
                    for ms in (0, 20)
                }
                near, far = report.medians("rows/s", dict(cases))
                report.line("20 ms against none", 100 * far / near, "%")

        def dispatch(threads: int) -> float:
            with server(threads):
                return task_rate(save(empty, tasks := TASKS_PER_THREAD * threads), tasks)

        one, eight = report.medians(
            "tasks/s", {f"empty tasks at 20 ms, {n} threads": partial(dispatch, n) for n in (1, 8)}
        )
        report.line("8 threads against 1", eight / one, "×")
