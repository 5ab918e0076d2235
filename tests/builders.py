"""Short ways to make what the tests need."""

import io
import json
from datetime import date
from decimal import Decimal

from django.core.management import call_command

from batchjobs.api import BatchHeader
from batchjobs.models import BatchJob, TaskRun
from batchjobs.testing import run_job
from staging.ledger.models import StagedInvoice
from staging.testing import errors_of
from tests.shop.models import Mark


def job_of(task, params=None, *, options=None, **header):
    built = BatchHeader("A job", **header)
    built.add_task(task, params=params, **options or {})
    return built.save()


def statuses(job):
    job.refresh_from_db()
    return dict(TaskRun.objects.filter(run=job.last_run_id).order_by("id").values_list("caption", "status"))


def marks():
    return list(Mark.objects.order_by("id").values_list("text", flat=True))


def invoice(number="A1", vendor="V1", amount="10.00", day=date(2026, 3, 2), **fields):
    fields = {"currency": "EUR", "invoice_date": day} | fields
    return StagedInvoice(vendor=vendor, invoice_number=number, amount=Decimal(amount), **fields)


def staged(*rows):
    return type(rows[0]).objects.bulk_create(rows)


def command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output, stderr=io.StringIO())
    return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()


def codes(row):
    return [code for code, _ in errors_of(row)]


def run_waiting_jobs():
    for job in BatchJob.objects.filter(status="waiting").order_by("id"):
        run_job(job)
