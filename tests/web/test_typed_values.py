"""Amounts and dates that people type are read on the server, as a file's cells are."""

from datetime import date
from decimal import Decimal

import pytest
from django import forms
from django.core.exceptions import ValidationError
from playwright.sync_api import expect

from batchjobs.kit.admin import as_typed
from batchjobs.tasks.params import from_typed
from staging.ledger.models import Account, LedgerEntry, StagedInvoice, StagedVoucher, Vendor, VendorTransaction
from staging.testing import post_rows, stage_file
from tests.builders import invoice, staged
from tests.web.browsers import needs_chromium
from tests.web.sample import url


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(text, "850.50") for text in ("850,50", "850.50", " 850,5 ")],
        *[(text, "1234.50") for text in ("1,234.50", "1.234,50", "1 234,50", "1'234.50")],
        *[("(12.50)", "-12.50"), ("12,50-", "-12.50"), ("1,234,567", "1234567"), ("0,125", "0.125")],
        ("1.1250", "1.125"),
    ],
)
def test_a_number_with_one_reading_is_taken(text, value):
    assert as_typed(forms.DecimalField(decimal_places=3)).clean(text) == Decimal(value)


@pytest.mark.parametrize("text", ["1,234", "1.234", "-12,000"])
@pytest.mark.parametrize("field", [forms.DecimalField, forms.FloatField, forms.IntegerField])
def test_a_number_with_two_readings_is_refused(field, text):
    with pytest.raises(ValidationError, match="can be read in two ways"):
        as_typed(field()).clean(text)


@pytest.mark.parametrize("text", ["1,5", "12 USD", "1e3", "NaN", "1,2,3", "9" * 400])
def test_what_is_no_whole_number_is_refused(text):
    with pytest.raises(ValidationError):
        as_typed(forms.IntegerField()).clean(text)


def test_a_number_is_shown_so_that_it_can_be_sent_back():
    field = as_typed(forms.DecimalField(decimal_places=3))
    assert field.clean(field.widget.format_value(Decimal("1.125"))) == Decimal("1.125")


@pytest.mark.parametrize("text", ["2026-03-14", "14.03.2026", "3/14/26", "14 März 2026", "20260314"])
def test_a_date_with_one_reading_is_taken(text):
    assert as_typed(forms.DateField()).clean(text) == date(2026, 3, 14)


@pytest.mark.parametrize("text", ["03/04/2026", "03.04.2026", "26-03-14", "46095", "31.02.2026", "14.03."])
def test_any_other_date_is_refused(text):
    with pytest.raises(ValidationError):
        as_typed(forms.DateField()).clean(text)


def test_a_date_on_the_command_line_is_read_by_the_same_rule():
    class Month(forms.Form):
        month = forms.DateField()

    assert from_typed(Month, {"month": "14.03.2026"}) == {"month": date(2026, 3, 14)}
    with pytest.raises(ValidationError, match="2026-03-04 for 4 March or 2026-04-03 for 3 April"):
        from_typed(Month, {"month": "03/04/2026"})


def test_a_sign_beside_an_amount_must_be_that_of_the_rows_currency(tab_of):
    [row] = staged(invoice(vendor="V9"))
    post_rows("vendor-invoices")
    page = tab_of("Finance")(url(row))
    assert "Enter a number" in page.press("Save", amount="£5").text
    page.press("Save", amount="5,50 €")
    assert StagedInvoice.objects.get().amount == Decimal("5.50")


def test_the_expected_total_takes_a_decimal_comma(tab_of, file):
    with file("V1,1,2026-03-02,850.50,EUR").open() as sent:
        preview = tab_of("Finance")("/admin/staging/import/add/").press("Upload and preview", file=sent)
    assert "Total: 850.50 EUR" in preview.press("Preview again", expect_total="850,50").text
    assert "can be read in two ways" in preview.press("Preview again", expect_total="1,234").text


@needs_chromium
@pytest.mark.parametrize("locale", [pytest.param("en-US", marks=pytest.mark.slow(once=True)), "de-DE"])
def test_keystrokes_in_a_browser_post_what_was_meant(browse, file, locale):
    Account.objects.bulk_create([Account(number="1000"), Account(number="4000")])
    [row] = staged(invoice(vendor="V1"))
    lines = "1,2026-03-02,1000,850.50,", "1,2026-03-02,4000,,1.00"
    stage_file("journals", file(*lines, header="voucher,date,account,debit,credit"), currency="EUR")
    post_rows("vendor-invoices"), post_rows("journals")
    Vendor.objects.create(account="V1", name="Acme")
    invoice_url, voucher_url = url(row), url(StagedVoucher.objects.get())

    def retype(field, text):
        field.select_text()
        field.press_sequentially(text)

    def story(page):
        page.goto(invoice_url)
        retype(page.get_by_label("Amount"), "1,234\n")
        expect(page.locator("#mistakes")).to_contain_text("can be read in two ways")
        retype(page.get_by_label("Invoice date"), "14.03.2026")
        retype(page.get_by_label("Amount"), "850,50\n")
        expect(page.locator("#row > .bj-bar")).to_contain_text("Processed")

        page.goto(voucher_url)
        credit = page.get_by_label("Credit").nth(1)
        retype(credit, "850,40\n")
        expect(page.locator("#row")).to_contain_text("differ by 0.10")
        retype(credit, "1,234")
        expect(page.locator("[data-balance]")).to_have_text("?")
        retype(credit, "850,50")
        expect(page.locator("[data-balance]")).to_have_text("0.00")
        credit.press("Enter")
        expect(page.locator("#row > .bj-bar")).to_contain_text("Processed")

    browse("Finance", story, locale=locale)
    assert list(VendorTransaction.objects.values_list("amount", "invoice_date")) == [
        (Decimal("850.50"), date(2026, 3, 14))
    ]
    assert sorted(LedgerEntry.objects.values_list("credit", flat=True)) == [0, Decimal("850.50")]


@needs_chromium
def test_a_list_follows_the_repost_that_its_message_reports(browse):
    staged(invoice("1"), invoice("2"))
    post_rows("vendor-invoices")
    Vendor.objects.create(account="V1", name="Acme")

    def story(page):
        page.goto("/admin/staging_ledger/stagedinvoice/")
        page.locator("#action-toggle").check()
        page.locator("[name=action]").select_option("repost")
        page.locator("[name=index]").click()
        expect(page.locator(".bj-tabs")).to_contain_text("Processed 2")
        expect(page.locator(".messagelist")).to_contain_text("2 posted, 0 in Error")

    browse("Finance", story)
