"""What staff and finance users do in the admin."""

from datetime import UTC, date, datetime

import pytest
from django.contrib.auth.models import Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.html import strip_tags

from batchjobs.kit.admin import BaseAdmin
from batchjobs.models import BatchJob, Client, Dependency
from batchjobs.models.client import token_hash
from batchjobs.server import registration
from batchjobs.testing import run_job
from staging.ledger.models import ClosedPeriod, StagedInvoice, Vendor, VendorTransaction
from staging.models import ErrorEntry, Import, ImportProfile, RowEvent
from staging.testing import post_rows
from tests.builders import codes, command, invoice, job_of, marks, run_waiting_jobs, staged
from tests.shop.models import Account
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("vendor")
ROWS, LOG, JOBS = "/admin/staging_ledger/stagedinvoice/", "/admin/staging/errorentry/", "/admin/batchjobs/batchjob/"
RULE = {
    "recurrence-every": 1,
    "recurrence-time_zone": "Europe/Berlin",
    "recurrence-on_holiday": "run",
    "recurrence-missed": "collapse",
}


def act(client, page, action, ids=None, **answers):
    """Over the ids, or with none over all that the page's filter matches."""
    data = {"action": action, "_selected_action": ids or [0], "select_across": int(not ids)}
    return client.post(page, data | ({"answered": 1, **answers} if answers else {"index": 0}), follow=True)


def failed(*rows):
    staged(*rows)
    post_rows("vendor-invoices")
    return rows


def test_the_home_page_says_when_no_server_is_running(admin_client):
    assert "No batch server is running" in admin_client.get("/admin/").text
    registration.register("alpha", 1, [])
    assert "No batch server is running" not in admin_client.get("/admin/").text


def test_a_job_is_started_from_its_tasks_own_form(as_role):
    operator, account = as_role("Batch operator"), Account.objects.create(name="cash")
    data = {
        "params-account": account.pk,
        "params-limit": "3.25",
        "caption": "Close",
        "history": "always",
        "alerts-error": "on",
    }
    assert "required" in operator.post(f"{JOBS}add/?task=shop.close", data | {"params-account": ""}).text
    operator.post(f"{JOBS}add/?task=shop.close", data)
    job = BatchJob.objects.get()
    run_job(job)
    assert (marks(), job.alert_rules.get().user) == (["cash None Decimal('3.25') by batch-operator"], job.owner)


def test_a_recurrence_is_on_its_own_clock_and_ignores_fields_that_do_not_apply(admin_client):
    job = job_of("shop.noop", start=datetime(2030, 1, 1, tzinfo=UTC))
    data = RULE | {
        "recurrence-repeat": "day",
        "recurrence-first": "2040-07-01",
        "recurrence-at": "06:00",
        "recurrence-cron": "left over",
        "recurrence-nth": 2,
    }
    assert admin_client.get(f"{JOBS}preview/", data).json()["runs"][0] == "Sun 2040-07-01 06:00 CEST"
    admin_client.post(f"{JOBS}{job.pk}/recurrence/", data)
    assert BatchJob.objects.get().due_at == datetime(2040, 7, 1, 4, tzinfo=UTC)
    assert 'value="06:00"' in admin_client.get(f"{JOBS}{job.pk}/recurrence/").text
    assert (
        "must be a whole number"
        in admin_client.post(f"{JOBS}{job.pk}/recurrence/", data | {"recurrence-every": 0}).text
    )


def test_a_dependency_that_closes_a_cycle_is_refused(admin_client):
    job = job_of("shop.noop")
    first = job.tasks.get()
    admin_client.post(
        f"{JOBS}{job.pk}/tasks/add/?task=shop.mark",
        {"caption": "Second", "constraint": "all", f"after_{first.pk}": "error"},
    )
    data = {"caption": "First", "constraint": "all", f"after_{job.tasks.last().pk}": "finished"}
    assert "form a cycle" in admin_client.post(f"{JOBS}{job.pk}/tasks/{first.pk}/", data).text
    assert Dependency.objects.get().condition == "error"


