import asyncio
import random
import time
from pathlib import Path
from urllib.request import urlopen

from django.db.models import QuerySet

from batchjobs.api import TaskContext, batch_task
from batchjobs.kit import db
from benchmarks.speed.models import SalesInvoice, SalesOrder
from benchmarks.speed.queues import base
from staging.api import batch_each
from staging.ledger.models import Location


def stamp(path: str) -> None:
    with open(path, "a") as file:
        file.write(f"{time.time()}\n")


@batch_task
def empty(ctx: TaskContext) -> None:
    pass


@batch_task
def stamped(ctx: TaskContext, path: str) -> None:
    stamp(path)


@batch_task
def numbered(ctx: TaskContext, number: int) -> None:
    base.stamp(number)


@batch_task(quick=True)
def numbered_quickly(ctx: TaskContext, number: int) -> None:
    base.stamp(number)


@batch_task
def fan_out(ctx: TaskContext, tasks: int) -> None:
    for _ in range(tasks):
        ctx.header.add_runtime_task(empty)
    ctx.header.save()


@batch_task
def long_transaction(ctx: TaskContext, path: str) -> None:
    Location.objects.create(code="held open")
    stamp(path)
    while Path(path).exists():
        time.sleep(0.2)


INVOICE_SET = """
WITH done AS (
    UPDATE speed_salesorder SET invoiced = true WHERE NOT invoiced AND {which} RETURNING id, amount)
INSERT INTO speed_salesinvoice (order_id, amount) SELECT id, amount FROM done
"""


def open_orders() -> QuerySet[SalesOrder]:
    return SalesOrder.objects.filter(invoiced=False)


def invoice(order: SalesOrder) -> None:
    SalesInvoice.objects.create(order=order, amount=order.amount)
    order.invoiced = True
    order.save(update_fields=["invoiced"])


@batch_each(threads=2)
class InvoiceEach:
    select = staticmethod(open_orders)

    def process(self, ctx: TaskContext, order: SalesOrder) -> None:
        invoice(order)


@batch_each(threads=2)
class InvoiceSets:
    select = staticmethod(open_orders)

    def process_many(self, ctx: TaskContext, orders: QuerySet[SalesOrder]) -> None:
        db.execute(INVOICE_SET.format(which="id = ANY(ARRAY(:ids))"), ids=orders.values("pk"))


@batch_each(threads=2, fetches=50)
class WaitForEach:
    select = staticmethod(open_orders)

    async def fetch(self, order: SalesOrder) -> None:
        await asyncio.sleep(0.1)

    def process(self, ctx: TaskContext, order: SalesOrder, fetched: None) -> None:
        base.stamp(int(order.amount))


@batch_each(rate="20/s")
class CallForEach:
    def select(self, url: str) -> QuerySet[SalesOrder]:
        return open_orders()

    def process(self, ctx: TaskContext, order: SalesOrder, url: str) -> None:
        urlopen(url, timeout=10).close()
        invoice(order)


@batch_task(rate="20/s")
def call(ctx: TaskContext, url: str) -> None:
    urlopen(url, timeout=10).close()


@batch_task
def night_work(ctx: TaskContext, seconds: float) -> None:
    time.sleep(seconds * random.Random(f"{seconds} {ctx.business_date}").uniform(0.8, 1.2))


@batch_task(quick=True)
def nothing_quickly(ctx: TaskContext) -> None:
    pass
