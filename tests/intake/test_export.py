import csv
import io

import pytest
from django.core.management import CommandError
from python_calamine import CalamineWorkbook

from staging.ledger.models import StagedInvoice, VendorTransaction
from staging.models import RowEvent
from staging.testing import post_rows
from tests.builders import command, invoice, run_waiting_jobs, staged

pytestmark = pytest.mark.usefixtures("vendor")


def exported(*options):
    return list(csv.DictReader(io.StringIO(command("staging_export", "vendor-invoices", *options))))


def test_text_stays_text_and_negative_amounts_stay_numbers(tmp_path):
    staged(invoice("00042", "=SUM(A1)", "-5.50", description="@home"))
    post_rows("vendor-invoices")
    [row] = exported("--status", "error")
    assert (row["vendor"], row["amount"], row["description"], row["error_codes"]) == (
        "'=SUM(A1)",
        "-5.50",
        "'@home",
        "VENDOR_NOT_FOUND",
    )
    command("staging_export", "vendor-invoices", "--output", tmp_path / "out.xlsx")
    cells = dict(zip(*CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python(), strict=True))
    assert (cells["vendor"], cells["amount"], cells["invoice_number"]) == ("=SUM(A1)", -5.5, "00042")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_untouched_export_reads_back_as_it_was(tmp_path, name):
    staged(invoice("-007", "+Plus", "-5.50"), invoice("8", "V9", "1.234", currency="KWD"))
    post_rows("vendor-invoices")
    command("staging_export", "vendor-invoices", "--output", tmp_path / name)
    result = command("staging_import", "vendor-invoices", tmp_path / name, "--json")
    assert (result["rows"], result["mended"], result["errors"], StagedInvoice.objects.count()) == (0, 0, 0, 2)


def test_a_corrected_export_mends_rows_in_place_and_refuses_those_no_longer_in_error(file, tmp_path):
    command(
        "staging_import",
        "vendor-invoices",
        file("V9,1,2026-03-02,1.00,EUR", "V1,2,2026-03-02,two,EUR", "V1,3,2026-03-02,3.00,EUR"),
    )
    post_rows("vendor-invoices")
    sheet = exported()
    assert sheet[1]["amount"] == "two"
    sheet[0]["vendor"], sheet[1]["amount"], sheet[2]["amount"] = "V1", "2.00", "99.00"
    with (path := tmp_path / "mended.csv").open("w", newline="") as out:
        csv.writer(out, delimiter=";").writerows([sheet[0], *(row.values() for row in sheet)])
    result = command("staging_import", "vendor-invoices", path, "--json")
    assert (result["mended"], result["rows"]) == (2, 0)
    assert "no longer in Error" in result["warnings"][0]
    assert RowEvent.objects.latest("pk").changes == {"amount": ["two", "2.00"]}
    command("staging_repost", "vendor-invoices")
    run_waiting_jobs()
    assert sorted(VendorTransaction.objects.values_list("amount", flat=True)) == [1, 2, 3]
    with pytest.raises(CommandError, match="mends no row"):
        command("staging_import", "vendor-invoices", path, "--again")
    assert "All guarantees hold" in command("batch_verify")
