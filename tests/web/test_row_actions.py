"""Finance's actions do what their page showed, and say how they ended."""

from datetime import date
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from batchjobs.models import Client
from batchjobs.models.client import token_hash
from staging.ledger.models import (
    ClosedPeriod,
    Item,
    Location,
    ProductionOrder,
    StagedInvoice,
    StagedOutput,
    Vendor,
    VendorTransaction,
)
from staging.models import ErrorEntry, Import, ImportProfile, RowEvent
from staging.testing import post_rows
from tests.builders import codes, command, invoice, run_waiting_jobs, staged
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("vendor")
ROWS, HEADER = url(StagedInvoice, "changelist"), "vendor,invoice_number,invoice_date,amount,currency\n"


@pytest.fixture
def finance(tab_of):
    return tab_of("Finance")


@pytest.fixture
def manager(tab_of):
    return tab_of("Finance manager")


@pytest.fixture
def upload(finance):
    def send(text, opener=finance):
        file = SimpleUploadedFile("a.csv", text.encode())
        return opener(url(Import, "add")).press("Upload and preview", kind="vendor-invoices", file=file)

    return send


@pytest.fixture
def imported(file):
    def stage(*lines):
        pk = command("staging_import", "vendor-invoices", file(*lines), "--json")["import"]
        post_rows("vendor-invoices")
        return url(Import, "change", pk)

    return stage


@pytest.fixture
def order(db):
    item, location = Item.objects.create(number="I"), Location.objects.create(code="A")
    return ProductionOrder.objects.create(number="P1", item=item, location=location)


def failed(*rows):
    staged(*rows)
    post_rows("vendor-invoices")
    return rows


def status_of(row):
    return type(row).objects.get(pk=row.pk).status


def outcome(opener, tab):
    """What the message on this page turns into."""
    run_waiting_jobs()
    return opener(tab.page.select_one(".messagelist [data-live]")["data-live"]).page.get_text()


def test_select_all_discards_just_the_rows_that_were_there(finance):
    failed(*(invoice(f"A{n}", "V9") for n in range(52)))
    question = finance(f"{ROWS}?status=error").act("discard")
    late = failed(*(invoice(f"B{n}", "V9") for n in range(3)))
    assert "52 rows" in question.text
    assert "Discarded 52 rows" in question.press("Discard", reason="Not ours").text
    assert {status_of(row) for row in late} == {"error"}


def test_an_older_row_that_comes_into_the_filter_stops_the_action(finance):
    older, _ = staged(invoice("1", "V9"), invoice("2", "V9"))
    StagedInvoice.objects.exclude(pk=older.pk).update(status="error")
    listed = finance(f"{ROWS}?status=error")
    question = listed.act("discard")
    post_rows("vendor-invoices")
    assert "The list has changed" in listed.act("repost").text
    asked_again = question.press("Discard", reason="Not ours")
    assert ("has changed since you were asked" in asked_again.text, status_of(older)) == (True, "error")
    assert "Discarded 2 rows" in asked_again.press("Discard").text


def test_a_discarded_row_is_restored_as_it_was(finance):
    [wrong], [waiting] = failed(invoice("1", "V9")), staged(invoice("2"))
    finance(ROWS).act("discard").press("Discard", reason="Oops")
    finance(url(StagedInvoice, "change", wrong.pk)).press("Restore")
    assert "Restored 1 row. Left alone: 1 row" in finance(ROWS).act("restore").text
    assert (status_of(wrong), codes(wrong), status_of(waiting)) == ("error", ["VENDOR_NOT_FOUND"], "to_be_processed")
    assert command("batch_verify") == "All guarantees hold.\n"


def test_a_row_of_a_withdrawn_or_reversed_import_is_not_restored(manager, imported):
    manager(imported("V9,1,2026-03-02,1.00,EUR")).follow("Withdraw").press("Withdraw", reason="Wrong")
    page = imported("V1,2,2026-03-02,1.00,EUR", "V9,3,2026-03-02,1.00,EUR")
    manager(page).follow("Reverse this import").press("Reverse", reason="Wrong")
    assert "2 rows (of an import that was withdrawn or reversed)" in manager(ROWS).act("restore").text
    assert StagedInvoice.objects.filter(status="discarded").count() == 2


def test_a_stale_form_undoes_no_block_no_finish_and_no_revocation(tab_of, vendor, order):
    command("staging_token", "Line 1", "--kinds", "items")
    other = Location.objects.create(code="B")
    for one, theirs, mine in (
        (vendor, "blocked", {"name": "Acme plc"}),
        (order, "finished", {"location": other.pk}),
        (Client.objects.get(), "revoked", {"name": "Line 2"}),
    ):
        tab = tab_of("Superuser")(url(type(one), "change", one.pk))
        type(one).objects.update(**{theirs: True})
        tab.press("Save", **mine)
        assert type(one).objects.filter(**mine, **{theirs: True}).exists()


