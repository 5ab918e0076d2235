"""What a role may not do on one page, it cannot do by way of another."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission
from django.core.files.uploadedfile import SimpleUploadedFile

from batchjobs.api import Alerts, BatchHeader
from batchjobs.jobs.controlling import controls
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob
from batchjobs.testing import run_job
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.models import Import, Subscription
from staging.testing import post_rows
from tests.builders import invoice, job_of, staged
from tests.web.sample import snapshot, url

pytestmark = pytest.mark.usefixtures("vendor")
START = url(BatchJob, "add")
GUARDED = {"staging.post": {"kind": "vendor-invoices"}, "batchjobs.clean_up": {"days": 0}}


def grant(user, *codenames):
    user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))


@pytest.mark.parametrize("task", GUARDED)
def test_without_a_tasks_permission_nobody_starts_adds_edits_copies_or_reruns_it(tab_of, task):
    operator, plain, job = tab_of("Batch operator"), job_of("shop.noop"), job_of(task, GUARDED[task])
    controls.cancel(job.pk, by=PROGRAM)
    before, client = snapshot(), operator(START).client
    assert not any(task in link for link in operator(START).links())
    assert set(operator(url(BatchJob, "change", job.pk)).buttons()) == {"Save", "Save and continue editing"}
    typed = {f"params-{name}": value for name, value in GUARDED[task].items()}
    typed |= {"caption": "Mine", "history": "always", "constraint": "all"}
    for page in (
        f"{START}?task={task}",
        f"{url(BatchJob, 'add_task', plain.pk)}?task={task}",
        url(BatchJob, "task", job.pk, job.tasks.get().pk),
        url(BatchJob, "recurrence", job.pk),
        *(url(BatchJob, "control", job.pk, control) for control in ("run", "release", "resume", "copy")),
    ):
        client.post(page, typed)
    for action in ("run", "release", "resume", "copy"):
        assert "Left alone: 1 job" in operator(url(BatchJob, "changelist")).act(action, job).text
    assert snapshot() == before


def test_with_its_permission_an_operator_cleans_up(tab_of, member):
    grant(member("Batch operator"), "clean_up_history")
    tab_of("Batch operator")(START).follow("Clean up batch history").press("Save job")
    assert run_job(BatchJob.objects.get()).status == "ended"


def test_posting_needs_the_permission_of_the_kind_that_is_chosen(tab_of, member):
    grant(member("Batch operator"), "change_stageditem")
    form = tab_of("Batch operator")(f"{START}?task=staging.post")
    assert "do not have the permission" in form.press("Save job", **{"params-kind": "vendor-invoices"}).text
    form.press("Save job", **{"params-kind": "items"})
    assert BatchJob.objects.get().tasks.get().params["kind"] == "items"


def test_a_finance_manager_schedules_posting_and_nothing_else(tab_of):
    manager, other = tab_of("Finance manager"), job_of("shop.noop")
    assert not any("shop.noop" in link for link in manager(START).links())
    rule = {"params-kind": "vendor-invoices", "recurrence-repeat": "day"}
    assert "Withhold" in manager(f"{START}?task=staging.post").press("Save job", **rule).buttons()
    assert not manager(url(BatchJob, "change", other.pk)).buttons()
    assert manager(START).client.post(url(BatchJob, "control", other.pk, "withhold")).status_code == 403
    assert tab_of("Finance")(START).status == 403


def test_a_stored_job_runs_though_its_user_lacks_the_permission_and_an_operator_can_stop_it(tab_of, member):
    staged(invoice())
    job = job_of("staging.post", GUARDED["staging.post"], run_by=member("Batch operator"))
    assert {"Withhold", "Cancel"} <= set(tab_of("Batch operator")(url(BatchJob, "change", job.pk)).buttons())
    assert (run_job(job).status, VendorTransaction.objects.count()) == ("ended", 1)


@pytest.mark.parametrize("may_add", [False, True])
def test_an_upload_creates_vendors_only_for_a_user_who_may_add_one(tab_of, member, file, may_add):
    grant(member("Clerk"), "view_import", "add_import", "view_stagedinvoice", "add_stagedinvoice")
    grant(member("Clerk"), *["add_vendor"] * may_add)
    upload = SimpleUploadedFile("a.csv", file("V9,1,2026-03-02,1.00,EUR").read_bytes())
    tab = tab_of("Clerk")(url(Import, "add")).press("Upload and preview", file=upload)
    tab.press("Preview again", flag_create_vendors="on").press("Confirm", flag_create_vendors="on")
    post_rows("vendor-invoices")
    assert (StagedInvoice.objects.count(), Vendor.objects.filter(account="V9").exists()) == (1, may_add)


def test_a_rows_page_keeps_to_its_admins_queryset(tab_of, monkeypatch):
    [row] = staged(invoice(vendor="V9"))
    post_rows("vendor-invoices")
    tab = tab_of("Finance")(url(StagedInvoice, "change", row.pk))
    hiding = StagedInvoice.objects.exclude(vendor="V9")
    monkeypatch.setattr(admin.site.get_model_admin(StagedInvoice), "get_queryset", lambda request: hiding)
    assert (tab.again().status, tab.press("Save", amount=1).status) == (404, 404)
    assert StagedInvoice.objects.get().amount == 10


def test_a_pop_up_for_everyone_is_shown_to_each_once(tab_of):
    (header := BatchHeader("Nightly")).add_task("shop.mark", params={"fail": True})
    header.alerts = Alerts(popup=True)
    run_job(header.save())
    for role in ("Auditor", "Batch operator"):
        assert [len(tab_of(role)("/admin/").page.select(".messagelist li")) for _ in "12"] == [1, 0]


def test_an_auditor_sees_everyones_subscriptions_and_others_their_own(tab_of, member):
    Subscription.objects.create(user=member("Finance"), kind="items")
    lists = [tab_of(role)(url(Subscription, "changelist")) for role in ("Auditor", "Finance", "Finance manager")]
    assert [tab.answer.context["cl"].result_count for tab in lists] == [1, 1, 0]
