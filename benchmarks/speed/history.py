"""Enqueued jobs with 1,000,000 finished ones in the tables: their rates, and the pages."""

from django.core.management import call_command
from django.db import connection

from batchjobs.kit import db
from batchjobs.models import BatchJob
from benchmarks.speed.companies import compare_pages
from benchmarks.speed.harness import Report, until, wipe
from benchmarks.speed.queues.measures import compare, one_round
from benchmarks.speed.queues.ours import Ordinary, Quick

HISTORY, FULL = 1_000_000, "with_history"
LISTS = ["batchjob/", "batchjob/?made=all", "batchjob/?made=enqueued&status__exact=error", "batchjob/?q=nothing"]
LISTS += ["run/", "run/?status__exact=error", "taskrun/", "taskrun/?status__exact=executing"]


class _InDatabase:
    """Each of these queues has a database of its own, so that they can take turns."""

    def __init__(self, database: str) -> None:
        super().__init__()
        self.database = database

    def empty(self) -> None:
        _use(self.database)
        if self.database != FULL:
            wipe()


class OrdinaryIn(_InDatabase, Ordinary):
    pass


class QuickIn(_InDatabase, Quick):
    pass


def run(report: Report) -> None:
    empty = connection.settings_dict["NAME"]
    db.execute(f"CREATE DATABASE {FULL}")
    try:
        _use(FULL)
        call_command("migrate", run_syncdb=True, verbosity=0)
        _measure(report, empty)
    finally:
        _use(empty)
        db.execute(f"DROP DATABASE {FULL} WITH (FORCE)")


def _use(database: str) -> None:
    connection.close()
    connection.settings_dict["NAME"] = database


def _measure(report: Report, empty: str) -> None:
    (filling := QuickIn(FULL)).empty()
    with filling.workers():
        for first in range(0, HISTORY, 50_000):
            filling.enqueue_many(range(first, first + 50_000))
            until(lambda: not filling.is_busy(), pause=0.5)
    tables = {"empty tables": empty, "history": FULL}
    sorts = {"ordinary": OrdinaryIn, "quick": QuickIn}
    queues = {f"{sort}, {name}": queue(tables[name]) for sort, queue in sorts.items() for name in tables}
    for name, queue in queues.items():
        queue.name = name
    compare(report, list(queues.values()), one_round)
    _use(FULL)
    compare_pages(report, ["", *(f"batchjobs/{page}" for page in LISTS)])
    jobs = BatchJob.objects.count()
    [(size,)] = db.fetch(
        "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname ~ '^batchjobs'"
    )
    report.line("tables and indexes, for each job", int(size) / jobs, "bytes")
