"""One table says who did what, with the values of that moment."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.utils import timezone

from batchjobs.api import BatchHeader, control_job, run_job_now
from batchjobs.kit.actors import Actor
from batchjobs.models import AuditEntry, BatchJob, Client, Run, RunFile
from batchjobs.testing import run_job, run_task, sign_off
from staging import mending
from staging.api import import_file
from staging.imports import lifecycle
from staging.kinds import kinds
from staging.ledger.models import Vendor
from staging.reports.audit import trail
from staging.testing import post_rows
from tests.builders import command, invoice, job_of, run_waiting_jobs, staged
from tests.web.sample import url

INVOICES = "vendor-invoices"
KIND, TRAIL = kinds[INVOICES], "/admin/batchjobs/auditentry/"


@pytest.fixture
def root(person):
    return person("root", "Superuser")


def exported(user, *topics):
    today = timezone.localdate()
    _, *lines = trail(today - timedelta(1), today + timedelta(1), Actor.of(user))
    return [line for line in lines if line.topic in topics]


def test_each_entry_keeps_the_amount_of_its_moment_and_all_are_in_order_of_time(root, vendor, file):
    by = Actor.of(root)
    import_file(INVOICES, file("V9,1,2026-03-02,10.00,EUR", "V1,2,2026-03-02,1.00,EUR"), user=root), post_rows(INVOICES)
    row = KIND.rows.get(status="error")
    (
        mending.correct(KIND, row.pk, {"vendor": "V1"}, by=by),
        mending.correct(KIND, row.pk, {"amount": Decimal(99)}, by=by),
    )
    mending.repost(KIND, KIND.rows, by=by), run_waiting_jobs()
    lifecycle.withdraw(import_file(INVOICES, file("V1,3,2026-03-02,3.00,EUR"))["import"], "Sent in error", by=by)
    assert [(line.action, line.amount) for line in exported(root, "row", "import")] == [
        ("uploaded", "11.00 EUR"),
        ("posted", "1.00 EUR"),
        ("corrected", "10.00 EUR"),
        ("corrected", "99.00 EUR"),
        ("re-posted", "99.00 EUR"),
        ("posted", "99.00 EUR"),
        ("uploaded", "3.00 EUR"),
        ("discarded", "3.00 EUR"),
        ("withdrawn", "3.00 EUR"),
    ]


def test_a_signed_run_and_its_files_outlive_the_clean_up(root):
    header = BatchHeader("Close", history="errors_only")
    balance = header.add_task("shop.give", params={"value": 1, "file": "balance.csv"})
    header.add_dependency(header.add_approval("Sign", group="Head office"), balance)
    run_job(job := header.save()), sign_off(job, root), run_job(job_of("shop.noop"))
    run_task("batchjobs.clean_up", params={"days": 0})
    assert (Run.objects.filter(job__caption="A job").count(), RunFile.objects.get().name) == (0, "balance.csv")
    assert [line.action for line in exported(root, "job")] == ["signed off"]


def test_the_clean_up_takes_routine_entries_and_no_others(root):
    job = job_of("shop.noop", name="often")
    run_job_now("often"), run_job_now("often", by=root), run_job(job_of("shop.noop"))
    run_task("batchjobs.clean_up", params={"days": 0})
    left = AuditEntry.objects.filter(topic="job").exclude(subject="Test").order_by("pk")
    assert list(left.values_list("job_id", "action", "actor")) == [(job.pk, "created", ""), (job.pk, "run", "root")]


def test_changes_to_master_data_are_recorded_by_every_route(root, vendor, browser, file):
    browser(root)(url(Vendor, "change", vendor.pk)).press("Save", name="Birch")
    import_file(INVOICES, file("Newco,1,2026-03-02,1.00,EUR"), user=root, create_vendors=True)
    import_file("vendors", file("V1,Birch,yes", "V2,Cedar,no", header="account,name,blocked"))
    run_task("staging.post", params={"kind": "vendors"}, run_by=root)
    assert [(line.user, line.action, line.detail) for line in exported(root, "vendor")][1:] == [
        ("root", "changed", f"name: “{vendor.name}” → “Birch”."),
        ("root", "created", "account: “” → “Newco”. blocked: “” → “no”. name: “” → “Newco”."),
        ("root", "changed", "blocked: “no” → “yes”."),
        ("root", "created", "account: “” → “V2”. blocked: “” → “no”. name: “” → “Cedar”."),
    ]


def test_changes_to_roles_and_clients_name_their_author_and_no_token(root, person, browser):
    clerk, group = person("clerk", "Finance"), Group.objects.create(name="Temps")
    AuditEntry.objects.all().delete()
    permission = Permission.objects.get(codename="decide_approval")
    browser(root)(url(Group, "change", group.pk)).press("Save", name="Helpers", permissions=[permission.pk])
    browser(root)(url(User, "change", clerk.pk)).press("Save", groups=[group.pk], is_superuser="on")
    lines = exported(root, "role")
    assert {line.user for line in lines} == {"root"}
    for said in (
        "“Temps” → “Helpers”",
        "Can approve or reject",
        "Added groups: Helpers",
        "superuser status: “no” → “yes”",
    ):
        assert said in " ".join(line.detail for line in lines)
    command("staging_token", "till", "--kinds", INVOICES), command("staging_token", "till", "--renew")
    made, renewed = exported(root, "client")
    assert ("command line" in made.user, INVOICES in made.detail) == (True, True)
    assert ("token" in renewed.detail, Client.objects.get().token_hash in renewed.detail) == (True, False)


def test_a_change_to_a_job_has_its_old_and_new_parameters(root):
    header = BatchHeader.load(job_of("shop.mark", {"text": "old"}, name="marks").pk)
    header.tasks[0].params = {"text": "new"}
    header.save(by=root)
    assert '“shop.mark {"text": "old"}” → “shop.mark {"text": "new"}”' in exported(root, "job")[-1].detail


def test_an_auditor_filters_and_searches_the_trail(root, vendor, person, browser):
    first, second = staged(invoice("R-17", "V9", "1234.50"), invoice("R-18", "V9"))
    post_rows(INVOICES), mending.change(KIND, KIND.rows, "vendor", "V1", by=Actor.of(root), reason="Misspelt")
    auditor = browser(person("auditor", "Auditor"))

    def found(query):
        return [entry.row_id for entry in auditor(f"{TRAIL}?{query}").answer.context["cl"].result_list]

    assert found("q=R-17") == found("q=1,234.5") == found(f"row={first.pk}") == [first.pk]
    assert found("q=misspelt&user=root&topic=row&deed=corrected") == [second.pk, first.pk]
    assert found("at_to=2020-01-01") == found("user=nobody") == []
    assert browser(person("clerk", "Finance"))(TRAIL).status == 403


def test_a_jobs_page_links_to_the_rest_of_its_history(root, browser):
    job = job_of("shop.noop", name="busy")
    for _ in range(11):
        control_job("withhold", job, by=root), control_job("release", job, by=root)
    assert "Created" in browser(root)(url(BatchJob, "change", job.pk)).follow("All 23 entries").text
