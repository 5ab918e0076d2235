"""Reversals, master data and what the pages say of them."""

from datetime import date

import pytest
from django.db import connection
from django.utils import timezone

from batchjobs.kit.actors import PROGRAM
from batchjobs.models import Client
from batchjobs.models.client import token_hash
from staging.api import import_file
from staging.ledger import reversal
from staging.ledger.models import (
    Account,
    ClosedPeriod,
    Item,
    Location,
    ProductionOrder,
    StagedInvoice,
    StagedOutput,
    StagedVendor,
    Stock,
    Vendor,
    VendorTransaction,
)
from staging.models import Import, ImportProfile
from staging.testing import errors_of, post_rows
from tests.builders import codes, invoice, staged
from tests.posting.test_costs import rows_read
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("vendor")
TRANSACTIONS, INVOICES = "/admin/staging_ledger/vendortransaction/", "/admin/staging_ledger/stagedinvoice/"


def posted(*rows):
    staged(*rows)
    post_rows("vendor-invoices")


def reversal_dates():
    return sorted(VendorTransaction.objects.exclude(reverses=None).values_list("posting_date", flat=True))


@pytest.mark.parametrize("analysed_with", [0, 1, 500])
def test_reversing_an_import_reads_each_row_a_few_times_whatever_the_statistics(tab_of, file, analysed_with):
    analyse = "ANALYZE staging_ledger_vendortransaction, staging_ledger_stagedinvoice"
    if analysed_with == 1:
        posted(invoice())
    connection.cursor().execute(analyse)
    import_file("vendor-invoices", file(*(f"V1,{number},2026-03-02,1.00,EUR" for number in range(1, 501))))
    post_rows("vendor-invoices")
    if analysed_with == 500:
        connection.cursor().execute(analyse)
    page = tab_of("Finance manager")(url(Import.objects.get()))
    read = rows_read(lambda: page.follow("Reverse this import").press("Reverse", reason="Wrong"))
    assert len(reversal_dates()) == 500 and read < 120 * 500


def test_a_reversal_is_offered_the_date_of_its_posting_while_that_is_open(tab_of):
    posted(invoice())
    offered = tab_of("Finance manager")(TRANSACTIONS).act("reverse")
    assert offered.page.select_one("#id_posting_date")["value"] == "2026-03-02"
    ClosedPeriod.objects.create(start=date(2026, 3, 1), end=date(2026, 3, 31))
    tab_of("Finance manager")(TRANSACTIONS).act("reverse").press("Reverse", reason="Wrong")
    assert reversal_dates() == [timezone.localdate()]


def test_postings_of_several_days_are_each_reversed_on_their_own(tab_of):
    days = [date(2026, 1, 5), date(2026, 2, 5), date(2026, 3, 5)]
    posted(*(invoice(str(day), day=day) for day in days))
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    question = tab_of("Finance manager")(TRANSACTIONS).act("reverse")
    assert "closed now: 1 transaction" in question.text
    question.press("Reverse", reason="Wrong")
    assert reversal_dates() == [*days[1:], timezone.localdate()]


def test_a_months_figure_says_what_was_reversed_in_a_later_month(tab_of, vendor):
    posted(invoice(amount="100.00"))
    reversal.reverse(VendorTransaction.objects.all(), date(2026, 5, 1), "Wrong", by=PROGRAM)
    posted(invoice(amount="90.00"))
    text = tab_of("Finance")(url(vendor)).text
    assert "100.00 EUR was reversed in a later month 190.00 EUR (90.00 EUR after reversals)" in text
    assert "-100.00 EUR reverses postings of earlier months" in text


def test_output_can_be_taken_back_only_where_the_order_made_it():
    main, _ = Location.objects.bulk_create([Location(code="MAIN"), Location(code="NORTH")])
    ProductionOrder.objects.create(number="P1", item=Item.objects.create(number="1"), location=main)
    reports = [(5, ""), (2, "NORTH"), (-2, "NORTH"), (-1, "NORTH")]
    *_, last = staged(*(StagedOutput(order="P1", quantity=number, location=where) for number, where in reports))
    post_rows("production-output")
    assert errors_of(last) == [("NEGATIVE_OUTPUT", "It takes back 1, but production order P1 has made only 0 at NORTH")]
    assert dict(Stock.objects.values_list("location__code", "quantity")) == {"MAIN": 5, "NORTH": 0}


