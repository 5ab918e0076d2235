"""A month end: two closes, and after both a trial balance, a sign-off and a report, all for one date."""

import csv
import io
from datetime import date
from decimal import Decimal
from typing import Any

from dateutil.relativedelta import relativedelta
from django.db.models import Count, Sum

from batchjobs.api import After, BatchHeader, Condition, Recurrence, TaskContext, batch_job, batch_task
from staging.kinds.money import as_text, exact
from staging.ledger.models import Location, StagedInvoice, Stock, VendorTransaction
from staging.ledger.trial_balance import trial_balance
from staging.mending.export import csv_cell

SIGNERS = "Finance manager"


def _days(ctx: TaskContext) -> tuple[date, date]:
    """Return the first and the last day of the month that the run's date lies in."""
    return ctx.business_date.replace(day=1), ctx.business_date + relativedelta(day=31)


@batch_task(name="demo.sum_payables", listed=False)
def sum_payables(ctx: TaskContext) -> dict[str, Any]:
    posted = VendorTransaction.objects.filter(posting_date__range=_days(ctx)).order_by("currency")
    totals = dict(posted.values_list("currency").annotate(total=Sum("amount")))
    return as_text(totals) | {"invoices in Error": StagedInvoice.objects.filter(status="error").count()}


@batch_task(name="demo.count_warehouses", listed=False)
def count_warehouses(ctx: TaskContext) -> None:
    for code in Location.objects.order_by("code").values_list("code", flat=True):
        ctx.header.add_runtime_task(count_stock, params={"location": code}, caption=f"Count {code}")


@batch_task(name="demo.count_stock", listed=False)
def count_stock(ctx: TaskContext, location: str) -> dict[str, Any]:
    return Stock.objects.filter(location__code=location).aggregate(items=Count("*"), units=Sum("quantity", default=0))


@batch_task(name="demo.trial_balance", listed=False)
def balance(ctx: TaskContext) -> dict[str, Any]:
    (start, end), text = _days(ctx), io.StringIO()
    totals: dict[str, Decimal] = {}
    table = csv.writer(text)
    table.writerow(["Currency", "Account", "Opening", "Debit", "Credit", "Closing"])
    for currency, lines in trial_balance(start, end).items():
        for line in lines:
            amounts = (exact(amount, currency) for amount in (*line[1:], line.closing))
            table.writerow(map(csv_cell, [currency, str(line.account or "Total"), *amounts]))
        totals[f"debits in {currency}"] = exact(lines[-1].debit, currency)
        totals[f"credits in {currency}"] = exact(lines[-1].credit, currency)
    ctx.attach(f"trial-balance-{start:%Y-%m}.csv", text.getvalue())
    return totals


@batch_task(name="demo.write_report", listed=False)
def write_report(ctx: TaskContext) -> None:
    lines = [f"Month end of {ctx.business_date:%B %Y}"]
    for caption, result in ctx.results():
        lines += ["", caption, *(f"  {name}: {value}" for name, value in result.items())]
    ctx.attach(f"report-{ctx.business_date:%Y-%m}.txt", "\n".join(lines) + "\n")


@batch_task(name="demo.note_objection", listed=False)
def note_objection(ctx: TaskContext) -> None:
    [(_, decision)] = ctx.results()
    ctx.log(f"To mend before the run is resumed: {decision['comment'] or 'ask ' + decision['by']}")


@batch_job("close-payables")
def close_payables(header: BatchHeader) -> None:
    posting = header.add_task("staging.post", params={"kind": "vendor-invoices"}, caption="Post what is left")
    header.add_dependency(header.add_task(sum_payables), posting)


@batch_job("close-warehouses")
def close_warehouses(header: BatchHeader) -> None:
    header.add_task(count_warehouses)


@batch_job("month-end")
def month_end(header: BatchHeader) -> None:
    balanced = header.add_task(balance, caption="Trial balance")
    signed = header.add_approval("Controller signs", group=SIGNERS)
    report = header.add_task(write_report)
    header.add_dependency(signed, balanced)
    header.add_dependency(report, balanced)
    header.add_dependency(report, signed)
    header.add_dependency(header.add_task(note_objection), signed, Condition.ERROR)
    header.triggers = [After("close-payables", "close-warehouses")]
    header.deadline = Recurrence(cron="0 17 5 * *")
