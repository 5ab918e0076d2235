"""Goes on with the data of dump.sql, once it has been migrated."""

import re

from django.contrib.auth.models import User
from firm.batch_tasks import Remind, note
from firm.tools import call, command, notes, signed_in, voucher

from batchjobs.api import job_status, run_job_now
from batchjobs.testing import run_job, run_task, sign_off
from staging.api import import_file
from staging.ledger.models import Vendor
from staging.testing import post_rows

ben, keeper = User.objects.get(username="ben"), User.objects.get(username="keeper")
assert "All guarantees hold" in command("batch_verify")
command("batch_sync", "--check")

assert sign_off("month-end", ben).status == "ended"
assert job_status("close")["requests"] == [run_job_now("close", {"month": "2026-05-31"}, "may")]
assert run_job("close").status == "ended"

run_job(note.enqueue(params={"text": "dropped"}, unique_key="k"))
assert notes()[-1] == "held"

boss = signed_in(User.objects.create_superuser("boss"))
assert boss.get("/admin/staging/errorentry/").text.count("The vendor has no name") == 2  # in its cell and its label
Vendor.objects.filter(account="V1").update(name="Acme")
run_task(Remind)
assert "The vendor has no name" not in boss.get("/admin/staging/errorentry/").text

for number, day in [(1, "2026-11-02"), (2, "2025-12-30"), (2, "2026-02-02"), (3, "2026-03-02"), (1, "2025-03-02")]:
    import_file("journals", voucher(number, day), again=True)
report = post_rows("journals")
assert (report["errors"], report["posted"]) == ({"DUPLICATE_VOUCHER": 3}, {"EUR": "20.00"}), report

command("staging_approve", 5, "--user", "ben")
post_rows("bills")
assert notes()[-1] == "bill A 4.00"
assert "The correction of" in signed_in(ben).get("/admin/").text

assert call("stg_token-of-erp", "jobs/close/runs", {"params": {"month": "2026-06-30"}}).status_code < 300
assert call("stg_token-of-erp", "staging/items", {"description": "Bolt"}).status_code < 300
[clients] = set(re.findall(r'href="(/admin/\w+/client/)"', signed_in(keeper).get("/admin/").text))
assert signed_in(keeper).get(f"{clients}add/").status_code == 200

for page in set(re.findall(r'href="(/admin/(?:batchjobs|staging|firm)[^"?]*)"', boss.get("/admin/").text)):
    listed = boss.get(page, follow=True)
    assert listed.status_code == 200, page
    for detail in set(re.findall(r'href="(/admin/[^"?]*/change/)', listed.text)):
        assert boss.get(detail).status_code == 200, detail
assert "bank.csv" in boss.get("/admin/staging/inboxfile/").text
print(command("batch_verify"), end="")
