import random
import time

from django.db.models import QuerySet

from batchjobs.api import Retry, TaskContext, batch_task
from benchmarks.faults.models import Effect, Order, Payment, Receipt, Shipment
from staging.api import batch_each

# In the order that the graph makes them commit.
STEPS = ["open", "part 0", "part 1", "part 2", "child", "close"]


@batch_task
def step(ctx: TaskContext, name: str) -> None:
    Effect.objects.create(job=ctx.job_id, run=ctx.run_id, occurrence=ctx.scheduled_for, step=name)
    time.sleep(0.04)


@batch_task
def note_request(ctx: TaskContext) -> None:
    step(ctx, "request")


@batch_task
def note_date(ctx: TaskContext) -> dict[str, object]:
    note_request(ctx)
    return {"date": ctx.business_date, "inputs": [result["date"] for _, result in ctx.results()]}


@batch_task
def write_payment_file(ctx: TaskContext) -> None:
    if ids := list(Payment.objects.filter(file="").values_list("pk", flat=True)[:5]):
        Payment.objects.filter(pk__in=ids).update(file=(name := f"payments-{ctx.run_id}.txt"))
        ctx.attach(name, "".join(f"{pk}\n" for pk in ids))


@batch_task
def send(ctx: TaskContext, number: int) -> None:
    Receipt.objects.create(number=number)


@batch_task(quick=True, retries=1)
def send_quickly(ctx: TaskContext, number: int) -> None:
    send(ctx, number)
    if number % 97 == 0 and ctx.attempt == 1:
        raise RuntimeError("The printer is jammed")


@batch_task(atomic=False)
def parts(ctx: TaskContext) -> None:
    for number in range(ctx.state or 0, 3):
        with ctx.checkpoint(number + 1):
            step(ctx, f"part {number}")
            if number == 2:
                ctx.header.add_runtime_task(step, params={"name": "child"})


@batch_each(threads=2, max_tries=100)
class ShipOrders:
    def select(self) -> QuerySet[Order]:
        return Order.objects.filter(shipped=False, is_bulk=False)

    def process(self, ctx: TaskContext, order: Order) -> None:
        Shipment.objects.create(order=order.pk)
        order.shipped = True
        order.save()
        if random.random() < 0.02:
            raise Retry("The carrier is busy", after=0.2)


@batch_each(threads=2)
class ShipOrdersInSets:
    def select(self) -> QuerySet[Order]:
        return Order.objects.filter(shipped=False, is_bulk=True)

    def process_many(self, ctx: TaskContext, orders: QuerySet[Order]) -> None:
        shipments = Shipment.objects.bulk_create(Shipment(order=pk) for pk in orders.values_list("pk", flat=True))
        orders.update(shipped=True)
        if len(shipments) > 1 and random.random() < 0.3:  # so that blocks of keys are taken apart too
            raise RuntimeError("The lorry is full")
