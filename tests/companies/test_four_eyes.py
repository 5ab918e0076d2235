"""No route stages a file, or changes a row, without a second person."""

import csv
import io
import os
import threading
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group, User
from django.core import mail
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import connection

from batchjobs.alerts import outbox
from batchjobs.api import BatchHeader, control_job
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.models import Alert, BatchJob, Client
from batchjobs.testing import run_job, run_task
from staging import decisions, mending
from staging.api import import_file
from staging.kinds import kinds
from staging.ledger.models import ClosedPeriod, StagedInvoice, Vendor, VendorTransaction
from staging.models import Approval, ErrorEntry, Import, InboxFile, RowEvent
from staging.reports import verify
from staging.testing import post_rows
from tests.builders import command, invoice, job_of, run_waiting_jobs, staged
from tests.companies.models import StagedClaim
from tests.companies.test_companies import upload
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("four_eyes", "vendor")
INVOICES, LINES = "vendor-invoices", ("V1,1,2026-03-02,10.00,EUR", "Newco Ltd,2,2026-03-02,-9000.00,EUR")
KIND = kinds[INVOICES]


def is_untouched():
    return not StagedInvoice.objects.exists() and Vendor.objects.count() == 1


def page_of(open_tab):
    return open_tab(url(Approval, "change", Approval.objects.latest("pk").pk))


@pytest.mark.parametrize("inline_bytes", [10**6, 1])
def test_an_upload_waits_and_its_approver_sees_what_matters(clerk, manager, browser, file, settings, inline_bytes):
    settings.STAGING = settings.STAGING | {"INLINE_BYTES": inline_bytes}
    page = upload(browser(clerk), file(*LINES), INVOICES)
    run_waiting_jobs()
    page = page.again().press("Preview again", flag_create_vendors="on")
    run_waiting_jobs()
    stale, page = page.again(), page.again().press("Confirm and post now")
    run_waiting_jobs(), outbox.send_due(["mail"])
    assert ("Waits for approval" in page.text, is_untouched()) == (True, True)
    assert "stays as it is" in stale.press("Preview again", currency="USD").text
    assert [one.to for one in mail.outbox] == [["manager@example.com"]]

    asked = browser(manager)("/admin/").page.select_one("#approvals a")
    page = browser(manager)(asked["href"])
    assert "-8,990.00 EUR" in page.text and "which approving creates (1): Newco Ltd" in page.text
    assert page.page.select_one("#largest tr").get_text(" ") == "Line 3 Newco Ltd, 2 -9,000.00 EUR"
    for _ in "12":
        page.press("Approve", comment="Agrees with the contract")
    run_waiting_jobs(), run_waiting_jobs()
    assert (VendorTransaction.objects.count(), Alert.objects.get(read_at=None).user_id) == (2, clerk.pk)
    assert "Approved by manager . Agrees with the contract" in stale.again().text


@pytest.mark.parametrize("role", ["Finance manager", "Superuser"])
def test_nobody_approves_their_own_file_by_any_route(person, browser, file, role):
    (own := person("own", role)).groups.add(Group.objects.get(name="Batch operator"))
    upload(browser(own), file(LINES[0]), INVOICES).press("Confirm")
    assert set((page := page_of(browser(own))).buttons()) == {"Withdraw"}
    assert "someone else must decide" in page.press("Withdraw", answer="Approve").text
    command("staging_import", INVOICES, file(LINES[1]), "--user", own)
    run_task("companies.fetch", params={"kind": INVOICES, "path": str(file(*LINES))}, run_by=own)
    control_job(
        "run", job := job_of("companies.fetch", {"kind": INVOICES, "path": str(file(*LINES * 2))}, name="f"), by=own
    )
    run_job(job)
    (header := BatchHeader("Later")).add_task(
        "companies.fetch", params={"kind": INVOICES, "path": str(file(*LINES * 3))}
    )
    header.run_by = person("colleague", "Finance")
    run_job(header.save(by=own))
    for source in Import.objects.all():
        with pytest.raises(CommandError, match="someone else must decide"):
            command("staging_approve", source.pk, "--user", own)
    assert (Import.objects.count(), is_untouched()) == (5, True)


def test_the_uploader_cannot_approve_though_a_colleague_confirmed(manager, clerk, browser, file):
    browser(clerk)(upload(browser(manager), file(*LINES), INVOICES).url).press("Confirm")
    with pytest.raises(ValidationError, match="someone else"):
        decisions.approve(Approval.objects.get().pk, manager)


