"""Uses what the manual of release 1 names, on an empty database."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from books.batch_tasks import fan_out, pages, write_note
from books.models import Account, Note, StagedAccount
from books.tools import command, file_of, notes, send, signed_in
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.test import Client

from batchjobs.api import Alerts, BatchHeader, Condition, Constraint, Priority, Recurrence, alert_raised, work_calendar
from batchjobs.testing import run_job, run_task
from staging.ledger.models import ClosedPeriod, Vendor, VendorTransaction
from staging.testing import errors_of, post_rows, stage_file

ann = User.objects.create(username="ann", is_staff=True)
ann.groups.set(Group.objects.filter(name__in=["Batch operator", "Finance manager"]))
assert Group.objects.filter(name__in=["Finance", "Auditor"]).count() == 2


def jobs():
    heard = []
    alert_raised.connect(lambda alert, **kwargs: heard.append(alert), weak=False)
    settings = {"group": "books", "priority": Priority.HIGH, "serial_key": "ledger", "history": "errors_only"}
    header = BatchHeader("Month end", start=datetime(2026, 1, 1, tzinfo=UTC), run_by=ann, owner=ann, **settings)
    first = header.add_task(write_note, params={"text": "open", "day": date(2026, 1, 31)}, caption="Open", timeout=60)
    torn = header.add_task("books.pages", params={"count": 3, "fail_at": 1}, retries=0, group="pages")
    last = header.add_task(fan_out, constraint=Constraint.ALL, ignore_failure=False)
    spare = header.add_task(write_note, params={"text": "spare"})
    header.add_dependency(torn, first)
    header.add_dependency(last, torn, Condition.FINISHED)
    header.add_dependency(last, spare, Condition.ERROR)
    header.remove_dependency(last, spare)
    header.remove_task(spare)
    header.alerts = Alerts(error=True, canceled=True, popup=True, late_after=3600, long_after=timedelta(hours=2))
    job = header.save()
    header.caption = "Month's end"
    assert header.save().pk == job.pk

    loaded = BatchHeader.load(job.pk)
    assert (loaded.caption, loaded.group, loaded.priority) == ("Month's end", "books", Priority.HIGH)
    assert (loaded.alerts.user, [task.caption for task in loaded.tasks]) == (ann, ["Open", "Pages", "Fan out"])
    loaded.tasks[0].params["text"] = "opened"
    loaded.save()

    run = run_job(job)
    assert (run.status, run.counts) == ("error", {"notes": 1, "pages": 1})
    assert [(task.caption, task.status) for task in run.tasks.order_by("pk")][1:] == [
        ("Pages", "error"),
        ("Fan out", "did_not_run"),
    ]
    [alert] = heard
    assert (alert.kind, alert.user, alert.job, alert.run_id) == ("error", ann, job, run.pk)
    assert "Month's end" in alert.subject and "The page is torn" in alert.message
    command("batch_control", "resume", job.pk)
    assert run_job(job.pk).status == "ended"
    assert notes() == ["opened 2026-01-31", "page 0", "page 1", "page 2", "first", "member", "last"]
    status = command("batch_status", job.pk, "--json")
    assert (status["id"], status["status"], status["run"]["id"]) == (job.pk, "ended", run.pk)
    assert {"caption": "Pages", "status": "ended", "attempts": 2}.items() <= status["tasks"][1].items()
    assert status["counts"] == {"notes": 4, "pages": 3}
    assert run_task(pages, params={"count": 2}, run_by=ann).counts == {"pages": 2}
    assert run_task("batchjobs.clean_up", params={"days": 90}).status == "ended"


def recurrence():
    start = datetime(2046, 1, 31, 6, tzinfo=UTC)
    header = BatchHeader("Monthly", priority="low")
    header.add_task(write_note, params={"text": "monthly"})
    header.recurrence = Recurrence(unit="month", every=1, start=start, time_zone="UTC", count=3, missed="skip")
    assert header.recurrence.describe().startswith("Every month on day 31")
    assert [moment.day for moment in header.recurrence.preview(5)] == [31, 28, 31]
    assert Recurrence(cron="0 6 * * 1-5", start=start, until=start + timedelta(days=1)).preview(9)[-1].day == 1
    assert Recurrence(unit="month", nth=-1, weekdays=["fri"], start=start).preview(1)[0].day == 23
    job = header.save()
    for control, status in (("withhold", "withhold"), ("release", "waiting"), ("copy", "waiting")):
        command("batch_control", control, job.pk)
        assert command("batch_status", job.pk, "--json")["status"] == status
    command("batch_control", "run", job.pk)
    assert (run_job(job).status, notes()[-1]) == ("ended", "monthly")
    command("batch_control", "cancel", job.pk)
    assert command("batch_status", job.pk, "--json")["status"] == "canceled"
    for refused in (lambda: work_calendar("Nowhere"), BatchHeader("Empty").save):
        try:
            refused()
        except ValidationError:
            continue
        raise AssertionError(refused)


def own_kind():
    stage_file("accounts", file_of("Konto,Sum", "1000,1.00", "1000,2.00"), mapping={"amount": "Sum"}, group_lines=True)
    closed = StagedAccount.objects.create(number="1100", company="closed", amount=5)
    [returned] = StagedAccount.objects.bulk_create([StagedAccount(number="1200", company="returned", amount=7)])
    staged = command("staging_import", "accounts", file_of("number,amount", "0000,1.00", "1300,x"), "--sign", "--json")
    assert (staged["lines"], staged["rows"], staged["errors"], staged["totals"]) == (2, 2, 2, {"EUR": "1.00"})
    assert (staged["skipped"], staged["mended"], staged["warnings"], notes()[-1]) == (0, 0, [], "sign for 2")
    report = post_rows("accounts")
    assert (report["received"], report["posted"], report["status"]["error"]) == (5, {"EUR": "3.00"}, 4)
    assert errors_of(closed) == [("COMPANY_CLOSED", "Account 1100 is of a closed company")]
    assert errors_of(returned)[0][0] == "RETURNED"
    export = command("staging_export", "accounts", "--status", "error").replace(",closed,", ",open,")
    assert command("staging_import", "accounts", file_of(*export.splitlines()), "--json")["mended"] == 1
    run_job(command("staging_repost", "accounts", "--code", "COMPANY_CLOSED", "--threads", 1, "--json")["job"])
    assert sorted(Account.objects.values_list("number", flat=True)) == ["1000", "1100"]

    client, rows = signed_in(ann), "/admin/books/stagedaccount/"
    assert "Counted 1." in client.post(rows, {"action": "count", "_selected_action": closed.pk}, follow=True).text
    assert "All accounts" in client.get(f"{rows}{returned.pk}/change/").text


def invoices():
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    path = file_of("Paid to;Invoice;Date;Amount", "Acme;1;02.03.2026;1.234,50", "Acme;2;05.01.2026;1,00")
    options = ["--map", "vendor=Paid to", "--currency", "GBP", "--date-order", "dmy", "--decimal-mark", ","]
    options += ["--encoding", "utf-8", "--expect-lines", 2, "--expect-total", "1235.50", "--create-vendors", "--json"]
    assert command("staging_import", "vendor-invoices", path, "--dry-run", *options)["import"] is None
    source = command("staging_import", "vendor-invoices", path, "--again", *options)["import"]
    assert command("staging_post", "vendor-invoices", "--dry-run", "--json")["would_fail"] == 1
    options = ["--import", source, "--strategy", "bundling", "--bundle-size", 1, "--threads", 2, "--error-limit", 5]
    assert run_job(command("staging_post", "vendor-invoices", *options, "--json")["job"]).counts["posted"] == 1
    assert command("staging_report", "vendor-invoices", "--json")["errors"] == {"PERIOD_CLOSED": 1}
    assert VendorTransaction.objects.get(vendor=Vendor.objects.get(name="Acme")).amount == Decimal("1234.50")


def terminals():
    token, tick = command("staging_token", "Line 1", "--kinds", "ticks").strip(), {"terminal": "a", "value": 1}
    assert (send(token, "ticks", tick).status_code, send(token, "items", tick).status_code) == (422, 403)
    first, again = (send(token, "ticks", [tick | {"idempotency_key": "1"}]) for _ in range(2))
    assert (first.status_code, again.json()["rows"][0]["replayed"]) == (202, True)
    assert send(token, "ticks", tick | {"value": 2, "idempotency_key": "1"}).status_code == 409
    command("batch_server", "--burst", "--name", "one", "--threads", 1, "--groups", "default")
    row = f"/api/v1/staging/ticks/{first.json()['rows'][0]['id']}"
    assert Client().get(row, headers={"Authorization": f"Bearer {token}"}).json()["status"] == "processed"
    assert Note.objects.filter(text="tick a 1").count() == 1
    command("staging_token", "Line 1", "--revoke")
    assert send(token, "ticks", tick).status_code == 401
    assert Client().get("/api/v1/docs").status_code == Client().get("/healthz").status_code == 200
    metrics = Client().get("/metrics", headers={"Authorization": "Bearer metrics"}).text
    assert "batchjobs_tasks_ready" in metrics and 'staging_rows{kind="accounts",status="error"} 3' in metrics


for part in (jobs, recurrence, own_kind, invoices, terminals):
    part()
print(command("batch_verify"), end="")
