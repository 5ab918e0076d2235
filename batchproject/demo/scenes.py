"""What fills the other pages: a job with an error branch, a failed record, recurring jobs, and terminals."""

import random
import time
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from batchjobs.api import Alerts, BatchHeader, Condition, Recurrence, TaskContext, batch_task, work_calendar
from batchjobs.kit.actors import Actor
from batchjobs.models import BatchJob, Calendar, Client
from staging.api import RowError, batch_each, import_file
from staging.http.receiving import Message, receive
from staging.kinds import kinds
from staging.ledger.models import Account, Item, Location, ProductionOrder, Vendor
from staging.models import Subscription
from staging.posting.start import start_posting


@batch_task(name="demo.step", listed=False)
def step(ctx: TaskContext, seconds: float, failure: str = "") -> None:
    """Stands in for real work."""
    for done in range(10):
        time.sleep(seconds / 10)
        ctx.progress(done + 1, 10)
    if failure:
        raise ValueError(failure)
    ctx.log("Done.")


@batch_each(name="demo.remittance", caption="Send remittance advice", permission="staging_ledger.change_vendor")
class SendRemittanceAdvice:
    """Stands in for a letter to each vendor. The blocked vendor fails until someone unblocks it."""

    def select(self) -> QuerySet[Vendor]:
        return Vendor.objects.order_by("name")

    def process(self, ctx: TaskContext, vendor: Vendor) -> None:
        if vendor.blocked:
            raise RowError("VENDOR_BLOCKED", "A blocked vendor gets no remittance advice")


def remittance_advice(user: Any) -> BatchJob:
    header = BatchHeader("Send remittance advice", owner=user, run_by=user)
    header.add_task("demo.remittance")
    return header.save()


def journal(user: Any) -> BatchJob:
    """A month of vouchers, one of them lopsided."""
    chart = {"1000": "Bank", "1200": "Receivables", "2200": "VAT", "4000": "Sales", "6100": "Rent"}
    Account.objects.bulk_create(Account(number=number, name=name) for number, name in chart.items())
    day, lines = timezone.localdate(), ["journal,voucher,posting_date,account,debit,credit,description"]
    for number in range(1, 21):
        net = 50 * number
        lines += [
            f"SALES,{number},{day},1200,{net * 6 // 5},,Sale {number}",
            f"SALES,{number},{day},4000,,{net},Sale {number}",
            f"SALES,{number},{day},2200,,{net // 5},VAT on sale {number}",
        ]
    lines += [f"MISC,1,{day},6100,1850.00,,Office rent", f"MISC,1,{day},1000,,1580.00,Office rent"]
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "journal.csv").write_text("\n".join(lines) + "\n")
        import_file("journals", path, currency="EUR")
    return start_posting(kinds["journals"], by=Actor.of(user))


def revaluation(user: Any) -> BatchJob:
    header = BatchHeader("Revalue currencies", owner=user, run_by=user)
    failing = {"seconds": 0.4, "failure": "There is no closing rate for USD."}
    revalue = header.add_task(step, params=failing, caption="Revalue")
    tell = header.add_task(step, params={"seconds": 0.2}, caption="Tell treasury")
    book = header.add_task(step, params={"seconds": 0.3}, caption="Book the differences")
    header.add_dependency(tell, revalue, Condition.ERROR)
    header.add_dependency(book, revalue)
    header.alerts = Alerts(error=True)
    return header.save()


def recurring_jobs(user: Any) -> None:
    rates = BatchHeader("Fetch exchange rates", owner=user)
    rates.add_task(step, params={"seconds": 0.5}, caption="Fetch")
    rates.recurrence = Recurrence(unit="minute")
    rates.save()
    Calendar.objects.create(name="Bavaria", country="DE", subdivision="BY")
    clean_up = BatchHeader("Clean up history", owner=user, priority="low")
    clean_up.add_task("batchjobs.clean_up")
    clean_up.recurrence = Recurrence(
        unit="month", working_day=3, calendar=work_calendar("Bavaria"), time_zone="Europe/Berlin"
    )
    clean_up.save()


def terminal_output(user: Any) -> None:
    """One order has no location, so its lane is held up."""
    chance = random.Random(2)
    client = Client(name="Line 1 terminal", grants={"kinds": ["items", "production-output"]})
    client.new_token()
    client.save()
    Subscription.objects.create(user=user, kind="production-output")
    stores = [Location.objects.create(code=code) for code in ("MAIN", "NORTH", "HARBOUR")]
    for index, (number, name) in enumerate(
        zip(Item.issue_numbers(4), ("Bracket", "Hinge", "Axle", "Flange"), strict=True)
    ):
        item = Item.objects.create(number=number, description=name)
        ProductionOrder.objects.create(number=f"PO-{501 + index}", item=item, location=[*stores, None][index])
    reports = [{"order": f"PO-{501 + n % 4}", "quantity": Decimal(chance.randrange(5, 60))} for n in range(40)]
    receive(kinds["production-output"], client, [Message(f"report-{n}", report) for n, report in enumerate(reports)])
    receive(kinds["items"], client, [Message(None, {"description": name}) for name in ("Gasket", "Spring", "Washer")])
