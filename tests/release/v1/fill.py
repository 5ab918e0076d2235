"""Made dump.sql. It runs on commit af5e643 alone, since it uses internals to leave work half done."""

from datetime import UTC, datetime
from pathlib import Path

from books.models import StagedAccount, StagedTick
from books.tools import command, file_of, send
from django.contrib.auth.models import Group, Permission, User
from django.db import transaction
from staging.intake.options import ImportOptions
from staging.models.client import token_hash
from staging.operations import imports, rows

from batchjobs import operations, testing
from batchjobs.api import Alerts, BatchHeader, Recurrence, work_calendar
from batchjobs.engine import schedule
from batchjobs.models import Calendar, TaskRun
from staging.kinds import kinds
from staging.models import Client, ImportProfile, Subscription
from staging.posting.notices import alert_subscribers
from staging.testing import post_rows

ann = User.objects.create(username="ann", is_staff=True)
ann.groups.set(Group.objects.filter(name__in=["Batch operator", "Finance manager"]))
Group.objects.get(name="Finance").permissions.remove(Permission.objects.get(codename="add_vendor"))
Subscription.objects.create(user=ann, kind="accounts")
ImportProfile.objects.create(kind="accounts", name="Bank", options={"mapping": {"amount": "Sum"}})
Calendar.objects.create(name="Bavaria", country="DE", subdivision="BY")

# Job 1 recurs, has run once, and is overdue.
header, start = BatchHeader("Nightly"), datetime(2026, 1, 2, 2, tzinfo=UTC)
header.add_task("books.note", params={"text": "nightly"})
header.add_task("staging.post", params={"kind": "vendors", "threads": 2, "strategy": "top-picking"})
header.recurrence = Recurrence(unit="day", start=start, calendar=work_calendar("Bavaria"), on_holiday="skip")
header.alerts = Alerts(ended=True)
with transaction.atomic():
    schedule.start((job := header.save()).pk, start, recurs=True)
testing.run_job(job)

# Job 2 failed after a checkpoint.
header = BatchHeader("Month end", owner=ann, run_by=ann)
torn = header.add_task("books.pages", params={"count": 3, "fail_at": 1})
header.add_dependency(header.add_task("books.note", params={"text": "closed"}), torn)
header.alerts = Alerts(error=True, popup=True)
testing.run_job(header.save())

# Job 3 passed its error limit, was resumed, and passed it again.
for number in "12":
    command("staging_import", "vendor-invoices", file_of("vendor,invoice,date,amount", f"V{number},1,2026-03-02,5.00"))
    if number == "1":
        posting = rows.start_posting(kinds["vendor-invoices"], threads=1, error_limit=0)
    else:
        operations.resume(posting.pk)
    testing.run_job(posting)
lines = file_of("vendor,invoice,date,amount", "V3,1,2026-03-02,7.00")
command("staging_import", "vendor-invoices", lines, "--create-vendors")
post_rows("vendor-invoices")

# Accounts in every status. Job 6 holds 1400 and 1500, and its workers have not started.
kind = kinds["accounts"]
lines = ["number,company,amount", "1000,,1.00", "1100,closed,2.00", "1200,closed,4.00", "1300,,much"]
command("staging_import", "accounts", file_of(*lines))
post_rows("accounts")
rows.discard(kind, kind.rows.filter(number="1200"), "Not ours", by=ann)
command("staging_import", "accounts", file_of("number,amount", "1400,8.00", "1500,16.00"))
posting = rows.start_posting(kind, by=ann, threads=2, error_limit=0)
with transaction.atomic():
    schedule.start(posting.pk, posting.due_at, recurs=False)
    claim = testing.Claimer(0, "test", 0, 1).claim_task(TaskRun.objects.get(run__job=posting).pk)
testing.execute(claim, testing._InProcess())
StagedAccount.objects.create(number="1600", amount=32)
alert_subscribers(last_pass=True)

# Imports 6 and 7 wait: one with a preview, one refused.
for header_line in ("number,amount", "number,Sum"):
    imports.upload(kind, Path(file_of(header_line, "1700,64.00")), "upload.csv", ImportOptions(), by=ann)

Client.objects.create(name="Line 1", kinds=["ticks"], token_hash=token_hash("stg_token-of-line-1"))
send("stg_token-of-line-1", "ticks", {"terminal": "a", "value": 1, "idempotency_key": "first"})
assert StagedTick.objects.exists()
print(command("staging_report", "accounts"), command("batch_verify"))
