"""Small jobs with 1,000,000 finished ones in the tables: their rates, the pages, and cleaning up."""

import time
from functools import partial

from django.contrib.auth.models import User
from django.test import Client

from batchjobs.kit import db
from batchjobs.models import BatchJob, Run
from batchjobs.tasks.clean_up import clean_up
from benchmarks.speed.harness import Report, expect, finish, server, until
from benchmarks.speed.queues.measures import compare
from benchmarks.speed.queues.ours import Ordinary, Quick

HISTORY = 1_000_000
PAGES = ["", "batchjob/", "batchjob/?made=all", "batchjob/?made=enqueued&status__exact=error", "batchjob/?q=nothing"]
PAGES += ["run/", "run/?status__exact=error", "taskrun/", "taskrun/?status__exact=executing"]


def run(report: Report) -> None:
    compare(report, {"on empty tables": Ordinary(), "quick, on empty tables": Quick()})
    (filling := Quick()).empty()
    with filling.workers():
        for first in range(0, HISTORY, 50_000):
            filling.enqueue_many(range(first, first + 50_000))
            until(lambda: not filling.is_busy(), pause=0.5)
    compare(report, {"with history": Ordinary(keeps_history=True), "quick, with history": Quick(keeps_history=True)})
    _pages(report)
    jobs = BatchJob.objects.count()
    [(size,)] = db.fetch(
        "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname ~ '^batchjobs'"
    )
    report.line("tables and indexes, for each job", int(size) / jobs, "bytes")
    with server(2):
        report.line(f"cleaning up {jobs:,} jobs", jobs / finish(clean_up.enqueue({"days": 0})), "jobs/s")
    expect("what is left", (BatchJob.objects.count(), Run.objects.count()), (1, 1))


def _pages(report: Report) -> None:
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_superuser("history"))

    def load(page: str) -> float:
        started = time.monotonic()
        expect(page, client.get(f"/admin/batchjobs/{page}" if page else "/admin/").status_code, 200)
        return 1000 * (time.monotonic() - started)

    load("")
    report.medians("ms", {page or "home": partial(load, page) for page in PAGES})