def test_editing_a_jobs_settings_and_controlling_it_are_recorded(as_role):
    operator, job = as_role("Batch operator"), job_of("shop.noop")
    inline = {"alert_rules-TOTAL_FORMS": 0, "alert_rules-INITIAL_FORMS": 0}
    data = {
        "caption": "Later",
        "group": job.group_id,
        "history": "always",
        "on_error": "continue",
        "start": "2040-01-01T06:00",
    }
    operator.post(f"{JOBS}{job.pk}/change/", data | inline)
    assert BatchJob.objects.get().due_at == datetime(2040, 1, 1, 6, tzinfo=UTC)
    assert "Withhold: 1 job" in act(operator, JOBS, "withhold", [job.pk]).text
    assert "Left alone: 1 job" in act(operator, JOBS, "withhold", [job.pk]).text
    assert list(job.events.values_list("action", "actor")) == [
        ("withhold", "batch-operator"),
        ("changed", "batch-operator"),
        ("created", ""),
    ]


def test_an_operator_cannot_choose_what_a_task_does_in_anothers_name(as_role, admin_client, member):
    job = job_of("shop.noop", run_by=(ann := member("Finance")))
    page, data = f"{JOBS}{job.pk}/tasks/add/?task=shop.mark", {"caption": "Mine", "constraint": "all"}
    admin_client.post(page, data)
    assert BatchJob.objects.get().run_by == ann
    assert "no longer by finance" in as_role("Batch operator").post(page, data, follow=True).text
    assert BatchJob.objects.get().run_by.username == "batch-operator"


def test_a_correction_is_re_posted_and_kept_and_a_stale_form_is_refused(as_role):
    finance, [row] = as_role("Finance"), failed(invoice(vendor="V9"))
    data = {
        "vendor": "V8",
        "invoice_number": "A1",
        "invoice_date": "2026-03-02",
        "amount": "10.00",
        "currency": "eur",
        "_seen": "vendor-invoices 0",
    }
    page = f"{ROWS}{row.pk}/change/"
    assert "more decimals" in finance.post(page, data | {"amount": "10.0010"}).text
    finance.post(page, data)
    assert "corrected since you saw it" in finance.post(page, data | {"vendor": "V7"}).text
    assert (
        "Re-posting 1 row"
        in finance.post(page, data | {"vendor": "V1", "_seen": "vendor-invoices 1", "_repost": 1}, follow=True).text
    )
    run_waiting_jobs()
    shown = finance.get(page).text
    assert "“V8” → “V1”" in shown
    assert f"vendortransaction/{VendorTransaction.objects.get().pk}/" in shown


def test_an_action_reaches_all_that_a_filter_matches_and_first_says_how_much_that_is(as_role):
    finance = as_role("Finance")
    failed(*(invoice(f"A{n}", "V9") for n in range(60)), invoice("C", "V8"))
    assert "60 rows of staged invoices, 600.00 EUR" in act(finance, f"{ROWS}?vendor=v9", "change_vendor").text
    assert "Re-posting 60 rows" in act(finance, f"{ROWS}?vendor=v9", "change_vendor", value="V1", repost="on").text
    run_waiting_jobs()
    assert VendorTransaction.objects.count() == 60


def test_rows_are_re_posted_with_another_date_from_the_error_log(as_role):
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    failed(invoice("B", day=date(2026, 1, 5)), invoice("C", "V8"))
    answer = act(as_role("Finance"), f"{LOG}?code=PERIOD_CLOSED", "change_posting_date", value="2026-02-01")
    run_waiting_jobs()
    assert ("Re-posting 1 row" in answer.text, VendorTransaction.objects.get().posting_date) == (True, date(2026, 2, 1))


def test_a_filter_that_cannot_be_read_selects_nothing(as_role):
    failed(invoice(vendor="V9"))
    assert "Discarded 0 rows" in act(as_role("Finance"), f"{ROWS}?amount_from=much", "discard", reason="Typo").text


def test_a_discard_keeps_its_reason_and_says_what_it_left(as_role):
    failed(invoice("1", "V9"), invoice("2"), invoice("3"))
    assert "Discarded 1 row. Left alone: 2 rows" in act(as_role("Finance"), ROWS, "discard", reason="Not ours").text
    assert RowEvent.objects.get(action="discarded").detail == "Not ours"


@pytest.mark.parametrize(
    ("page", "rows"), [(f"{ROWS}?status=error", 1), ("/admin/staging_ledger/vendortransaction/", 2)]
)
def test_a_list_exports_what_its_filter_matches(as_role, page, rows):
    failed(invoice("1", "V9"), invoice("2"), invoice("3"))
    assert len(b"".join(act(as_role("Finance"), page, "export_csv").streaming_content).splitlines()) == 1 + rows