def test_the_commands(clerk, manager, person, file):
    said = command("staging_import", INVOICES, path := file(*LINES), "--create-vendors", "--user", clerk, "--json")
    assert (said["waits_for_approval"], said["rows"], is_untouched()) == (True, 2, True)
    with pytest.raises(CommandError, match="waits for approval. To repeat it"):
        command("staging_import", INVOICES, path)
    with pytest.raises(CommandError, match="There is no staged import"):
        command("staging_post", INVOICES, "--import", said["import"])
    with pytest.raises(CommandError, match="does not have the permission"):
        command("staging_approve", said["import"], "--user", person("other", "Finance"))
    command("staging_approve", said["import"], "--user", manager, "--reject", "--comment", "Wrong month")
    assert (is_untouched(), Import.objects.get().note) == (True, "Rejected by manager: Wrong month")
    assert "has rejected" in Alert.objects.get(user=clerk).subject
    with pytest.raises(CommandError, match="does not wait"):
        command("staging_approve", said["import"], "--user", manager)
    again = import_file(INVOICES, path, create_vendors=True)["import"]
    assert "approved and staged: 2 rows" in command("staging_approve", again, "--user", manager)
    assert (StagedInvoice.objects.count(), Vendor.objects.count()) == (2, 2)
    assert not any(list(found) for _, found in verify.checks())


def test_a_file_that_would_now_do_more_than_was_shown_is_asked_about_again(manager, file, vendor):
    number = import_file(INVOICES, file(*LINES), create_vendors=True)["import"]
    vendor.delete()
    with pytest.raises(CommandError, match="waits for approval again"):
        command("staging_approve", number, "--user", manager)
    assert not StagedInvoice.objects.exists()
    assert list(Approval.objects.get(status="waiting").found.new_names.values()) == [["Newco Ltd", "V1"]]


def test_a_file_that_was_confirmed_before_approval_was_turned_on_waits_too(clerk, browser, file, settings):
    with_approval, settings.STAGING = settings.STAGING, settings.STAGING | {"APPROVAL": [], "INLINE_BYTES": 1}
    page = upload(browser(clerk), file(*LINES), INVOICES)
    run_waiting_jobs()
    page.again().press("Confirm and post now")
    settings.STAGING = with_approval
    run_waiting_jobs()
    assert (is_untouched(), Approval.objects.get().asked_by) == (True, "clerk")


def test_an_inboxs_file_stays_until_it_is_decided(manager, file, settings, tmp_path):
    settings.STAGING = settings.STAGING | {"INBOXES": {"in": {"kind": INVOICES, "path": tmp_path, "settle_seconds": 0}}}
    good, bad = file(LINES[0]), file(LINES[1])
    for _ in "12":
        run_task("staging.inbox", params={"name": "in"})
    assert (is_untouched(), Approval.objects.count(), good.exists()) == (True, 2, True)
    for path, answer in ((good, ()), (bad, ("--reject", "--comment", "No"))):
        command("staging_approve", Import.objects.get(file_name=path.name).pk, "--user", manager, *answer)
    run_task("staging.inbox", params={"name": "in"})
    assert {one.moved_to for one in InboxFile.objects.all()} == {f"done/{good.name}", f"failed/{bad.name}"}
    assert VendorTransaction.objects.count() == 1


def test_an_inboxs_file_that_is_refused_once_it_is_approved_is_filed_as_failed(manager, file, settings, tmp_path):
    settings.STAGING = settings.STAGING | {"INBOXES": {"in": {"kind": INVOICES, "path": tmp_path, "settle_seconds": 0}}}
    path = file(*LINES)
    run_task("staging.inbox", params={"name": "in"})
    command("staging_approve", import_file(INVOICES, path, again=True)["import"], "--user", manager)
    with pytest.raises(ValidationError, match="It is not approved"):
        decisions.approve(Approval.objects.get(status="waiting").pk, manager)
    run_task("staging.inbox", params={"name": "in"})
    assert ("was imported on" in InboxFile.objects.get().refusal, (tmp_path / "failed" / path.name).exists()) == (
        True,
        True,
    )


def test_a_correction_is_a_proposal_until_it_is_approved(failed, clerk, manager, browser):
    row_page = browser(clerk)(url(StagedInvoice, "change", failed.pk))
    assert "waits for approval" in row_page.press("Save and re-post", vendor="V1", amount="12.50").text
    assert "1 row (with a correction that waits" in browser(clerk)(url(StagedInvoice, "changelist")).act("repost").text
    run_waiting_jobs()
    assert StagedInvoice.objects.values_list("vendor", "status").get() == ("V9", "error")
    page = page_of(browser(manager))
    assert "amount 10.00 12.50" in page.text
    page.press("Approve")
    run_waiting_jobs()
    assert VendorTransaction.objects.values_list("vendor__account", "amount").get() == ("V1", 12.5)
    event = RowEvent.objects.get(action="corrected")
    assert (event.actor_id, event.detail) == (str(clerk.pk), "(approved by manager)")


