"""Stories in a real browser, against a real web server and cluster."""

import re

import pytest
from django.contrib.auth.models import Group, Permission
from django.utils import timezone
from playwright.sync_api import expect

from batchjobs.models import JobRecurrence
from staging.ledger.models import StagedInvoice, VendorTransaction
from staging.testing import post_rows, stage_file
from tests.builders import invoice, job_of, staged
from tests.processes import manage, until
from tests.web.browsers import LAPTOP, PHONE, click, needs_chromium

pytestmark = needs_chromium


@pytest.fixture(params=["django", pytest.param("unfold", marks=pytest.mark.slow(once=True))])
def theme(request, monkeypatch):
    monkeypatch.setenv("UNFOLD", str(request.param == "unfold"))


@pytest.mark.slow(once=True)
def test_staff_build_a_recurring_job_with_a_dependency_and_watch_it_run(browse, member, tmp_path, theme):
    member("Batch operator").user_permissions.add(Permission.objects.get(codename="clean_up_history"))

    def story(page):
        page.goto("/admin/batchjobs/batchjob/")
        page.get_by_role("link", name="Start a job").click()
        click(page, "Wait for a file")
        page.get_by_label("Path").fill(str(tmp_path / "go"))
        expect(page.get_by_label("Every")).to_be_hidden()
        page.get_by_label("Repeatedly").check()
        page.get_by_label("Repeat", exact=True).select_option("hour")
        page.get_by_label("Every").fill("2")
        expect(page.get_by_label("Cron")).to_be_hidden()
        expect(page.locator("[data-preview]")).to_contain_text("Every 2 hours (UTC).")
        page.get_by_text("More options").click()
        page.get_by_label("Withhold").check()
        click(page, "Save job", "button")
        click(page, "Add a task")
        click(page, "Clean up batch history")
        page.get_by_label("After “Wait for a file”").select_option("finished")
        click(page, "Save task", "button")
        click(page, "Release", "button")
        click(page, "Run now", "button")
        click(page, "Open the latest run")
        expect(page.locator("#tasks")).to_contain_text("It waits for “Wait for a file”.")
        expect(page.locator("#graph .bj-busy")).to_contain_text("Executing")
        (tmp_path / "go").touch()
        expect(page.locator("#graph .bj-good")).to_have_count(2)
        expect(page.locator("#timeline rect")).to_have_count(2)
        click(page, "Open the job")
        expect(page.locator("#job-state")).to_contain_text("Its start time is")

    browse("Batch operator", story)


@pytest.mark.slow(once=True)
@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_newcomer_schedules_weekday_posting_uploads_a_file_and_mends_its_errors(browse, vendor, file, device, theme):
    path = file("V1,1,2026-03-02,10.00,EUR", "V1042,2,2026-03-02,1000.00,EUR", "V1042,3,2026-03-02,5.50,EUR")

    def story(page):
        click(page, "Start a job")
        click(page, "Post staged rows")
        page.get_by_label("Rows", exact=True).select_option("vendor-invoices")
        page.get_by_label("Repeatedly").check()
        page.get_by_role("textbox", name="At", exact=True).fill("18:30")
        expect(page.locator("[data-preview]")).to_contain_text(re.compile(r"at 18:30 \(Europe/Berlin\).*18:30 CES?T"))
        click(page, "Save job", "button")
        expect(page.get_by_role("heading", name="Post staged invoices").last).to_be_visible()
        expect(page.locator("#job-state")).to_contain_text(re.compile(r"Its start time is [\d-]+ 18:30 CES?T"))

        page.goto("/admin/")
        click(page, "Upload a file")
        page.get_by_label("Kind").select_option("vendor-invoices")
        page.get_by_label("File", exact=True).set_input_files(path)
        click(page, "Upload and preview", "button")
        expect(page.locator("#reading")).to_contain_text("1,015.50 EUR")
        expect(page.get_by_role("button", name="Confirm and post now")).to_be_in_viewport()
        click(page, "Confirm and post now", "button")
        expect(page.locator("#reconciliation tr", has_text="Error")).to_contain_text("1,005.50 EUR")

        page.goto("/admin/")
        expect(page.locator("#errors")).to_contain_text(re.compile(r"Vendor V1042 not found \(2\)\s*1,005.50 EUR"))
        click(page, "Errors by cause")
        click(page, "Add the vendor")
        page.get_by_label("Name").fill("Newcomer Ltd")
        page.get_by_role("button", name="Save", exact=True).click()
        page.get_by_role("button", name="Re-post them").dblclick()
        expect(page.locator(".messagelist")).to_contain_text("2 posted")
        expect(page.locator("#causes")).to_contain_text("No row is in Error")

    browse("Finance manager", story, timezone_id="Europe/Berlin", **device)
    rule = JobRecurrence.objects.get()
    assert (VendorTransaction.objects.count(), rule.weekdays, rule.time_zone) == (3, [0, 1, 2, 3, 4], "Europe/Berlin")