def test_errors_are_grouped_by_cause_with_their_totals(as_role):
    failed(invoice("1", "V9", "1000.00"), invoice("2", "V9", "5.00", currency="GBP"), invoice("3", "V8"))
    finance = as_role("Finance")
    page = finance.get(f"{LOG}causes/").text
    assert "1,000.00 EUR; 5.00 GBP" in strip_tags(page)
    assert "vendor/add/?account=V9" in page
    entry = ErrorEntry.objects.filter(message__contains="V9").first()
    assert finance.get(f"{ROWS}?like_entry={entry.pk}").context["cl"].result_count == 2


def test_a_list_counts_only_so_far_and_loses_no_row_between_pages(admin_client, monkeypatch):
    monkeypatch.setattr(BaseAdmin, "counted_ahead", lambda *_: 60)
    rows = staged(*(invoice(str(n)) for n in range(130)))
    assert "60+" in admin_client.get(ROWS).text
    seen = [
        row.pk for page in (1, 2, 3) for row in admin_client.get(ROWS, {"o": 4, "p": page}).context["cl"].result_list
    ]
    assert sorted(seen) == [row.pk for row in rows]


@pytest.mark.parametrize("inline_bytes", [10**6, 0], ids=["small", "big"])
def test_an_upload_has_no_rows_until_it_is_confirmed_and_then_posts_alone(as_role, settings, inline_bytes):
    settings.STAGING = {"INLINE_BYTES": inline_bytes}
    finance, content = as_role("Finance"), b"Whom;Invoice;Date;Amount\nV1;7;03.04.2026;1.234,50\n"
    [other] = staged(invoice())
    finance.post(
        "/admin/staging/import/add/", {"kind": "vendor-invoices", "file": SimpleUploadedFile("März.csv", content)}
    )
    page = f"/admin/staging/import/{Import.objects.get().pk}/"

    def shown(**data):
        if data:
            finance.post(f"{page}options/", data)
        run_waiting_jobs()
        return finance.get(f"{page}change/").text

    assert "cannot be staged as it is" in shown()
    options = {"map_vendor": "Whom", "currency": "EUR", "date_order": "dmy"}
    assert "1,234.50 EUR" in shown(**options, _post=1)
    shown(**options, profile_name="Bank")
    assert (StagedInvoice.objects.count(), ImportProfile.objects.get().options["mapping"]) == (1, {"vendor": "Whom"})
    shown(**options, _post=1)
    assert "It balances" in shown(**options, _post=1)
    assert VendorTransaction.objects.get().invoice_date == date(2026, 4, 3)
    assert (StagedInvoice.objects.count(), StagedInvoice.objects.get(pk=other.pk).status) == (2, "to_be_processed")
    assert b"".join(finance.get(f"{page}file/").streaming_content) == content


def test_closing_a_period_first_shows_its_unposted_rows(as_role):
    staged(invoice(amount="48210.00"))
    finance, page, data = (
        as_role("Finance"),
        "/admin/staging_ledger/closedperiod/add/",
        {"start": "2026-03-01", "end": "2026-03-31"},
    )
    assert "48,210.00 EUR" in finance.post(page, data).text
    assert not ClosedPeriod.objects.exists()
    finance.post(page, data | {"answered": 1})
    assert ClosedPeriod.objects.exists()
    act(as_role("Finance manager"), "/admin/staging_ledger/closedperiod/", "reopen", reason="A late invoice")
    history = as_role("Auditor").get("/admin/staging_ledger/periodevent/").context["cl"].result_list
    assert [(event.action, event.actor, event.detail) for event in history] == [
        ("reopened", "finance-manager", "A late invoice"),
        ("closed", "finance", ""),
    ]


@pytest.mark.parametrize(("role", "allowed"), [("Finance", False), ("Finance manager", True)])
def test_four_things_are_for_a_finance_manager_alone(as_role, vendor, file, role, allowed):
    client, ledger = as_role(role), "/admin/staging_ledger"
    source = command("staging_import", "vendor-invoices", file("V1,A1,2026-03-02,10.00,EUR"), "--json")["import"]
    _, duplicate = failed(invoice("other"), invoice())
    Vendor.objects.update(blocked=True)
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    client.post(f"{ledger}/vendor/{vendor.pk}/change/", {"account": "V1", "name": "Acme Ltd"})
    act(client, f"{ledger}/closedperiod/", "reopen", reason="Audit")
    act(client, ROWS, "let_through", [duplicate.pk], reason="The vendor used it twice")
    run_waiting_jobs()
    client.post(
        f"{ledger}/vendortransaction/reverse-import/{source}/",
        {"answered": 1, "reason": "Wrong", "posting_date": "2026-04-01"},
    )
    assert [
        not Vendor.objects.get().blocked,
        not ClosedPeriod.objects.exists(),
        VendorTransaction.objects.filter(source=duplicate).exists(),
        VendorTransaction.objects.filter(reversed_by="finance-manager").exists(),
    ] == [allowed] * 4