def test_approval_is_of_what_the_approver_saw(failed, clerk, manager, browser):
    mending.correct(KIND, failed.pk, {"vendor": "V1"}, by=Actor.of(clerk))
    seen = page_of(browser(manager))
    mending.correct(KIND, failed.pk, {"vendor": "V1", "amount": Decimal(9999)}, by=Actor.of(clerk))
    assert "withdrawn already" in seen.press("Approve").text
    assert StagedInvoice.objects.values_list("vendor", "amount").get() == ("V9", 10)


def test_a_bulk_change_leaves_alone_what_has_been_corrected_since(clerk, manager, browser):
    first, second = staged(invoice("1", "V9"), invoice("2", "V9"))
    post_rows(INVOICES)
    question = browser(clerk)(url(ErrorEntry, "changelist")).act("change_vendor")
    assert "Proposed a change to 2 rows" in question.press("Change the vendor", value="V1").text
    bulk = page_of(browser(manager))
    decisions.approve(mending.correct(KIND, second.pk, {"amount": Decimal(9999)}, by=Actor.of(clerk)).pk, manager)
    assert "Look again" in (bulk := bulk.press("Approve")).text
    assert ("It changes 1 row" in bulk.text, "Changed 1 row." in bulk.press("Approve").text) == (True, True)
    run_waiting_jobs()
    assert VendorTransaction.objects.get().source == first


def test_every_action_that_changes_values_proposes(manager, browser):
    staged(invoice(), invoice())
    post_rows(INVOICES)
    before, listing = list(StagedInvoice.objects.values()), browser(manager)(url(StagedInvoice, "changelist"))
    listing.act("let_through").press("Let through", reason="Agreed")
    listing.act("change_posting_date").press("Re-post with another posting date", value="2026-04-01")
    listing.act("change_vendor").press("Change the vendor", value="V2", repost=False)
    assert (list(StagedInvoice.objects.values()), Approval.objects.count(), BatchJob.objects.count()) == (before, 3, 1)


def test_a_mending_file_waits_and_shows_its_changes(failed, clerk, manager, browser, tmp_path):
    (path := tmp_path / "export.csv").write_text(command("staging_export", INVOICES).replace("V9,", "V1,", 1))
    command("staging_import", INVOICES, path, "--user", clerk)
    assert (StagedInvoice.objects.get().vendor, mending.repost(KIND, KIND.rows, by=PROGRAM).done) == ("V9", 0)
    page = page_of(browser(manager))
    assert "vendor V9 V1" in page.text
    page.press("Approve")
    assert (StagedInvoice.objects.get().vendor, RowEvent.objects.get().actor) == ("V1", "clerk")


def test_the_lines_of_a_document_are_corrected_by_approval(clerk, manager, browser, file):
    claim = file("A,1,Taxi,-5.00", "A,1,Hotel,80.00", header="company,number,text,amount")
    command("staging_approve", import_file("claims", claim)["import"], "--user", manager)
    post_rows("claims")
    taxi, hotel = (row := StagedClaim.objects.get()).lines.all()
    typed = {f"line{taxi.pk}-amount": "5.25", "_remove": hotel.pk, "new0-text": "Train", "new0-amount": "30"}
    browser(clerk)(url(StagedClaim, "change", row.pk)).press("Save", **typed)
    assert row.lines.count() == 2 and row.lines.first().amount == -5
    page_of(browser(manager)).press("Approve")
    assert list(row.lines.values_list("text", "amount")) == [("Taxi", 5.25), ("Train", 30)]


def test_two_approvers_at_once_stage_it_once(transactional_db, file):
    import_file(INVOICES, file(*LINES))
    managers, refusals, start = [User.objects.create_superuser(name) for name in "ab"], [], threading.Barrier(2)

    def approve(user):
        try:
            start.wait()
            decisions.approve(Approval.objects.get().pk, user)
        except ValidationError as refusal:
            refusals.append(refusal)
        finally:
            connection.close()

    threads = [threading.Thread(target=approve, args=[user]) for user in managers]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert (len(refusals), StagedInvoice.objects.count()) == (1, 2)


