"""The order of records, and what becomes of a record's error when its task runs again."""

import pytest

from batchjobs.models import Run
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_task
from staging.each import keys
from staging.models import ErrorEntry
from tests.builders import marks, run_waiting_jobs
from tests.each.batch_tasks import InvoiceInSets, InvoiceOrders, NoteInOrder, NoteSetsInOrder
from tests.each.models import Order
from tests.each.orders import open_codes, orders
from tests.web.tabs import Tab

pytestmark = pytest.mark.django_db
ERRORS = "/admin/staging/errorentry/"


@pytest.fixture(params=[1000, 2], ids=["single keys", "blocks"])
def block_sizes(request, monkeypatch):
    monkeypatch.setattr(keys, "FEWEST_BLOCKS", request.param)


@pytest.mark.parametrize("task", [NoteInOrder, NoteSetsInOrder], ids=["process", "process_many"])
def test_records_are_handed_out_in_the_order_selected(task, block_sizes):
    orders(*"531429876")
    run_task(task)
    assert marks() == list("123456789")


@pytest.mark.parametrize("task", [InvoiceOrders, InvoiceInSets], ids=["process", "process_many"])
def test_a_record_has_one_open_error_which_a_later_success_closes(task, block_sizes):
    mended, *_ = orders("blocked", "blocked", "bug", "", "")
    run_task(task)
    run_task(task)
    assert sorted(open_codes()) == ["BLOCKED", "BLOCKED", "UNEXPECTED_ERROR"]
    Order.objects.filter(pk=mended.pk).update(note="")
    run_task(task)
    assert sorted(open_codes()) == ["BLOCKED", "UNEXPECTED_ERROR"]
    assert ErrorEntry.objects.filter(resolution="processed").count() == 1
    assert not list(broken_guarantees())


def test_errors_under_other_parameters_stay_open_and_a_default_is_no_other():
    orders("blocked")
    run_task(InvoiceOrders)
    run_task(InvoiceOrders, params={"region": "north"})
    assert open_codes() == ["BLOCKED"]
    Order.objects.update(region="south")
    run_task(InvoiceOrders, params={"region": "south"})
    assert open_codes() == ["BLOCKED", "BLOCKED"]


def test_a_run_leads_to_its_failed_records_and_a_retry_shows_its_outcome(admin_client, monkeypatch):
    monkeypatch.setattr(Order, "__str__", lambda order: f"The <order> of {order.region}")
    orders("blocked", "")
    run_task(InvoiceOrders)
    run_task(InvoiceOrders)
    listed = Tab.open(admin_client, f"/admin/batchjobs/run/{Run.objects.last().pk}/change/").follow("1 in error")
    assert "The <order> of north" in listed.text and "1 to 1 of 1" in listed.text
    assert listed.actions() == ["repost", "discard", "export_csv", "export_xlsx"]
    Order.objects.update(note="")
    retried = listed.act("repost")
    assert "Retrying 1 record." in retried.text
    run_waiting_jobs()
    assert len(marks()) == 2
    assert "1 processed, 0 in Error" in admin_client.get(retried.page.select_one("[data-live]")["data-live"]).text
    assert "No longer fails" in listed.again().text
    assert listed.again().actions() == ["export_csv", "export_xlsx"]
