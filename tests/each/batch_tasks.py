import asyncio
import os
import threading
import time
from pathlib import Path

from django import forms
from django.db.models import Count

from batchjobs.api import Retry, batch_task
from staging.api import RowError, batch_each, dedupe_key
from tests.each import service
from tests.each.models import Customer, Order, Parcel
from tests.shop.models import Mark


class RegionForm(forms.Form):
    region = forms.CharField(initial="north")


class Invoicing:
    def select(self, region):
        return Order.objects.filter(region=region, invoiced=False)

    def process(self, ctx, order, region):
        Mark.objects.create(text=str(order.pk))
        ctx.count("invoices")
        order.invoiced = True
        order.save()
        match order.note.split():
            case ["blocked"]:
                raise RowError("BLOCKED", "The customer is blocked")
            case ["bug"]:
                raise KeyError("oops")
            case ["die"]:
                os._exit(1)
            case ["with", other]:
                Order.objects.filter(pk=other).update(invoiced=True)
            case ["blocks", other]:
                Order.objects.filter(pk=other).update(note="blocked")
            case ["gate", path]:
                Path(f"{path}.in").touch()
                while not Path(path).exists():
                    time.sleep(0.005)
            case ["call", log, busy]:
                service.call(log, dedupe_key(order), int(busy))


@batch_each(caption="Invoice orders", form=RegionForm, threads=2, permission="each.change_order", max_tries=3)
class InvoiceOrders(Invoicing):
    pass


@batch_each(threads=1, error_limit=1, form=RegionForm)
class InvoiceCarefully(Invoicing):
    pass


@batch_each(rate="10/s", form=RegionForm)
class InvoiceSlowly(Invoicing):
    pass


class InvoicingInSets:
    def select(self):
        return Order.objects.filter(invoiced=False)

    def process_many(self, ctx, orders):
        good = orders.exclude(note="blocked")
        good.update(invoiced=True)
        Mark.objects.bulk_create(Mark(text=str(order.pk)) for order in good)
        if orders.filter(note="bug").exists():
            raise KeyError("oops")
        if orders.filter(note="busy").exists():
            raise Retry("The bank is busy")
        if orders.filter(note="die").exists():
            os._exit(1)
        return {order.pk: [RowError("BLOCKED", "The customer is blocked")] for order in orders.filter(note="blocked")}


@batch_each(max_tries=2)
class InvoiceInSets(InvoicingInSets):
    pass


@batch_each(threads=1, error_limit=1)
class InvoiceSetsCarefully(InvoicingInSets):
    pass


SELECTIONS = {
    "uuid": lambda: Parcel.objects.all(),
    "text": lambda: Customer.objects.order_by("-code"),
    "join": lambda: Customer.objects.filter(orders__invoiced=False),
    "nullable join": lambda: Order.objects.select_related("customer").exclude(customer__region="south"),
    "annotation": lambda: Customer.objects.annotate(size=Count("orders")).filter(size__gte=2),
    "distinct": lambda: Customer.objects.filter(orders__invoiced=False).distinct(),
    "percent": lambda: Customer.objects.filter(code__contains="%"),
    "none": lambda: Customer.objects.none(),
    "union": lambda: Customer.objects.all().union(Customer.objects.all()),
    "slice": lambda: Customer.objects.all()[:1],
    "values": lambda: Customer.objects.values("code"),
    "distinct fields": lambda: Customer.objects.distinct("region"),
    "list": lambda: list(Customer.objects.all()),
}


class Noting:
    def select(self, what):
        return SELECTIONS[what]()

    def process(self, ctx, record, what):
        Mark.objects.create(text=f"{record.pk}{getattr(record, 'size', '')}")


@batch_each
class NoteEach(Noting):
    pass


@batch_each
class NoteInSets(Noting):
    def process_many(self, ctx, records, what):
        for record in records:
            self.process(ctx, record, what)


@batch_task(max_tries=3)
def call(ctx, log, busy=0, seconds=0):
    Mark.objects.create(text=f"attempt {ctx.attempt}")
    service.call(log, ctx.key, busy, seconds)


@batch_task(rate="10/s")
def limited_call(ctx, log):
    service.call(log, ctx.key)


class InOrderOfNotes:
    def select(self):
        return Order.objects.order_by("note")

    def process(self, ctx, order):
        Mark.objects.create(text=order.note)


@batch_each(threads=1)
class NoteInOrder(InOrderOfNotes):
    pass


@batch_each(threads=1)
class NoteSetsInOrder(InOrderOfNotes):
    def process_many(self, ctx, orders):
        Mark.objects.bulk_create(Mark(text=order.note) for order in orders)


@batch_each(rate="1000/s", threads=1)
class CallForEach:
    def select(self, log):
        return Order.objects.all()

    def process(self, ctx, order, log):
        service.call(log, "the service", busy=1, seconds=600)


@batch_task(rate="1000/s")
def call_at_a_rate(ctx, log):
    service.call(log, "the service", busy=1, seconds=600)


class LookingUp:
    """An order's note says how its fetch behaves. `calls` has each fetch's order and key."""

    calls, together = [], threading.Barrier(1)

    def select(self):
        return Order.objects.filter(invoiced=False)

    def fetch(self, order):
        self.calls.append((order.pk, dedupe_key(order)))
        match order.note.split():
            case ["meet"]:
                self.together.wait(5)
            case ["hang"]:
                time.sleep(3)
            case ["refused"]:
                raise RowError("REFUSED", "The service does not know it")
            case ["busy"] if self.calls.count((order.pk, dedupe_key(order))) < 2:
                raise Retry("The service is busy", after=0)
            case ["query"]:
                Order.objects.count()
            case ["gate", path]:
                Path(f"{path}.in").touch()
                while not Path(path).exists():
                    time.sleep(0.005)
            case ["call", log]:
                service.call(log, dedupe_key(order))
                time.sleep(0.05)
        return f"{order.pk} {order.region}"

    def process(self, ctx, order, fetched):
        assert fetched == f"{order.pk} {order.region}"
        Invoicing().process(ctx, order, order.region)


@batch_each(fetches=8, fetch_timeout=0.5, threads=1)
class LookUp(LookingUp):
    pass


@batch_each(fetches=8, threads=2)
class LookUpPatiently(LookingUp):
    pass


@batch_each(fetches=8, rate="10/s")
class LookUpSlowly(LookingUp):
    pass


@batch_each(fetches=8, fetch_timeout=0.5, threads=1)
class LookUpAsync(LookingUp):
    async def fetch(self, order):
        if order.note == "query":
            await Order.objects.acount()
        return await (asyncio.sleep(3) if order.note == "hang" else asyncio.to_thread(super().fetch, order))
