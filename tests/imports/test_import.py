from datetime import date
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.utils import timezone

from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from staging import mending
from staging.imports import lifecycle, originals
from staging.kinds import kinds
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.models import ErrorEntry, FilePart, Import, ImportProfile, SourceLine
from staging.reports.totals import reconcile
from staging.testing import errors_of, post_rows
from tests.builders import codes, command, run_waiting_jobs
from tests.shop.models import StagedPayment, StagedReading

pytestmark = pytest.mark.usefixtures("vendor")
KIND = kinds["vendor-invoices"]


def stage(path, *options, kind="vendor-invoices"):
    return command("staging_import", kind, path, *options, "--json")


def rows():
    return list(StagedInvoice.objects.order_by("pk"))


def test_an_unreadable_value_is_staged_in_error_with_its_line_and_text(file):
    path = file("V1,1,2026-03-02,10.00,EUR", "", "V1,2,soon,2.50,EUR", "V1,3,2026-03-02,lots,EUR", "Total,,,12.50,")
    result = stage(path)
    assert result | {"import": 0} == {
        "created": {},
        "recognised": None,
        "import": 0,
        "lines": 3,
        "rows": 3,
        "errors": 2,
        "skipped": 1,
        "mended": 0,
        "totals": {"EUR": "12.50"},
        "warnings": [],
        "problems": [
            {"line": 4, "code": "INVALID_VALUE", "message": 'Column "invoice_date" holds "soon", which is not a date.'},
            {"line": 5, "code": "INVALID_VALUE", "message": 'Column "amount" holds "lots", which is not a number.'},
        ],
    }
    assert [(row.source_line, row.status) for row in rows()] == [(2, "to_be_processed"), (4, "error"), (5, "error")]
    assert list(ErrorEntry.objects.order_by("pk").values_list("code", "cell")) == [
        ("INVALID_VALUE", "soon"),
        ("INVALID_VALUE", "lots"),
    ]
    assert b"".join(originals.content(Import.objects.get())) == path.read_bytes()


def test_a_row_with_an_unread_value_is_not_re_posted_until_it_is_corrected(file):
    stage(
        file(
            "V1,1,2026-03-02,10.00,EUR,someday",
            header="vendor,invoice_number,invoice_date,amount,currency,posting_date",
        )
    )
    assert "must be corrected first" in mending.repost(KIND, KIND.rows, by=PROGRAM).in_words("")
    mending.correct(KIND, rows()[0].pk, {"posting_date": date(2026, 4, 1), "amount": Decimal(12)}, by=PROGRAM)
    assert mending.repost(KIND, KIND.rows, by=PROGRAM).done == 1
    run_waiting_jobs()
    assert VendorTransaction.objects.get().posting_date == date(2026, 4, 1)
    balance = reconcile(KIND, Import.objects.get())
    assert (balance.received.totals, balance.corrections.totals, balance.balances) == ({"EUR": 10}, {"EUR": 2}, True)


def test_no_currency_and_a_date_far_ahead_are_invalid(file, settings):
    stage(file("V1,1,2026-03-02,10.00,", "V1,2,2099-01-01,1.00,EUR"))
    assert [codes(row) for row in rows()] == [["INVALID_VALUE"]] * 2
    settings.STAGING = {"CURRENCY": "CHF"}
    assert stage(file("V1,3,2026-03-02,10.00,"))["totals"] == {"CHF": "10.00"}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--expect-lines", 2], "1 data line"),
        (["--expect-total", "10.01"], "10.00 EUR"),
        (["--map", "amount=Net"], "Net"),
        (["--map", "colour=amount"], "colour"),
        (["--currency", "EURO"], "EURO"),
        (["--profile", "none"], "no profile"),
    ],
)
def test_a_refused_file_leaves_nothing_behind(file, options, named):
    with pytest.raises(CommandError, match=named):
        stage(file("New,1,2026-03-02,10.00,EUR"), "--create-vendors", *options)
    assert (rows(), Import.objects.count(), FilePart.objects.count(), Vendor.objects.count()) == ([], 0, 0, 1)


