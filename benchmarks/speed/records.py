"""`batch_each` beside the loop and the statement that a programmer would write instead."""

from collections.abc import Callable

from django.db import transaction

from batchjobs.kit import db
from benchmarks.speed.baselines import on_two_cores
from benchmarks.speed.batch_tasks import INVOICE_SET, InvoiceEach, InvoiceSets, invoice, open_orders
from benchmarks.speed.dispatch import save
from benchmarks.speed.harness import Report, expect, finish, server, worker_megabytes

SETS, SINGLES = 200_000, 4000


def seed_orders(number: int) -> None:
    db.operation(db.execute)("TRUNCATE speed_salesorder, staging_recordkey RESTART IDENTITY CASCADE")
    db.execute(
        "INSERT INTO speed_salesorder (amount, invoiced) SELECT n, false FROM generate_series(1, :n) n", n=number
    )
    db.execute("CHECKPOINT")


def rate(number: int, work: Callable[[], float]) -> float:
    seed_orders(number)
    seconds = work()
    invoiced = db.fetch("SELECT count(*), sum(amount) FROM speed_salesinvoice")
    expect("the invoices", (invoiced, open_orders().count()), ([(number, number * (number + 1) // 2)], 0))
    return number / seconds


def textbook(index: int) -> None:
    waiting = open_orders().order_by("pk").select_for_update(skip_locked=True)
    while True:
        with transaction.atomic():
            if (order := waiting.first()) is None:
                return
            invoice(order)


def half_in_sql(index: int) -> None:
    bounds = {"first": index * SETS // 2 + 1, "last": (index + 1) * SETS // 2}
    db.execute(INVOICE_SET.format(which="id BETWEEN :first AND :last"), **bounds)


def run(report: Report) -> None:
    with server(2):
        each, loop, sets, sql = report.medians(
            "records/s",
            {
                "process, 4,000 records": lambda: rate(SINGLES, lambda: finish(save(InvoiceEach))),
                "the same body, textbook": lambda: rate(SINGLES, lambda: on_two_cores(textbook)),
                "process_many, 200,000 records": lambda: rate(SETS, lambda: finish(save(InvoiceSets))),
                "the same statement, by hand": lambda: rate(SETS, lambda: on_two_cores(half_in_sql)),
            },
        )
        report.line("process against textbook", each / loop, "×")
        report.line("process_many against SQL", 100 * sets / sql, "%")
        report.line("the larger worker", worker_megabytes(), "MB")
        report.line("process_many, 1,000,000 records", rate(10**6, lambda: finish(save(InvoiceSets))), "records/s")
        report.line("the larger worker after that", worker_megabytes(), "MB")
