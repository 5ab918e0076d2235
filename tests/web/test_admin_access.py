"""Every page, for every role: who sees it, who may change things, and that users' text stays text."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import escape

from batchjobs.api import Alerts, BatchHeader
from batchjobs.kit.audit import AuditEntry, trail
from batchjobs.models import Alert, BatchJob, Calendar, Client, TaskRun
from batchjobs.testing import run_job
from staging.ledger.models import (
    ClosedPeriod,
    Item,
    StagedInvoice,
    StagedOutput,
    Vendor,
    VendorTransaction,
)
from staging.models import ErrorEntry, Import
from staging.testing import post_rows
from tests.builders import invoice, job_of, staged
from tests.web.sample import OURS, fill, snapshot, url

EVIL = "<script>evil()</script>"


@pytest.fixture
def filled(vendor, file):
    fill(EVIL, file)


def pages():
    yield from ("/admin/", url(BatchJob, "overview"), url(ErrorEntry, "causes"))
    for model in OURS:
        yield from (url(model, "changelist"), url(model, "changelist") + "?q=script")
        yield from (
            url(model, "change", pk)
            for pk in (trail() if model is AuditEntry else model._default_manager)
            .order_by("pk")
            .values_list("pk", flat=True)[:3]
        )


def changing_urls():
    job, source, task = BatchJob.objects.earliest("pk"), Import.objects.earliest("pk"), TaskRun.objects.earliest("pk")
    yield from (url(BatchJob, "control", job.pk, action) for action in ("run", "withhold", "cancel", "copy"))
    yield from (
        url(BatchJob, "remove", job.pk, job.tasks.last().pk),
        url(TaskRun, "abort", task.pk),
        url(StagedInvoice, "post"),
    )
    yield from (url(Import, page, source.pk) for page in ("options", "post", "try"))


def assert_shown_with_text_escaped(client, some_pages):
    texts = {}
    for page in some_pages:
        answer = client.get(page)
        assert (page, answer.status_code, EVIL in answer.text) == (page, 200, False)
        texts[page] = answer.text
    return texts


@pytest.mark.slow
def test_an_auditor_sees_every_page_with_all_its_objects_and_all_text_escaped(filled, as_role):
    auditor = as_role("Auditor")
    texts = assert_shown_with_text_escaped(auditor, [*pages(), url(User, "changelist"), url(Group, "changelist")])
    for model in (BatchJob, TaskRun, StagedInvoice, ErrorEntry, VendorTransaction, Item, Calendar, Client):
        assert escape(EVIL) in texts[url(model, "changelist")], model
    for model in OURS:
        listed = auditor.get(url(model, "changelist")).context["cl"].result_count
        stored = trail() if model is AuditEntry else model._default_manager
        assert (model, listed) == (model, stored.count())


@pytest.mark.slow
def test_a_superuser_opens_every_form(filled, admin_client):
    job, request = BatchJob.objects.earliest("pk"), admin_client.get("/admin/").wsgi_request
    forms = [url(BatchJob, "recurrence", job.pk), url(BatchJob, "task", job.pk, job.tasks.first().pk)]
    for model in OURS:
        model_admin, first = admin.site._registry[model], model._default_manager.first()
        if model_admin.has_add_permission(request):
            forms.append(url(model, "add"))
        if first and model_admin.has_change_permission(request, first):
            forms.append(url(model, "change", first.pk))
    assert_shown_with_text_escaped(admin_client, forms)


def test_django_qs_own_pages_are_not_offered(admin_client):
    assert "django_q" not in admin_client.get("/admin/").text


@pytest.mark.slow
def test_staff_without_a_role_see_only_their_inbox(filled, as_role):
    nobody = as_role("Nobody")
    job = BatchJob.objects.earliest("pk")
    hidden = [
        url(BatchJob, "live", job.pk),
        f"/admin/batchjobs/run/{job.last_run_id}/live/",
        url(Import, "file", Import.objects.earliest("pk").pk),
    ]
    for page in (*pages(), *hidden):
        if page != "/admin/" and "/alert/" not in page:
            assert (page, nobody.get(page).status_code) in ((page, 403), (page, 302))
    assert "evil" not in nobody.get("/admin/").text + nobody.get(url(Alert, "changelist")).text


def test_a_button_is_refused_to_an_auditor_and_to_anyones_get(filled, as_role, admin_client):
    auditor, before = as_role("Auditor"), snapshot()
    for page in changing_urls():
        assert (page, auditor.post(page).status_code, admin_client.get(page).status_code) == (page, 403, 405)
    offer = url(ErrorEntry, "repost_cause", ErrorEntry.objects.earliest("pk").pk)
    assert (auditor.post(offer).status_code, admin_client.get(offer).status_code) == (403, 200)
    assert snapshot() == before


def test_an_auditor_can_send_no_form(filled, as_role):
    auditor = as_role("Auditor")
    for model in set(OURS) - {Alert}:
        ids = list(model._default_manager.values_list("pk", flat=True))
        for page in (url(model, "add"), *(url(model, view, pk) for pk in ids[:2] for view in ("change", "delete"))):
            assert (page, auditor.post(page, {"post": "yes"}).status_code) == (page, 403)


@pytest.mark.slow
def test_the_list_actions_that_change_things_for_a_superuser_change_nothing_for_an_auditor(
    filled, as_role, admin_client
):
    auditor, everything = as_role("Auditor"), admin_client.get("/admin/").wsgi_request
    answers = {"answered": 1, "reason": "x", "value": "2026-03-02", "posting_date": "2026-12-02", "post": "yes"}

    def send_all(client):
        for model in set(OURS) - {Alert}:
            ids = list(model._default_manager.values_list("pk", flat=True))
            for action in admin.site._registry[model].get_actions(everything):
                client.post(url(model, "changelist"), {"action": action, "_selected_action": ids, **answers})
        return snapshot()

    before = snapshot()
    assert send_all(auditor) == before
    after = send_all(admin_client)
    changed = {model for model in before if after[model] != before[model]}
    assert changed >= {BatchJob, StagedInvoice, VendorTransaction, ClosedPeriod, Client}


def test_not_even_a_superuser_edits_or_deletes_postings_history_or_the_log(filled, admin_client):
    names = ("vendortransaction", "itemledgerentry", "stock", "run", "taskrun", "errorentry", "import")
    for model in (model for model in OURS if model._meta.model_name in names):
        for view in ("change", "delete"):
            page = url(model, view, model.objects.earliest("pk").pk)
            assert (page, admin_client.post(page, {"post": "yes"}).status_code) == (page, 403)


@pytest.mark.parametrize(("status", "amount"), [("error", 9), ("processed", 1)])
def test_a_valid_correction_changes_a_row_in_error_and_never_a_posted_one(filled, admin_client, status, amount):
    row = StagedInvoice.objects.filter(status=status).earliest("pk")
    values = {"vendor": "V1", "invoice_number": "7", "invoice_date": "2026-03-02", "amount": "9", "currency": "EUR"}
    admin_client.post(url(StagedInvoice, "change", row.pk), values)
    assert StagedInvoice.objects.get(pk=row.pk).amount == amount


def test_a_job_or_a_vendor_can_be_deleted_only_while_it_has_no_history(filled, admin_client):
    used = [BatchJob.objects.earliest("pk"), Vendor.objects.get()]
    unused = [job_of("shop.noop"), Vendor.objects.create(account="V2", name="Unused")]
    for one in (*used, *unused):
        admin_client.post(url(type(one), "delete", one.pk), {"post": "yes"})
    assert [type(one).objects.filter(pk=one.pk).exists() for one in (*used, *unused)] == [True, True, False, False]


def test_a_user_with_jobs_and_alerts_can_be_deleted(admin_client):
    header = BatchHeader("Hers", owner=(ann := User.objects.create(username="ann")), run_by=ann)
    header.add_task("shop.noop")
    header.alerts = Alerts(ended=True)
    run_job(header.save())
    assert admin_client.post(url(User, "delete", ann.pk), {"post": "yes"}).status_code == 302
    assert BatchJob.objects.get().owner is None


@pytest.mark.slow
def test_queries_do_not_grow_with_the_page(filled, admin_client):
    def count_queries():
        counts = {}
        for model in OURS:
            with CaptureQueriesContext(connection) as queries:
                admin_client.get(url(model, "changelist"))
            counts[model] = len(queries)
        return counts

    count_queries()  # the pop-up is shown here
    few = count_queries()
    staged(
        *(invoice(f"N{n}", "V9" if n % 2 else "V1") for n in range(20)),
    )
    staged(*(StagedOutput(order=f"N{n // 2}", quantity=1) for n in range(20)))
    for kind in ("vendor-invoices", "production-output"):
        post_rows(kind)
    for _ in range(5):
        run_job(job_of("shop.noop"))
    assert count_queries() == few