def test_a_missing_column_refuses_the_file_and_lists_those_found(file):
    with pytest.raises(CommandError, match="Whom"):
        stage(file("V1,1,2026-03-02,10.00", header="Whom,invoice_number,invoice_date,amount"))


def test_a_dry_run_leaves_no_writes(file):
    result = stage(file("New,1,2026-03-02,10.00,EUR", "New,1,2026-03-02,10.00,EUR"), "--create-vendors", "--dry-run")
    assert (result["import"], result["rows"], result["errors"]) == (None, 2, 1)
    assert (rows(), Import.objects.count(), ErrorEntry.objects.count(), Vendor.objects.count()) == ([], 0, 0, 1)


def test_the_same_file_is_refused_unless_asked_for_again_or_withdrawn(file):
    path = file("V1,1,2026-03-02,10.00,EUR")
    first = stage(path, "--expect-lines", 1, "--expect-total", "10")["import"]
    with pytest.raises(CommandError, match="--again"):
        stage(path)
    lifecycle.withdraw(first, "Wrong month", by=PROGRAM)
    second = stage(path)["import"]
    stage(path, "--again")
    assert post_rows("vendor-invoices")["status"] == {
        "to_be_processed": 0,
        "in_processing": 0,
        "processed": 1,
        "error": 1,
        "discarded": 1,
    }
    with pytest.raises(ValidationError, match="cannot be withdrawn"):
        lifecycle.withdraw(second, "Too late", by=PROGRAM)


def test_duplicates_in_a_file_are_settled_by_line_and_stay_so_on_a_re_post(file):
    lines = [
        "V1,A-1,2026-03-02,5.00",
        "acme ltd,a1,2026-03-02,5.00",
        "V1,B,2026-03-02,5.00",
        "V1,B,2026-03-02,6.00",
        "V1,B,2026-03-02,-6.00",
    ]
    assert stage(file(*(f"{line},EUR" for line in lines)))["errors"] == 3
    assert [bool(codes(row)) for row in rows()] == [False, True, True, True, False]
    assert "option to group lines" in errors_of(rows()[2])[0][1]
    assert mending.repost(KIND, KIND.rows, by=PROGRAM).done == 0
    mending.correct(KIND, rows()[3].pk, {"invoice_number": "C"}, by=PROGRAM)
    assert mending.repost(KIND, KIND.rows, by=PROGRAM).done == 2
    assert post_rows("vendor-invoices")["errors"] == {"DUPLICATE_INVOICE": 1}


def test_grouped_lines_are_one_invoice_and_one_bad_line_or_mixed_currencies_fail_it_whole(file):
    path = file(
        *(
            "V1,A,2026-03-02,5.00,EUR",
            "V1,B,2026-03-02,1.00,EUR",
            "Acme Ltd,a,2026-03-09,5.00,EUR",
            "V1,A,2026-03-09,-1.00,EUR",
        ),
        *("V1,B,2026-03-02,,EUR", "V1,C,2026-03-02,1.00,EUR", "V1,C,2026-03-02,2.00,GBP"),
    )
    result = stage(path, "--group-lines")
    assert (result["lines"], result["rows"], result["errors"], result["totals"]) == (
        7,
        3,
        2,
        {"EUR": "11.00", "GBP": "2.00"},
    )
    assert post_rows("vendor-invoices")["posted"] == {"EUR": "9.00"}
    assert VendorTransaction.objects.get().invoice_date == date(2026, 3, 2)
    assert list(SourceLine.objects.filter(row_id=rows()[0].pk).values_list("line", flat=True)) == [2, 4, 5]
    assert errors_of(rows()[1])[0][1].startswith("Line 6:")
    assert "mix EUR and GBP" in errors_of(rows()[2])[0][1]
    assert mending.repost(KIND, KIND.rows, by=PROGRAM).done == 0
    assert "All guarantees hold" in command("batch_verify")


