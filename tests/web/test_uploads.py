import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from staging.imports import lifecycle
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.models import Import
from staging.testing import post_rows
from tests.builders import invoice, run_waiting_jobs, staged
from tests.readers.einvoices import archive, pdf, ubl
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("vendor")
ODD = "Supplier(T);Transactions Number;Date of Payment;Amount;Debit/Credit;Currency\n"
ODD += "V1;7;03/04/2026;100,00;C;EUR\nV1;9;03/04/2026;40,00;D;EUR\n"
ANSWERS = {"date_order": "dmy", "sign": "Debit/Credit", "sign_value": "D"}


@pytest.fixture
def upload(tab_of):
    def send(content, name="a.csv"):
        sent = SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)
        return tab_of("Finance")(url(Import, "add")).press("Upload and preview", kind="vendor-invoices", file=sent)

    return send


def test_a_proposal_is_filled_in_and_the_questions_name_the_pages_controls(upload):
    tab = upload(ODD)
    assert "“Date order: Day first” or “Date order: Month first”" in tab.text and "--" not in tab.text
    assert "“Sign column” and “Negative when”, or give “Sign column: None”" in tab.text
    assert tab.page.select_one("[name=map_vendor] [selected]").text == "Supplier(T) (V1)"
    assert "exist already (vendors); all 2 lines can be read; all 2 numbers are distinct." in tab.text
    assert "Confirm" not in tab.buttons() and Import.objects.get().options["mapping"] == {}
    assert "60.00 EUR" in (tab := tab.press("Preview again", **ANSWERS)).text
    tab.press("Confirm")
    assert [row.amount for row in StagedInvoice.objects.order_by("pk")] == [100, -40]
    assert "use “Import it again”" in upload(ODD).text


def test_what_was_confirmed_is_filled_in_for_the_same_headers(upload):
    upload(ODD).press("Preview again", **ANSWERS).press("Confirm")
    tab = upload(ODD.replace("03/04", "13/04"))
    assert "which had the same headers" in tab.text and "Confirm" not in tab.buttons()
    assert "60.00 EUR" in tab.press("Preview again").text


def test_a_file_without_a_header_and_one_with_headings(upload):
    Vendor.objects.create(account="V2", name="Bolt")
    tab = upload("V1,A7,2026-03-02,12.50,EUR\nV2,A8,2026-03-02,1.00,EUR\n")
    assert "100% of the first values in" in tab.text
    assert "13.50 EUR" in tab.press("Preview again", map_invoice_number="#2", map_currency="#5").text
    headings = ",Invoice,Date,Amount\nV1,,,\n,7,2026-03-02,€12.50\nV2,,,\n,8,2026-03-02,€1.00\n"
    assert "13.50 EUR" in upload(headings).press("Preview again").text


def test_void_lines_and_cents_are_settled_on_the_page(upload):
    tab = upload("Vendor,Invoice,Date,Amount,Status\nV1,1,2026-03-02,00001250,\nV1,2,2026-03-02,00000100,Void\n")
    assert "“Lines to skip: Status=Void”" in tab.text and "“Amounts are read”" in tab.text and "--" not in tab.text
    assert "12.50 EUR" in tab.press("Preview again", skip="Status=Void", scale="0.01", currency="EUR").text


def test_a_held_e_invoice_posts_once_a_person_has_confirmed_its_amount(upload, tab_of):
    upload(ubl("V1", code="389"), "a.xml").press("Confirm")
    assert post_rows("vendor-invoices") and not VendorTransaction.objects.exists()
    tab = tab_of("Finance")(url(StagedInvoice.objects.get()))
    assert "self-billed" in tab.text
    tab.press("Save and re-post", amount="119.00")
    run_waiting_jobs()
    assert VendorTransaction.objects.get().amount == 119


def test_a_row_links_to_its_own_file_in_a_zip(upload, tab_of, as_role):
    members = {"in/": b"", "in/1.xml": ubl("V1"), "scan.pdf": pdf({})}
    assert "scan.pdf cannot be read" in (tab := upload(archive(members), "march.zip")).text
    tab.press("Confirm")
    for row, name in zip(StagedInvoice.objects.order_by("pk"), ["in/1.xml", "scan.pdf"], strict=True):
        download = tab_of("Finance")(url(StagedInvoice, "change", row.pk)).follow(name)
        assert b"".join(download.answer.streaming_content) == members[name]
    assert as_role("Clerk").get(download.url).status_code == 403


def test_a_small_file_that_takes_long_is_left_to_a_job(upload, monkeypatch):
    monkeypatch.setattr(lifecycle, "INLINE_SECONDS", 0)
    tab = upload(ubl("V1"), "1.xml")
    assert "119.00 EUR" not in tab.text
    run_waiting_jobs()
    tab.again().press("Confirm")
    run_waiting_jobs()
    assert StagedInvoice.objects.get().amount == 119


def test_a_manager_lets_a_possible_duplicate_through(tab_of):
    _, second = staged(invoice("042"), invoice("42"))
    post_rows("vendor-invoices")
    tab_of("Finance manager")(url(StagedInvoice, "changelist")).act("let_through", second).press(
        "Let through", reason="Two"
    )
    run_waiting_jobs()
    assert VendorTransaction.objects.count() == 2