def test_a_real_conflict_is_shown_and_then_can_be_overwritten(finance, vendor):
    tab = finance(url(Vendor, "change", vendor.pk))
    Vendor.objects.update(name="Theirs")
    conflict = tab.press("Save", name="Mine")
    assert ("changed this to “Theirs”" in conflict.text, Vendor.objects.get().name) == (True, "Theirs")
    conflict.press("Save")
    assert Vendor.objects.get().name == "Mine"


def test_a_vendor_that_was_blocked_meanwhile_is_not_saved_by_a_clerk(finance, vendor):
    tab = finance(url(Vendor, "change", vendor.pk))
    Vendor.objects.update(blocked=True)
    refused = tab.press("Save", name="Mine")
    assert ("Nothing was saved" in refused.text, refused.buttons(), Vendor.objects.get().name) == (True, {}, "Acme Ltd")


@pytest.mark.parametrize(("action", "value"), [("change_vendor", "V1"), ("change_posting_date", "2026-04-01")])
def test_rows_that_are_left_alone_are_not_changed(finance, imported, action, value):
    imported("V9,1,2026-03-02,1.00,EUR", "V9,2,2026-03-02,much,EUR")
    before = StagedInvoice.objects.filter(invoice_number="2").values().get()
    question = finance(ROWS).act(action)
    assert "Re-posting 1 row. Left alone: 1 row" in question.press(*question.buttons(), value=value).text
    after = StagedInvoice.objects.filter(invoice_number="2").values().get()
    assert after | {"chosen_for_job": None} == before | {"chosen_for_job": None}


def test_reversing_an_import_confirms_what_it_reverses_and_shows_afterwards(manager, imported):
    page = imported("V1,1,2026-03-02,250.50,EUR", "V1,2,2026-03-02,1119.00,EUR")
    first, second = VendorTransaction.objects.order_by("amount")
    stale = manager(page).follow("Reverse this import")
    manager(url(VendorTransaction, "changelist")).act("reverse", first).press("Reverse", reason="Twice")
    assert "of which reversed 1 250.50 EUR" in manager(page).text
    question = stale.press("Reverse", reason="Wrong file")
    assert ("1 transaction, 1,119.00 EUR" in question.text, VendorTransaction.objects.count()) == (True, 3)
    shown = question.press("Reverse").text
    assert VendorTransaction.objects.latest("pk").amount == Decimal("-1119.00")
    assert [words in shown for words in ("Reversed by finance-manager", "Wrong file")] == [True] * 2
    assert [words in shown for words in ("It balances", "Reverse this import", "Processed")] == [False] * 3
    assert "Was reversed by transaction" in manager(url(VendorTransaction, "change", second.pk)).text
    assert "Reason: Wrong file" in manager(url(StagedInvoice, "change", second.source_id)).text


def test_a_profile_is_replaced_only_after_a_question_and_never_from_a_refusal(manager, upload):
    ImportProfile.objects.create(kind="vendor-invoices", name="Bank", options={"mapping": {"amount": "Old"}})
    refused = upload("vendor,invoice,date,Owed,currency\nV1,1,2026-03-02,1.00,EUR\n", manager)
    refused.press("Preview again", profile_name="Other", map_amount="")
    refused.press("Preview again", profile_name="Bank", replace_profile="Bank", map_amount="")
    question = refused.press("Preview again", profile_name="Bank", map_amount="Owed")
    assert "Replace it for everyone?" in question.text
    assert ImportProfile.objects.get().options == {"mapping": {"amount": "Old"}}
    question.press("Preview again", replace_profile="Bank")
    assert ImportProfile.objects.get().options["mapping"] == {"amount": "Owed"}


def test_a_period_is_closed_after_a_question_and_only_once(finance):
    def ask(start):
        return finance(url(ClosedPeriod, "add")).press("Check", start=start, end="2026-03-31")

    first, second = ask("1991-04-01"), ask("2026-03-01")
    assert ("35.0 years" in first.text, ClosedPeriod.objects.count()) == (True, 0)
    second.press("Close the period")
    assert "closed already" in first.press("Close the period").text
    assert ClosedPeriod.objects.get().start == date(2026, 3, 1)


def test_reopening_one_of_two_periods_that_overlap_says_what_stays_closed(manager):
    one, _ = (ClosedPeriod.objects.create(start=date(2026, 3, day), end=date(2026, 3, 31)) for day in (1, 9))
    question = manager(url(ClosedPeriod, "changelist")).act("reopen", one)
    assert "2026-03-09 to 2026-03-31 is closed too" in question.press("Reopen", reason="Late invoice").text


