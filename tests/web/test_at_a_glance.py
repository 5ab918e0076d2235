"""What the pages tell someone who only looks."""

from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from batchjobs.alerts.raising import raise_overdue
from batchjobs.api import Alerts, BatchHeader, control_job
from batchjobs.models import BatchJob, BatchServer, Run, TaskRun
from batchjobs.testing import run_job
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.testing import post_rows
from tests.builders import invoice, job_of, staged
from tests.web.sample import url


@pytest.fixture
def tab(tab_of):
    return tab_of("Superuser")


def text_of(tab, selector):
    return " ".join(tab.page.select_one(selector).get_text(" ").split())


def test_home_gives_failures_their_reasons_errors_their_amounts_and_overdue_jobs_their_cause(tab):
    run_job(job_of("shop.mark", {"fail": True}))
    job_of("shop.noop", start=timezone.now() - timedelta(hours=1))
    staged(invoice("1", "V9", "1000.00"), invoice("2", "V9", "5.00", currency="GBP"))
    post_rows("vendor-invoices")
    home = tab("/admin/")
    assert TaskRun.objects.get(status="error").reason in text_of(home, "#failures")
    assert "Vendor V9 not found (2) 1,000.00 EUR ; 5.00 GBP" in text_of(home, "#errors")
    assert "No live server takes the group" in text_of(home, "#overdue")
    assert "2 runs in 24 hours, 1 failed" in home.text


def test_a_drained_server_is_not_called_missing_and_a_resumed_job_says_why_it_waits(tab):
    BatchServer.objects.create(name="only", instance=uuid4(), pid=1, threads=2, draining=True, last_seen=timezone.now())
    run_job(job := job_of("shop.mark", {"fail": True}))
    control_job("resume", job.pk)
    assert "Every batch server is draining" in text_of(tab("/admin/"), "#trouble")
    state = text_of(tab(url(BatchJob, "change", job.pk)), "#job-state")
    assert "Ready" in state
    assert "is draining: “only”" in state


@pytest.mark.parametrize(("zone", "shown"), [("Europe%2FBerlin", "18:30 CET"), ("..%2Fnowhere", "17:30 UTC")])
def test_times_are_in_the_browsers_zone(tab, zone, shown):
    job = job_of("shop.noop", start=datetime(2040, 1, 2, 17, 30, tzinfo=UTC))
    page = tab(url(BatchJob, "change", job.pk))
    page.client.cookies["batchjobs_zone"] = zone
    assert f"Its start time is 2040-01-02 {shown}" in page.again().text
    page.again().press("Save")
    assert BatchJob.objects.get().due_at == datetime(2040, 1, 2, 17, 30, tzinfo=UTC)


def test_run_time_tasks_stand_under_their_own_parent(tab, vendor):
    staged(invoice())
    header = BatchHeader("Both")
    header.add_task("staging.post", params={"kind": "vendor-invoices", "threads": 1})
    header.add_task("shop.noop", caption="Other")
    job = header.save()
    assert "Post staged invoices" in text_of(tab(url(BatchJob, "change", job.pk)), ".bj-svg")
    listed = tab(url(Run, "change", run_job(job).pk)).page.select("#tasks .bj-tree")
    assert [task.a.get_text() for task in listed] == ["Post staged invoices", "thread 1 of 1", "Other"]


def test_a_list_has_counts_by_status_and_totals_by_currency_of_what_its_filters_leave(tab, vendor):
    staged(invoice("1"), invoice("2", amount="1.50", currency="GBP"), invoice("3", "V9"))
    post_rows("vendor-invoices")
    listing = tab(url(StagedInvoice, "changelist") + "?vendor=V1&status=processed")
    assert text_of(listing, ".bj-tabs") == "All 2 To be processed 0 In processing 0 Processed 2 Error 0 Discarded 0"
    assert text_of(listing, "#total") == "Total: 10.00 EUR ; 1.50 GBP"


def test_a_vendor_has_a_balance_and_months_and_a_transaction_is_reversed_from_its_page(tab, vendor):
    staged(invoice("1"), invoice("2", amount="2.00"), invoice("3", amount="4.00", day=date(2026, 4, 30)))
    post_rows("vendor-invoices")
    page = tab(url(Vendor, "change", vendor.pk))
    assert "Balance 3 transactions 16.00 EUR 2026-04 1 transaction 4.00 EUR 2026-03 2 transactions 12.00" in page.text
    assert text_of(page.follow("2026-04"), "#total") == "Total: 4.00 EUR"
    posted = VendorTransaction.objects.get(amount=4)
    question = tab(url(VendorTransaction, "change", posted.pk)).press("Reverse")
    question.submit(question.page.select_one("#content input[type=submit]"), {"reason": "Wrong"})
    assert "Balance 4 transactions 12.00 EUR" in page.again().text


def test_a_list_sorts_by_its_dates_and_an_emptied_page_shows_the_last_one(tab):
    run_job(job_of("shop.noop"))
    runs = tab(url(Run, "changelist") + "?p=2")
    assert "sortable" in runs.page.select_one("th.column-started_at")["class"]
    assert len(runs.page.select("#result_list tbody tr")) == 1


def test_an_alert_about_a_running_job_needs_someone(tab):
    (header := BatchHeader("Slow")).add_approval("Sign", group="Finance")
    header.alerts = Alerts(long_after=60)
    run_job(header.save())
    Run.objects.update(started_at=timezone.now() - timedelta(hours=1))
    raise_overdue()
    assert "has been running for over" in text_of(tab("/admin/"), "#alerts")


def test_the_list_of_task_runs_shows_their_status(tab_of):
    run_job(job_of("shop.noop"))
    assert "✓ Ended" in tab_of("Auditor")(url(TaskRun, "changelist")).page.select_one("#result_list").text
