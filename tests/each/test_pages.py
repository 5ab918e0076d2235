"""`batch_each` in the admin."""

import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client

from batchjobs.models import BatchJob
from batchjobs.testing import run_task
from tests.builders import marks, run_waiting_jobs
from tests.each.batch_tasks import InvoiceOrders
from tests.each.models import Order
from tests.each.orders import assert_invoiced_once, open_codes, orders
from tests.web.tabs import Tab

ERRORS, ORDERS = "/admin/staging/errorentry/", "/admin/each/order/"


@pytest.fixture
def tab_with(db):
    def open_as(url, *codenames):
        user = User.objects.get_or_create(username="-".join(codenames), is_staff=True)[0]
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        (client := Client()).force_login(user)
        return Tab.open(client, url)

    return open_as


def test_the_dialog_says_how_many_match_and_offers_a_dry_run(admin_client):
    _, bad, _ = *orders("", "blocked"), orders("", region="south")
    tab = Tab.open(admin_client, "/admin/batchjobs/batchjob/add/").follow("Invoice orders")
    assert "2 records match now." in tab.text
    assert "1 record matches now." in tab.press("Count", **{"params-region": "south"}).text
    tried = tab.press("Dry run").text
    assert f"1 would fail. Nothing was changed. Order {bad.pk}: BLOCKED: The customer is blocked" in tried
    assert (marks(), BatchJob.objects.count(), Order.objects.filter(invoiced=True).count()) == ([], 0, 0)
    assert "is saved as job" in tab.press("Save job").text


def test_failed_records_are_listed_by_cause_and_can_be_retried_or_dismissed(tab_with):
    first, second, third = orders("blocked", "blocked", "bug")
    run_task(InvoiceOrders)
    causes = tab_with(f"{ERRORS}causes/", "change_order")
    assert "The customer is blocked BLOCKED 2 records" in causes.text
    blocked = causes.follow("2 records")
    assert f"{ORDERS}{first.pk}/change/" in blocked.links()
    Order.objects.update(note="")
    blocked.act("repost")
    run_waiting_jobs()
    assert_invoiced_once([first, second])
    causes.again().follow("1 record").act("discard").press("Dismiss", reason="Invoiced by hand")
    assert open_codes() == []


def test_failed_records_are_open_only_to_those_with_the_permission_of_the_task(tab_with):
    orders("blocked")
    run_task(InvoiceOrders)
    assert tab_with(ERRORS, "view_order").status == 403
    for page in (ERRORS, f"{ERRORS}causes/"):
        assert "is blocked" not in tab_with(page, "view_errorentry", "view_stagedinvoice").text


def test_the_list_action_processes_the_selected_records_once(tab_with):
    chosen, _, elsewhere = *orders("", ""), *orders("", region="south")
    question = tab_with(ORDERS, "change_order").act("invoice_orders", chosen, elsewhere)
    assert "is processing 1 record. Left alone: 1" in question.press("Start").text
    question.press("Start")
    assert BatchJob.objects.count() == 1
    run_waiting_jobs()
    assert_invoiced_once([chosen])


def test_the_list_action_is_not_offered_to_those_who_may_only_look(tab_with):
    orders("")
    assert tab_with(ORDERS, "view_order").actions() == []
