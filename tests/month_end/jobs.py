from django import forms

from batchjobs.api import BatchHeader, batch_job
from batchjobs.jobs.names import find
from batchjobs.models import RunRequest


class MonthForm(forms.Form):
    month = forms.DateField(initial="2026-01-01")
    final = forms.BooleanField(required=False)


def named(name, task="shop.noop", params=None, **attributes):
    """A job that staff could have made."""
    header = BatchHeader(name.upper(), name=name)
    header.add_task(task, params=params)
    vars(header).update(attributes)
    return header.save()


def in_code(name, task="shop.noop", params=None, *, form=None, **attributes):
    @batch_job(name, form=form)
    def define(header):
        header.add_task(task, params=params)
        vars(header).update(attributes)


def signed(name="signed"):
    header = BatchHeader("Signed", name=name)
    first = header.add_task("shop.give", params={"value": {"total": "9.50"}, "file": "balance.csv"}, caption="Balance")
    header.add_dependency(sign := header.add_approval("Sign", group="Signers"), first)
    header.add_dependency(header.add_task("shop.collect", params={"file": "report.txt"}, caption="Report"), sign)
    header.add_dependency(header.add_task("shop.noop", caption="Mend"), sign, "error")
    return header.save()


def pending(job):
    return list(RunRequest.objects.filter(job=find(job), is_pending=True).order_by("pk"))
