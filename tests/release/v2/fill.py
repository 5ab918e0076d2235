"""Made dump.sql. It runs on commit 41e6ab3 alone, since it uses internals to leave work half done."""

import os
from datetime import UTC, date, datetime
from pathlib import Path

from django.contrib.auth.models import Group, Permission, User
from firm.batch_tasks import Remind, fail, note
from firm.models import StagedBill
from firm.tools import command, file_of, voucher

from batchjobs.api import BatchHeader, run_job_now
from batchjobs.models import Client
from batchjobs.models.client import token_hash
from batchjobs.testing import run_job, run_task, sign_off, sync_jobs
from staging import mending
from staging.api import import_file
from staging.kinds import kinds
from staging.ledger import reversal
from staging.ledger.models import Vendor, Voucher
from staging.testing import post_rows

ann, ben, clerk, keeper = (
    User.objects.create(username=name, is_staff=True) for name in ("ann", "ben", "clerk", "keeper")
)
Group.objects.get(name="Finance manager").user_set.add(ann, ben, clerk)
Group.objects.get(name="Batch operator").user_set.add(ann)
keeper.user_permissions.add(*Permission.objects.filter(content_type__app_label="staging", codename__endswith="_client"))
Client.objects.create(
    name="erp", grants={"jobs": ["close"], "kinds": ["items"]}, token_hash=token_hash("stg_token-of-erp")
)

# March is signed, April waits for its sign-off, and May is requested.
sync_jobs()
for month in ("2026-03-31", "2026-04-30"):
    run_job("close", params={"month": month})
    run_job("month-end")
    if month == "2026-03-31":
        sign_off("month-end", ben, comment="Agreed")
run_job_now("close", {"month": "2026-05-31"}, "may", by=ann)

# A failed run has left a webhook to send, and a job holds a unique key.
header = BatchHeader("Revalue", scope="A")
header.add_task(fail)
run_job(header.save(by=ann))
note.enqueue(params={"text": "held"}, unique_key="k", start=datetime(2099, 1, 1, tzinfo=UTC))

# V1 has failed in two runs, and v1 is its twin.
Vendor.objects.bulk_create([Vendor(account="V1", name="Unknown"), Vendor(account="v1", name="Twin")])
run_task(Remind)
run_task(Remind)

# Voucher 1 is posted, 2 was moved from one year into the next, and 3 is reversed.
import_file("journals", voucher(2, "2025-12-30"))
post_rows("journals")
for number in (1, 3):
    import_file("journals", voucher(number, "2026-03-02"), create_accounts=True)
post_rows("journals")
journals = kinds["journals"]
run_job(mending.repost(journals, journals.rows, by=ann, changes={"posting_date": date(2026, 1, 2)}).started)
reversal.reverse(Voucher.objects.filter(number="3"), date(2026, 4, 1), "Wrong", by=ann)

# Import 4 was approved, and a correction of its second row waits. Import 5 waits.
import_file("bills", file_of("company,supplier,amount", "A,Acme,1.00", "B,Birch,-2.00"), user="ann")
command("staging_approve", 4, "--user", "ben")
post_rows("bills")
mending.correct(kinds["bills"], StagedBill.objects.get(company="B").pk, {"amount": 2}, by=ann, then_post=True)
import_file("bills", file_of("company,supplier,amount", "A,Cedar,4.00"), user="ann")

Path(os.environ["INBOX"], "bank.csv").write_text("vendor,invoice,date,amount\nV1,1,2026-03-02,7.00\n")
run_job("watch-bank")
print(command("batch_verify"))
