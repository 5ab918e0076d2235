"""Stories in a real browser, against a real web server and cluster."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group, Permission
from django.utils import timezone
from playwright.sync_api import expect, sync_playwright

from staging.ledger.models import StagedInvoice, VendorTransaction
from staging.testing import post_rows, stage_file
from tests.builders import invoice, job_of, staged
from tests.processes import manage, until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="The browser tests need chromium on PATH."
)
expect.set_options(timeout=30_000)


@pytest.fixture
def browse(servers, member):
    """Signs in with a role and tells the story, in a thread: Django refuses queries beside Playwright's event loop."""

    def run(role, story):
        user, address = member(role), servers.serve()

        def tell():
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
                page, trouble = browser.new_page(base_url=address), []
                page.on("pageerror", trouble.append)
                page.on("request", lambda request: request.url.startswith(address) or trouble.append(request.url))
                page.goto("/admin/")
                page.get_by_label("Username").fill(user.username)
                page.get_by_label("Password").fill(role)
                page.get_by_role("button", name="Log in").click()
                expect(page.locator("#user-tools")).to_be_visible()
                story(page)
                assert not trouble

        with ThreadPoolExecutor(1) as pool:
            pool.submit(tell).result()

    return run


def click(page, name, role="link"):
    page.locator("#content").get_by_role(role, name=name).first.click()


@pytest.mark.slow
def test_staff_build_a_recurring_job_with_a_dependency_and_watch_it_run(browse, member, tmp_path):
    member("Batch operator").user_permissions.add(Permission.objects.get(codename="clean_up_history"))

    def story(page):
        page.goto("/admin/batchjobs/batchjob/")
        click(page, "Start a job")
        click(page, "Wait for a file")
        page.get_by_label("Path").fill(str(tmp_path / "go"))
        expect(page.get_by_label("Every")).to_be_hidden()
        page.get_by_label("Repeat").select_option("hour")
        page.get_by_label("Every").fill("2")
        expect(page.get_by_label("Cron")).to_be_hidden()
        expect(page.locator("[data-preview]")).to_contain_text("Every 2 hours (UTC).")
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


@pytest.mark.slow
def test_finance_uploads_a_file_adds_the_missing_vendor_and_re_posts_the_group(browse, vendor, file):
    path = file("V1,1,2026-03-02,10.00,EUR", "V1042,2,2026-03-02,1000.00,EUR", "V1042,3,2026-03-02,5.50,EUR")

    def story(page):
        click(page, "Staged invoices")
        click(page, "Upload a file")
        page.get_by_label("File", exact=True).set_input_files(path)
        click(page, "Upload and preview", "button")
        expect(page.locator("#reading")).to_contain_text("1,015.50 EUR")
        click(page, "Confirm and post now", "button")
        expect(page.locator("#reconciliation tr", has_text="Error")).to_contain_text("1,005.50 EUR")
        reconciliation = page.url
        page.goto("/admin/")
        click(page, "Errors by cause")
        expect(page.locator("tr", has_text="Vendor V1042 not found")).to_contain_text("2 rows")
        click(page, "Add the vendor")
        page.get_by_label("Name").fill("Newcomer Ltd")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator(".messagelist")).to_contain_text("was added")
        page.goto("/admin/staging/errorentry/causes/")
        click(page, "Re-post group", "button")
        expect(page.locator(".messagelist")).to_contain_text("2 posted")
        page.goto(reconciliation)
        expect(page.locator("#reconciliation tr", has_text="Processed").last).to_contain_text("1,015.50 EUR")

    browse("Finance", story)
    assert VendorTransaction.objects.count() == 3


@pytest.mark.slow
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


def test_a_month_end_runs_from_its_sync_to_the_downloaded_report(browse, file, monkeypatch):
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

    browse("Finance manager", story)
