import csv
import io
from decimal import Decimal

import pytest
from django.core.management import CommandError
from python_calamine import CalamineWorkbook

from batchjobs.kit.actors import PROGRAM
from staging.kinds import kinds
from staging.ledger.models import StagedInvoice, VendorTransaction
from staging.mending import correct
from staging.models import RowEvent
from staging.testing import post_rows
from tests.builders import command, invoice, run_waiting_jobs, staged
from tests.processes import manage

pytestmark = pytest.mark.usefixtures("vendor")


def exported(*options):
    return list(csv.DictReader(io.StringIO(command("staging_export", "vendor-invoices", *options))))


def send_back(sheet, folder, *options):
    with (path := folder / "mended.csv").open("w", newline="") as out:
        csv.writer(out, delimiter=";").writerows([sheet[0], *(row.values() for row in sheet)])
    return command("staging_import", "vendor-invoices", path, "--again", *options, "--json")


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
    sheet = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    cells = dict(zip(*sheet.to_python(), strict=True))
    assert (cells["vendor"], cells["amount"], cells["invoice_number"]) == ("=SUM(A1)", -5.5, "00042")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_untouched_export_reads_back_as_it_was(tmp_path, name):
    staged(invoice("-007", "+Plus", "-5.125", currency="KWD"), invoice("8", "V9", "1.234", currency="KWD"))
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
    result = send_back(sheet, tmp_path)
    assert (result["mended"], result["rows"]) == (2, 0)
    assert "no longer in Error" in result["warnings"][0]
    assert RowEvent.objects.latest("pk").changes == {"amount": ["two", "2.00"]}
    command("staging_repost", "vendor-invoices")
    run_waiting_jobs()
    assert sorted(VendorTransaction.objects.values_list("amount", flat=True)) == [1, 2, 3]
    with pytest.raises(CommandError, match="mends no row"):
        send_back(sheet, tmp_path)
    assert "All guarantees hold" in command("batch_verify")


@pytest.mark.parametrize("amount", ["12,345", "1.212,345", "£10,50"])
def test_a_cell_that_was_not_taken_is_not_read_another_way_on_its_return(file, tmp_path, amount):
    command("staging_import", "vendor-invoices", file('V9,1,2026-03-02,"10,50",EUR', f'V1,2,2026-03-02,"{amount}",EUR'))
    post_rows("vendor-invoices")
    sheet = exported()
    sheet[0]["vendor"], sheet[1]["currency"] = "V1", "GBP"
    result = send_back(sheet, tmp_path)
    assert (result["mended"], "Line 3 is refused" in result["warnings"][0]) == (1, True)
    assert list(StagedInvoice.objects.order_by("pk").values_list("amount", flat=True)) == [Decimal("10.50"), None]


def test_one_lines_amount_is_not_offered_as_that_of_its_invoice(file):
    lines = file("V1,1,2026-03-02,1000.00,EUR", "V1,1,2026-03-02,5O.00,EUR")
    command("staging_import", "vendor-invoices", lines, "--group-lines")
    [row] = exported()
    assert (row["amount"], "Enter the sum of all the lines" in row["error_messages"]) == ("", True)


def test_an_export_undoes_no_later_correction_and_heeds_its_controls(tmp_path):
    [row] = staged(invoice(vendor="V9"))
    post_rows("vendor-invoices")
    sheet = [exported()[0] | {"vendor": "V1"}]
    for options, said in ((["--expect-total", "5.00"], "total is 10.00 EUR"), (["--create-vendors"], "does not apply")):
        with pytest.raises(CommandError, match=said):
            send_back(sheet, tmp_path, *options)
    correct(kinds["vendor-invoices"], row.pk, {"amount": Decimal(99)}, by=PROGRAM)
    with pytest.raises(CommandError, match="corrected since"):
        send_back(sheet, tmp_path)
    assert StagedInvoice.objects.values_list("vendor", "amount").get() == ("V9", 99)


@pytest.mark.slow
def test_output_is_utf_8_in_any_locale(transactional_db):
    staged(invoice(vendor="Müller"))
    assert "Müller" in manage("staging_export", "vendor-invoices", PYTHONIOENCODING="ascii").stdout