def test_a_token_is_replaced_once_after_a_question_and_a_revoked_client_stays_so(tab_of):
    for name in ("Active", "Gone"):
        command("staging_token", name, "--kinds", "items")
    Client.objects.filter(name="Gone").update(revoked=True)
    before = set(Client.objects.values_list("name", "revoked", "token_hash"))
    question = tab_of("Superuser")(url(Client, "changelist")).act("renew")
    assert set(Client.objects.values_list("name", "revoked", "token_hash")) == before
    shown = question.press("Replace the token")
    token = shown.page.select_one("code").get_text()
    assert token not in shown.again().text + question.press("Replace the token").text
    assert set(Client.objects.values_list("name", "revoked", "token_hash")) - before == {
        ("Active", False, token_hash(token))
    }


@pytest.mark.parametrize(("accept", "number"), [(False, "00042"), ("on", "42")])
def test_a_corrected_export_shows_each_change_and_takes_lost_zeros_only_if_confirmed(upload, accept, number):
    failed(invoice("00042", "V9"))
    preview = upload(command("staging_export", "vendor-invoices").replace("V9", "V1").replace("00042", "42"))
    assert "“00042” came back as “42”" in preview.text
    preview = preview.press("Preview again", accept_lost_zeros=accept)
    changes = [[cell.get_text() for cell in line.select("td")][2:] for line in preview.page.select("#changes tr")[1:]]
    assert sorted(changes) == [["invoice number", "00042", "42"]] * bool(accept) + [["vendor", "V9", "V1"]]
    preview.press("Confirm and post now")
    run_waiting_jobs()
    assert VendorTransaction.objects.get().invoice_number == number


def test_a_preview_lists_an_error_wherever_it_stands(upload):
    lines = [f"V1,{n},2026-03-02,{'much' if n == 30 else 1},EUR\n" for n in range(40)]
    assert "Line 32" in upload(HEADER + "".join(lines)).page.select_one("#problems").get_text()


def test_a_column_cannot_be_both_number_and_amount(upload):
    refused = upload(HEADER + "V1,1,2026-03-02,5,EUR\n").press(
        "Preview again", map_invoice_number="amount", map_amount="amount"
    )
    assert ("cannot be staged" in refused.text, "Confirm" in refused.buttons()) == (True, False)


def test_a_file_with_only_a_header_offers_nothing_to_confirm(upload):
    preview = upload(HEADER)
    assert ("no data lines" in preview.text, set(preview.buttons())) == (True, {"Preview again", "Withdraw"})


def test_saving_a_row_with_a_text_of_two_lines_records_no_change(finance):
    [row] = failed(invoice(vendor="V9", description="Two\nlines"))
    assert "Nothing was changed" in finance(url(StagedInvoice, "change", row.pk)).press("Save").text
    assert not RowEvent.objects.exists()


def test_a_mending_import_can_be_posted_later_and_shows_rows_that_fail_again(finance, upload):
    failed(invoice(vendor="V9"))
    confirmed = upload(command("staging_export", "vendor-invoices").replace("V9", "V8")).press("Confirm")
    assert "Corrected, and not yet re-posted" in finance(ROWS).text
    confirmed.press("Re-post the mended rows")
    run_waiting_jobs()
    note = confirmed.again().page.select_one("#reading")
    assert ("in Error again" in note.get_text(), "bj-good" in note["class"]) == (True, False)


def test_a_re_post_shows_how_it_ended(finance):
    row, _ = failed(invoice("1", "V9"), invoice("2", "V9"))
    assert "0 posted, 2 in Error" in outcome(finance, finance(url(ErrorEntry, "causes")).press("Re-post group"))
    corrected = finance(url(StagedInvoice, "change", row.pk)).press("Save and re-post", vendor="V1")
    assert "1 posted, 0 in Error" in outcome(finance, corrected)


def test_an_export_of_errors_of_two_kinds_says_that_it_cannot_be_uploaded(finance):
    failed(invoice(vendor="V9"))
    assert finance(url(ErrorEntry, "changelist")).act("export_csv").answer.streaming
    staged(StagedOutput(order="None", quantity=1))
    post_rows("production-output")
    question = finance(url(ErrorEntry, "changelist")).act("export_csv")
    assert "cannot be uploaded back" in question.text
    assert question.press("Export all the same").answer.streaming


def test_a_vendor_filter_takes_no_longer_account(manager):
    Vendor.objects.create(account="V10", name="Other")
    failed(invoice("1"), invoice("2", "V10"))
    assert manager(f"{ROWS}?vendor=v1").answer.context["cl"].result_count == 1
    manager(url(VendorTransaction, "changelist") + "?vendor_text=V1").act("reverse").press("Reverse", reason="Wrong")
    assert VendorTransaction.objects.exclude(reverses=None).get().vendor.account == "V1"


def test_a_correction_cannot_take_an_orders_output_below_zero(order):
    rows = staged(*(StagedOutput(order="P1", quantity=quantity) for quantity in (11, -11, 11, -500)))
    post_rows("production-output")
    assert [codes(row) for row in rows] == [[], [], [], ["NEGATIVE_OUTPUT"]]
