"""What the parts share: servers, seeded rows, timing and the report."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from importlib.metadata import version
from typing import Any

import psutil

from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import (
    AlertRule,
    Attempt,
    BatchJob,
    BatchTask,
    Dependency,
    DoneDate,
    JobDeadline,
    JobRecurrence,
    Run,
    RunDependency,
    TaskRun,
    Worker,
)
from batchjobs.server.companion import companion_server
from staging.kinds import kinds
from staging.ledger.models import Vendor
from staging.posting.start import start_posting

VENDORS = 1000
_TABLES = """batchjobs_batchjob, batchjobs_logline, staging_errorentry, batchjobs_auditentry, staging_import,
    staging_ledger_stagedinvoice, staging_ledger_stagedvoucher, speed_stagedcharge, speed_stagedbill,
    faults_stagedtick, staging_selection"""
_VENDOR = f"CASE WHEN n % 100 < :bad THEN 'X' ELSE 'V' END || n * 7919 % {VENDORS}"
_AMOUNT = "(n * 37 % 100000 + 1) / 100.0"
_SEED = {
    "vendor-invoices": f"""
        INSERT INTO staging_ledger_stagedinvoice (vendor, invoice_number, invoice_date, amount, currency, description)
        SELECT {_VENDOR}, 'INV-' || lpad(n::text, 9, '0'), DATE '2026-01-01' + (n % 90)::int, {_AMOUNT}, 'EUR', ''""",
    "charges": f"INSERT INTO speed_stagedcharge (vendor, amount, work) SELECT {_VENDOR}, {_AMOUNT}, :work",
}
_LEDGERS = {"vendor-invoices": "staging_ledger_vendortransaction", "charges": "speed_charge"}


class Report:
    def __init__(self, repeats: int) -> None:
        self.repeats = repeats

    def medians(self, unit: str, cases: dict[str, Callable[[], float]]) -> list[float]:
        """The cases take turns, so that a slow spell of the machine falls on all of them."""
        rounds = [[measure() for measure in cases.values()] for _ in range(self.repeats)]
        return [self.median(name, values, unit) for name, *values in zip(cases, *rounds, strict=True)]

    def median(self, name: str, values: list[float], unit: str) -> float:
        self.line(name, statistics.median(values), f"{unit}  ({', '.join(map(_number, values))})")
        return statistics.median(values)

    def line(self, name: str, value: float, unit: str) -> None:
        print(f"  {name:<68}{_number(value):>10} {unit}", flush=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def describe_machine() -> None:
    server, fsync = db.fetch("SELECT current_setting('server_version'), current_setting('fsync')")[0]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("django", "psycopg", "django-q2"))
    print(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, PostgreSQL {server}, fsync {fsync}, {libraries}"
    )


def until(condition: Callable[[], Any], seconds: float = 900, pause: float = 0.1) -> Any:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)
    return value


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: found {found}, expected {wanted}")


@contextmanager
def server(threads: int, *options: str) -> Iterator[psutil.Process]:
    with companion_server(threads, "--verbosity=0", *options) as process:
        until(lambda: Worker.objects.filter(server__pid=process.pid).count() == threads, 60)
        yield psutil.Process(process.pid)


def worker_megabytes() -> float:
    return max(psutil.Process(pid).memory_info().rss for pid in Worker.objects.values_list("pid", flat=True)) / 2**20


def finish(job: BatchJob) -> float:
    """Seconds from the job's saving to the end of its run, by the database's clock."""
    ended = """
        SELECT status, extract(epoch FROM ended_at - :saved) FROM batchjobs_run
        WHERE job_id = :job AND ended_at IS NOT NULL"""
    status, seconds = until(lambda: db.fetch(ended, saved=job.created_at, job=job.pk))[0]
    expect("the run's status", status, "ended")
    return float(seconds)


def wipe() -> None:
    of_jobs = (
        BatchTask,
        Dependency,
        AlertRule,
        JobRecurrence,
        JobDeadline,
        DoneDate,
        Run,
        TaskRun,
        RunDependency,
        Attempt,
    )
    tables = ", ".join([_TABLES, *(model._meta.db_table for model in of_jobs)])
    db.operation(db.execute)(f"TRUNCATE {tables} RESTART IDENTITY CASCADE")
    if not Vendor.objects.exists():
        Vendor.objects.bulk_create(Vendor(account=f"V{n}", name=f"Vendor {n}") for n in range(VENDORS))


def seed(kind: str, rows: int, *, bad: int = 1, first: int = 1, work: str = "orm") -> None:
    """`bad` in a hundred name no vendor. Nothing is analysed, as after a real import."""
    params = {"bad": bad, "first": first, "last": first + rows - 1, "work": work}
    db.execute(_SEED[kind] + " FROM generate_series(:first::bigint, :last) n", **params)
    db.execute("CHECKPOINT")


def check_posted(kind: str, rows: int, bad: int = 1) -> None:
    good = [n for n in range(1, rows + 1) if n % 100 >= bad]
    total = Decimal(sum(n * 37 % 100_000 + 1 for n in good)) / 100
    expect("the ledger", db.fetch(f"SELECT count(*), sum(amount) FROM {_LEDGERS[kind]}"), [(len(good), total)])
    statuses = dict(db.fetch("SELECT status, count(*) FROM :table GROUP BY 1", table=kinds[kind].table))
    expect("the statuses", {"error": 0} | statuses, {"processed": len(good), "error": rows - len(good)})
    expect("the error log", db.fetch("SELECT count(*) FROM staging_errorentry"), [(rows - len(good),)])


def posting_rate(
    kind: str, rows: int, post: Callable[[], float] | None = None, *, threads: int = 2, bad: int = 1, work: str = "orm"
) -> float:
    """Rows a second on empty tables, by the product unless `post` is given, which returns its seconds."""
    wipe()
    seed(kind, rows, bad=bad, work=work)
    seconds = post() if post else finish(start_posting(kinds[kind], threads=threads, by=PROGRAM))
    check_posted(kind, rows, bad)
    return rows / seconds