@pytest.mark.parametrize(("model", "field"), [(Vendor, "account"), (Account, "number"), (Location, "code")])
def test_a_code_that_differs_only_in_case_or_spacing_cannot_be_added(tab_of, model, field):
    model.objects.create(**{field: "K1000"})
    form = tab_of("Finance")(f"/admin/staging_ledger/{model._meta.model_name}/add/")
    for twin in ("k1000", "K 1000"):
        assert "There is K1000 already" in form.press("Save", name="Twin", **{field: twin}).text
    assert "added successfully" in form.press("Save", name="Other", **{field: "K1001"}).text


def test_nor_can_it_be_imported():
    rows = staged(*(StagedVendor(account=account, name="New") for account in ("v1", "V1", "W1", "w1")))
    post_rows("vendors")
    assert list(map(codes, rows)) == [["DUPLICATE_VENDOR"], [], [], ["DUPLICATE_VENDOR"]]
    assert sorted(Vendor.objects.values_list("account", "name")) == [("V1", "New"), ("W1", "New")]


def test_a_vendor_with_postings_keeps_its_account(tab_of, vendor):
    stale = tab_of("Finance")(url(vendor))
    posted(invoice())
    assert "has postings now" in stale.press("Save", account="V2").text
    assert not stale.again().page.select("#id_account")
    stale.again().press("Save", name="Acme plc")
    assert list(Vendor.objects.values_list("account", "name")) == [("V1", "Acme plc")]


def test_namesakes_lead_to_a_list_of_them_and_not_to_another(tab_of):
    Vendor.objects.create(account="V2", name="Acme Ltd")
    posted(row := invoice(vendor="acme ltd"))
    page = tab_of("Finance")(url(row))
    assert "Add the vendor" not in page.text and "1 to 2 of 2" in page.follow("See those vendors").text


def test_the_preview_and_the_result_name_the_vendors_that_a_profile_creates(tab_of, file):
    profile = ImportProfile.objects.create(kind="vendor-invoices", name="Bank", options={"flags": ["create_vendors"]})
    with file("V10O1,1,2026-03-02,1.00,EUR", "V1,2,2026-03-02,1.00,EUR").open() as sent:
        form = tab_of("Finance")("/admin/staging/import/add/")
        preview = form.press("Upload and preview", kind="vendor-invoices", file=sent, profile=profile.pk)
    assert "Confirming creates new records: vendors (1): V10O1" in preview.text and Vendor.objects.count() == 1
    assert "It created new records: vendors (1): V10O1" in preview.press("Confirm").text


def test_a_question_counts_only_the_rows_that_its_action_will_reach(tab_of, file):
    import_file("vendor-invoices", file("X,1,2026-03-02,1.00,EUR", "X,2,soon,1.00,EUR", "X,3,2026-03-02,much,EUR"))
    post_rows("vendor-invoices")
    question = tab_of("Finance")(INVOICES).act("change_vendor")
    assert "It applies to 1 row of staged invoices, 1.00 EUR. Left alone" in question.text
    assert "Re-posting 1 row. Left alone: 2 rows" in question.press("Change the vendor", value="V1").text
    assert StagedInvoice.objects.filter(vendor="V1").count() == 1


def test_a_tab_offers_only_the_actions_that_fit_its_rows(tab_of):
    posted(invoice())
    assert tab_of("Finance")(f"{INVOICES}?status=processed").actions() == ["export_csv", "export_xlsx"]


def test_revoking_asks_first_and_the_old_token_never_works_again(tab_of):
    client = Client.objects.create(name="Till", grants={"kinds": ["items"]}, token_hash=token_hash("old"))
    question = tab_of("Finance manager")(url(client)).press("Revoke")
    assert not Client.objects.get().revoked
    page = question.press("Revoke")
    page.press("Save", revoked=False)
    assert Client.objects.get().revoked
    page.press("Give it a new token").press("Give a new token")
    client.refresh_from_db()
    assert not client.revoked and client.token_hash != token_hash("old")
