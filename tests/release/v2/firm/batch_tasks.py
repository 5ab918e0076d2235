from django import forms

from batchjobs.api import After, OnEvent, Recurrence, batch_job, batch_task
from firm.models import Note
from staging.api import RowError, batch_each
from staging.ledger.models import Vendor


class MonthForm(forms.Form):
    month = forms.DateField()


@batch_task(quick=True)
def note(ctx, text):
    Note.objects.create(text=text)


@batch_task
def close(ctx):
    ctx.attach("balance.csv", "Account,Balance")
    return {"closed": ctx.run_params.get("month")}


@batch_task
def fail(ctx):
    raise ValueError("No rate")


@batch_each(threads=1)
class Remind:
    def select(self):
        return Vendor.objects.filter(account="V1")

    def process(self, ctx, vendor):
        if vendor.name == "Unknown":
            raise RowError("NO_NAME", "The vendor has no name")
        Note.objects.create(text=f"reminded {vendor.account}")


@batch_job("close", form=MonthForm)
def closing(header):
    header.add_task(close)
    header.triggers = [OnEvent("close-anyway")]


@batch_job("month-end")
def month_end(header):
    header.add_dependency(header.add_approval("Controller signs", group="Finance manager"), header.add_task(close))
    header.triggers = [After("close")]
    header.deadline = Recurrence(cron="0 17 5 * *")


@batch_job("watch-bank")
def watch_bank(header):
    header.add_task("staging.inbox", params={"name": "bank"})