def test_missing_vendors_are_created_once_however_they_are_spelled(file):
    names = ["ACME LTD", "New  Paper Co", "new paper co", "V7"]
    stage(file(*(f"{name},{n},2026-03-02,1.00,EUR" for n, name in enumerate(names))), "--create-vendors")
    assert (post_rows("vendor-invoices")["status"]["processed"], Vendor.objects.count()) == (4, 3)
    assert Vendor.objects.filter(account="V7").exists()


def test_a_profile_supplies_options_and_the_command_line_wins(file):
    ImportProfile.objects.create(
        kind=KIND.name, name="Bank", options={"mapping": {"vendor": "Whom"}, "currency": "GBP"}
    )
    path = file("V1,1,2026-03-02,10.00", header="Whom,invoice_number,invoice_date,amount")
    assert stage(path, "--profile", "Bank", "--currency", "sek", "--posting-date", "2026-04-01")["totals"] == {
        "SEK": "10.00"
    }
    assert rows()[0].posting_date == date(2026, 4, 1)


def test_a_projects_own_kind_reads_files_by_its_fields(file):
    stage(
        file("Ann;1.234,50;CASH", "Bob;2,00;", "Cy;;barter", header="Payee;Amount;Method"),
        "--currency",
        "EUR",
        kind="payments",
    )
    found = list(StagedPayment.objects.order_by("pk").values_list("amount", "method", "status"))
    assert found == [
        (Decimal("1234.50"), "cash", "to_be_processed"),
        (2, "bank", "to_be_processed"),
        (None, "bank", "error"),
    ]
    assert ErrorEntry.objects.count() == 2
    with pytest.raises(CommandError, match="does not apply"):
        stage(file("Ann,1", header="payee,amount"), "--group-lines", kind="payments")


def test_a_fields_default_currency_serves_a_file_without_one(file):
    assert stage(file("Ann,1.00", header="payee,amount"), kind="payments")["totals"] == {"EUR": "1.00"}


def test_a_posting_date_over_a_year_ahead_is_refused(file):
    with pytest.raises(CommandError, match="over a year ahead"):
        stage(file("V1,1,2026-03-02,1.00,EUR"), "--posting-date", "2999-03-31")


def test_a_line_that_is_no_invoice_creates_no_vendor(file):
    stage(file("Carried forward,x1,,,", "Bolt, Inc,1,2026-03-02,1.00,EUR", "V2,2,soon,1.00,EUR"), "--create-vendors")
    assert sorted(Vendor.objects.values_list("account", flat=True)) == ["V1", "V2"]


def test_a_sum_too_large_for_its_column_refuses_the_file(file):
    with pytest.raises(CommandError, match="refuses the file"):
        stage(file(*["V1,1,2026-03-02,900000000000000.00,EUR"] * 2), "--group-lines")


def test_lanes_validators_and_defaults_may_use_the_database(file, monkeypatch):
    monkeypatch.setattr(kinds["readings"].code, "lane", lambda row: Vendor.objects.get().account)
    assert stage(file("a,1", "b,2", header="meter,value"), kind="readings")["rows"] == 2
    assert list(StagedReading.objects.values_list("lane_key", "taken_at__date")) == [("V1", timezone.localdate())] * 2


@pytest.mark.parametrize("harm", [lambda rows: rows.delete(), lambda rows: rows.update(amount=9)])
def test_verify_fails_when_an_imports_rows_do_not_add_up_by_count_or_by_amount(file, harm):
    stage(file("V1,1,2026-03-02,10.00,EUR", "V1,2,2026-03-02,0.00,EUR"))
    harm(KIND.rows.filter(amount=0))
    assert "do not add up" in " ".join(broken_guarantees())