def test_a_new_clients_token_is_shown_once(admin_client):
    page = admin_client.post("/admin/batchjobs/client/add/", {"name": "Line 1", "kinds": ["items"]}, follow=True)
    assert token_hash(page.context["tokens"][0][1]) == Client.objects.get().token_hash


def test_reversing_an_import_leaves_nothing_of_it_to_re_post(as_role, file):
    source = command("staging_import", "vendor-invoices", file(*["V1,A1,2026-03-02,10.00,EUR"] * 2), "--json")["import"]
    post_rows("vendor-invoices")
    answers = {"answered": 1, "reason": "Wrong file", "posting_date": "2026-04-01"}
    page = f"/admin/staging_ledger/vendortransaction/reverse-import/{source}/"
    assert "Discarded 1 unposted row" in as_role("Finance manager").post(page, answers, follow=True).text
    command("staging_repost", "vendor-invoices")
    run_waiting_jobs()
    assert post_rows("vendor-invoices")["posted"] == {"EUR": "0.00"}


def test_a_resolved_entry_of_the_log_reaches_no_row(as_role):
    finance, [row] = as_role("Finance"), failed(invoice(vendor="V9"))
    Vendor.objects.create(account="V9", name="Blocked", blocked=True)
    act(finance, LOG, "repost")
    run_waiting_jobs()
    assert (
        "1 error resolved already"
        in act(finance, f"{LOG}?state=all&code=VENDOR_NOT_FOUND", "discard", reason="Old").text
    )
    assert codes(row) == ["VENDOR_BLOCKED"]


def upload(client, content):
    client.post("/admin/staging/import/add/", {"kind": "vendor-invoices", "file": SimpleUploadedFile("a.csv", content)})
    return f"/admin/staging/import/{Import.objects.latest('pk').pk}/"


def test_an_uploaded_export_needs_the_right_to_mend_and_posts_what_it_mended(as_role):
    failed(invoice("1", "V9"), invoice("2", "V8"))
    clerk, finance = as_role("Clerk"), as_role("Finance")
    rights = [f"{action}_{model}" for action in ("add", "view") for model in ("import", "stagedinvoice")]
    User.objects.get(username="clerk").user_permissions.set(Permission.objects.filter(codename__in=rights))
    page = upload(clerk, command("staging_export", "vendor-invoices").replace("V9", "V1").encode())
    assert clerk.post(f"{page}options/", {"_stage": 1}).status_code == 403
    finance.post(f"{page}options/", {"_post": 1})
    run_waiting_jobs()
    assert (VendorTransaction.objects.count(), RowEvent.objects.filter(action="re-posted").count()) == (1, 1)
    assert (
        "cannot be withdrawn" in finance.post(f"{page}withdraw/", {"reason": "Oops", "answered": 1}, follow=True).text
    )


def test_a_header_with_a_line_break_can_be_mapped(as_role):
    page = upload(finance := as_role("Finance"), b'Vendor,Invoice,Date,"Sum\nwith VAT"\nV1,7,2026-03-02,12.50\n')
    options = {"map_amount": "Sum with VAT", "currency": "EUR"}
    assert "12.50 EUR" in finance.post(f"{page}options/", options, follow=True).text


@pytest.mark.parametrize("query", ["amount_to=-1e999999", "id__range=1", "vendor__regex=(", "vendor__exact=%00"])
def test_a_lookup_that_cannot_be_made_lists_no_row(admin_client, query):
    staged(invoice())
    answer = admin_client.get(f"{ROWS}?{query}")
    assert answer.status_code == 302 or answer.context["cl"].result_count == 0


def test_what_a_link_filled_in_on_an_add_page_is_saved(tab_of):
    tab_of("Finance")(url(Vendor, "add") + "?account=V1042&blocked=1").press("Save", name="Newcomer")
    assert Vendor.objects.values_list("account", "blocked").get(name="Newcomer") == ("V1042", True)
