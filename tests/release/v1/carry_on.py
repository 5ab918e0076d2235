"""Goes on with the data of dump.sql, once it has been migrated."""

from books.models import Account
from books.tools import command, file_of, notes, send, signed_in
from django.contrib.auth.models import Group, User

from batchjobs.api import BatchHeader

NIGHTLY, MONTH_END, OVER_ITS_LIMIT, HALF_DONE = 1, 2, 3, 6


def status(job):
    return command("batch_status", job, "--json")


assert "No changes detected" in command("makemigrations", "--check", "--dry-run")
assert "All guarantees hold" in command("batch_verify")
assert command("staging_report", "accounts", "--json") == {
    "received": 7,
    "status": {"to_be_processed": 1, "in_processing": 2, "processed": 1, "error": 2, "discarded": 1},
    "errors": {"COMPANY_CLOSED": 1, "INVALID_VALUE": 1},
    "posted": {"EUR": "1.00"},
}
assert not Group.objects.get(name="Finance").permissions.filter(codename="add_vendor").exists()

ann = signed_in(User.objects.get(username="ann"))
assert "“Month end” ended in Error" in ann.get("/admin/").text
assert "Rows need attention" in ann.get("/admin/batchjobs/alert/").text
assert "64.00 EUR" in ann.get("/admin/staging/import/6/change/").text
refused = ann.get("/admin/staging/import/7/change/").text
assert "no column for amount" in refused and '<option value="Sum">' in refused
assert b"".join(ann.get("/admin/staging/import/7/file/").streaming_content) == b"number,Sum\n1700,64.00\n"
assert "Not ours" in ann.get("/admin/books/stagedaccount/3/change/").text
assert "Line 1" in ann.get("/admin/batchjobs/client/", follow=True).text
for number in range(1, 7):
    for page in ("batchjob", "run"):
        assert ann.get(f"/admin/batchjobs/{page}/{number}/change/").status_code == 200

tick = {"terminal": "a", "value": 1, "idempotency_key": "first"}
assert send("stg_token-of-line-1", "ticks", tick).json()["rows"][0]["replayed"]
assert send("stg_token-of-line-1", "ticks", tick | {"value": 2, "idempotency_key": "second"}).status_code == 202

nightly = BatchHeader.load(NIGHTLY)
assert "by the calendar “Bavaria”" in nightly.recurrence.describe()
nightly.save()
command("batch_control", "resume", MONTH_END)
command("batch_control", "resume", OVER_ITS_LIMIT)
command("batch_server", "--burst", "--threads", 2)
assert [status(job)["status"] for job in (NIGHTLY, MONTH_END, OVER_ITS_LIMIT, HALF_DONE)] == ["waiting"] + ["ended"] * 3
assert (status(NIGHTLY)["run"]["status"], status(HALF_DONE)["counts"]["posted"]) == ("ended", 2)
assert sorted(notes()) == ["closed", "nightly", "nightly", "page 0", "page 1", "page 2", "tick a 1", "tick a 2"]

command("staging_import", "accounts", file_of("number,Sum", "1800,128.00"), "--profile", "Bank", "--sign")
mended = command("staging_export", "accounts", "--status", "error").replace(",closed,", ",,").replace("much", "0.50")
assert command("staging_import", "accounts", file_of(*mended.splitlines()), "--json")["mended"] == 2
command("staging_repost", "accounts")
command("staging_post", "accounts")
command("batch_server", "--burst", "--threads", 1)
assert Account.objects.count() == 7
assert command("staging_report", "accounts", "--json")["posted"] == {"EUR": "187.50"}
print(command("batch_verify"), end="")