def test_an_auditor_exports_who_did_what_by_name_and_id(clerk, manager, person, browser, file):
    upload(browser(clerk), file(*LINES), INVOICES).press("Confirm and post now")
    page_of(browser(manager)).press("Approve")
    run_waiting_jobs()
    mending.correct(KIND, StagedInvoice.objects.get(status="error").pk, {"vendor": "=V1"}, by=Actor.of(clerk))
    page_of(browser(manager)).press("Approve")
    reversing = browser(manager)(url(VendorTransaction, "changelist")).act("reverse")
    reversing.press("Reverse", reason="Paid twice")
    ids, _ = {"clerk": str(clerk.pk), "manager": str(manager.pk)}, clerk.delete()

    def export(start, end):
        answer = browser(person("auditor", "Auditor"))(f"{url(Import, 'audit_trail')}?start={start}&end={end}").answer
        return list(csv.DictReader(io.StringIO(b"".join(answer.streaming_content).decode("utf-8-sig"))))

    deeds = [deed for deed in export("2000-01-01", "2100-01-01") if deed["topic"] in ("import", "approval", "row")]
    assert [(deed["action"], deed["user"]) for deed in deeds] == [
        ("uploaded", "clerk"),
        ("proposed", "clerk"),
        ("approved", "manager"),
        ("staged", "clerk"),
        ("posted", "clerk"),
        ("proposed", "clerk"),
        ("approved", "manager"),
        ("corrected", "clerk"),
        ("reversed", "manager"),
    ]
    assert all(deed["user_id"] == ids[deed["user"]] for deed in deeds)
    assert (deeds[-1]["amount"], export("2000-01-01", "2000-12-31")) == ("10.00 EUR", [])


def test_the_admin_gives_out_no_token_that_would_go_round_the_second_person(manager, browser):
    form = browser(manager)(url(Client, "add"))
    assert "You cannot give a client" in form.press("Save", name="Mine", kinds=[INVOICES]).text
    command("staging_token", "Portal", "--kinds", INVOICES)
    assert "Left alone" in browser(manager)(url(Client, "changelist")).act("renew").text
    assert Client.objects.get().name == "Portal"


def test_negative_debits_do_not_hide_a_vouchers_size(settings, file):
    settings.STAGING = settings.STAGING | {"APPROVAL": ["journals"]}
    lines = ["1,1000,5.00,", "1,4000,,5.00", "2,1000,,900.00", "2,4000,,-900.00"]
    path = file(*(f"2026-03-02,{line}" for line in lines), header="posting_date,voucher,account,debit,credit")
    import_file("journals", path, currency="EUR")
    assert [amount for *_, amount in Approval.objects.get().found.largest] == ["1,800.00 EUR", "5.00 EUR"]


def test_the_approver_of_master_data_sees_what_is_added_renamed_and_unblocked(settings, file, vendor):
    settings.STAGING = settings.STAGING | {"APPROVAL": ["vendors"]}
    Vendor.objects.create(account="V2", name="Two", blocked=True)
    import_file("vendors", file("V1,Other,", "V2,Two,no", "V3,Three,", header="account,name,blocked"))
    assert Approval.objects.get().found.new_names == {
        "New vendors": ["V3 Three"],
        "Renamed vendors": [f"V1: {vendor.name} → Other"],
        "Unblocked vendors": ["V2"],
    }


def test_a_bulk_proposal_shows_the_total_that_it_would_make(failed, clerk):
    mending.change(KIND, StagedInvoice.objects.all(), "amount", Decimal("99.00"), by=Actor.of(clerk))
    assert (Approval.objects.get().found.totals, StagedInvoice.objects.get().amount) == ({"EUR": "99.00"}, 10)


def test_a_rejected_file_that_was_delivered_twice_is_filed_as_failed(manager, file, settings, tmp_path):
    settings.STAGING = settings.STAGING | {"INBOXES": {"in": {"kind": INVOICES, "path": tmp_path, "settle_seconds": 0}}}
    path = file(*LINES)
    for moment in (1000, 2000):
        os.utime(path, (moment, moment))
        run_task("staging.inbox", params={"name": "in"})
    decisions.reject(Approval.objects.get().pk, manager, "No")
    run_task("staging.inbox", params={"name": "in"})
    assert (tmp_path / "failed" / path.name).exists()


def test_closing_a_period_mentions_the_files_that_wait(manager, browser, file):
    import_file(INVOICES, file(*LINES))
    question = browser(manager)(url(ClosedPeriod, "add")).press("Check", start="2026-03-01", end="2026-03-31")
    assert "still waiting for approval: 1 file" in question.text


def test_ones_own_proposals_do_not_crowd_out_those_of_others(manager, clerk, browser, file, monkeypatch):
    monkeypatch.setattr("staging.admin.home.MOST_APPROVALS", 1)
    for line, user in zip(LINES, (manager, clerk), strict=True):
        command("staging_import", INVOICES, file(line), "--user", user)
    assert "From clerk" in browser(manager)("/admin/").page.select_one("#approvals").get_text()