@pytest.mark.slow(once=True)
def test_a_clerk_selects_all_rows_in_error_and_re_posts_them_with_a_list_action(browse, vendor, theme):
    staged(*(invoice(str(number), vendor="V9") for number in range(60)))
    post_rows("vendor-invoices")

    def story(page):
        page.goto("/admin/staging_ledger/vendor/")
        page.locator("#main a[href*='/vendor/add/']:not(#nav-sidebar *)").first.click()
        expect(page.get_by_label("Account")).to_have_css("border-top-width", "1px")
        page.get_by_label("Account").fill("V9"), page.get_by_label("Name").fill("Nine")
        page.get_by_role("button", name="Save", exact=True).click()
        page.goto("/admin/staging_ledger/stagedinvoice/?status=error")
        page.locator("#action-toggle").check()
        page.get_by_text("Select all 60").click()
        page.locator("select[name=action]").select_option(label="Re-post")
        page.locator("button[name=index]").click()
        expect(page.locator(".messagelist")).to_contain_text("60 posted")

    browse("Finance manager", story)
    assert VendorTransaction.objects.count() == 60


@pytest.mark.slow(once=True)
def test_by_keyboard_alone_a_manager_filters_a_list_and_copies_a_new_token(browse, vendor):
    staged(*(invoice(str(number), vendor=f"V{number}") for number in range(60)))

    def tab_to(page, selector, most):
        for _ in range(most):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"{selector} is over {most} tabs away")

    def skip_to_content(page, path):
        page.goto(path)
        page.keyboard.press("Tab"), page.keyboard.press("Enter")

    def story(page):
        skip_to_content(page, "/admin/staging_ledger/stagedinvoice/")
        tab_to(page, "[name=vendor]", 13)
        page.keyboard.type("V7\n")
        expect(page.locator("#total")).to_have_text("Total: 10.00 EUR")
        page.goto("/admin/batchjobs/client/add/")
        expect(page.get_by_label("Name")).to_be_focused()
        page.keyboard.type("Till")
        tab_to(page, "[value=items]", 20), page.keyboard.press("Space"), page.keyboard.press("Enter")
        page.wait_for_url("**/tokens/")
        page.keyboard.press("Tab"), page.keyboard.press("Enter")
        tab_to(page, "[data-copy]", 5), page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == page.locator("td code").inner_text()

    browse("Finance manager", story, permissions=["clipboard-read", "clipboard-write"])


@pytest.mark.slow(once=True)
def test_an_auditor_is_offered_no_change_and_refused_every_one(browse, vendor):
    [row] = staged(invoice(vendor="V9"))
    post_rows("vendor-invoices")
    job = job_of("shop.noop")
    rows, jobs = "/admin/staging_ledger/stagedinvoice/", f"/admin/batchjobs/batchjob/{job.pk}/"

    def story(page):
        for path in (f"{rows}{row.pk}/change/", f"{jobs}change/", "/admin/staging/errorentry/causes/"):
            assert page.goto(path).status == 200
            expect(page.locator("#content").locator("button, input[type=submit]")).to_have_count(0)
        page.goto(rows)
        expect(page.locator("select[name=action] option")).to_have_text(
            [re.compile("^-"), "Export as CSV", "Export as XLSX"]
        )
        token = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
        for path in (f"{rows}{row.pk}/change/", f"{rows}post/", f"{jobs}control/run/", "/admin/staging/import/add/"):
            refusal = page.request.post(path, form={"csrfmiddlewaretoken": token})
            assert (refusal.status, "CSRF" in refusal.text()) == (403, False)

    browse("Auditor", story)
    assert StagedInvoice.objects.get().status == "error"


@pytest.mark.parametrize(
    "device", [LAPTOP, pytest.param(PHONE, marks=pytest.mark.slow(once=True))], ids=["laptop", "phone"]
)
def test_a_month_end_runs_from_its_sync_to_the_downloaded_report(browse, file, monkeypatch, device, theme):
    monkeypatch.setenv("WITH_DEMO_MONTH_END", "1")
    lines = [f"1,{timezone.localdate()},{line}" for line in ("1000,120.00,", "4000,,120.00")]
    journal = file(*lines, header="voucher,posting_date,account,debit,credit")
    stage_file("journals", journal, currency="EUR", create_accounts=True)
    post_rows("journals")
    Group.objects.get_or_create(name="Finance manager")
    for arguments in (["batch_sync"], ["batch_run", "close-payables"], ["batch_run", "close-warehouses"]):
        assert manage(*arguments).returncode == 0

    def downloaded(page, name):
        with page.expect_download() as download:
            click(page, re.compile(name))
        return download.value.path().read_text()

    def story(page):
        until(lambda: page.goto("/admin/") and page.locator("#sign-offs").count())
        click(page, "Controller signs: Month end")
        expect(page.locator("#results")).to_contain_text("debits in EUR: 120.00")
        assert "EUR,Total,0.00,120.00,120.00,0.00" in downloaded(page, "trial-balance")
        page.get_by_label("Comment").fill("Agrees with the bank")
        page.get_by_role("button", name="Approve").dblclick()
        click(page, "Open the run")
        expect(page.locator("#run-state")).to_contain_text("of “Close payables” and run")
        assert "comment: Agrees with the bank" in downloaded(page, "report-")
        expect(page.locator("#run-state .bj-badge").first).to_contain_text("Ended")

    browse("Finance manager", story, **device)
