"""Uses what release 1.1 documents beyond release 1."""

import os
from pathlib import Path

from django.contrib.auth.models import Group, User
from firm.batch_tasks import Remind, note
from firm.models import StagedBill
from firm.tools import call, command, file_of, notes, voucher

from batchjobs.api import control_job, job_status, raise_event, run_job_now, within_reach
from batchjobs.testing import run_job, run_task, sign_off, sync_jobs
from staging.api import import_file
from staging.ledger.models import Vendor
from staging.testing import errors_of, post_rows, result_of

ann, ben, clerk = (User.objects.create(username=name, is_staff=True) for name in ("ann", "ben", "clerk"))
Group.objects.get(name="Finance manager").user_set.add(ann, ben, clerk)
Group.objects.get(name="Batch operator").user_set.add(ann)

sync_jobs()
request = run_job_now("close", {"month": "2026-03-31"}, "march", by=ann)
assert run_job_now("close", {"month": "2026-03-31"}, "march") == request
assert run_job("close").status == "ended"
assert job_status("close", request=request)["files"] == ["balance.csv"]
assert run_job("month-end").status == "executing"
assert sign_off("month-end", ben, comment="Agreed").status == "ended"
[request] = raise_event("close-anyway", {"month": "2026-04-30"})
control_job("withdraw", "close", request=request)

job = note.enqueue(params={"text": "once"}, unique_key="k")
assert note.enqueue(params={"text": "twice"}, unique_key="k") == job
assert len(note.enqueue_many([{"text": "a"}, {"text": "b"}], priority="low")) == 2
run_job(job)

Vendor.objects.create(account="V1", name="Acme")
assert run_task(Remind).counts == {"processed": 1, "skipped": 0, "in error": 0}

assert import_file("journals", voucher(1, "2026-03-02"), create_accounts=True)["rows"] == 1
assert post_rows("journals")["posted"] == {"EUR": "5.00"}

bills = file_of("company,supplier,amount", "A,Acme,1.00", "B,Birch,-2.00")
waiting = command("staging_import", "bills", bills, "--user", "ann", "--json")
assert waiting["waits_for_approval"]
command("staging_approve", waiting["import"], "--user", "ben")
post_rows("bills")
good, bad = StagedBill.objects.order_by("pk")
assert "note" in result_of(good) and errors_of(bad) == [("NEGATIVE", "The bill is negative")]
assert list(within_reach(StagedBill.objects.all(), clerk)) == [good]

Path(os.environ["INBOX"], "bank.csv").write_text("vendor,invoice,date,amount\nV1,1,2026-03-02,7.00\n")
assert run_job("watch-bank").status == "ended"
assert command("staging_report", "vendor-invoices", "--json")["posted"] == {"EUR": "7.00"}

token = command("batch_token", "erp", "--jobs", "close").split()[-1]
assert call(token, "jobs/close/runs", {"params": {"month": "2026-05-31"}}).status_code < 300
assert notes() == ["once", "reminded V1", "bill A 1.00"]
print(command("batch_verify"), end="")
