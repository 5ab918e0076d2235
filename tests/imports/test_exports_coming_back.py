"""What a spreadsheet or a hurried user does to an export before it is uploaded again."""

import csv
import io

import pytest
from django.core.exceptions import ValidationError

from staging.api import import_file
from staging.imports.spreadsheet_damage import is_damaged_form
from staging.ledger.models import StagedInvoice
from staging.testing import post_rows
from tests.builders import command, invoice, staged

pytestmark = pytest.mark.django_db


@pytest.fixture
def upload(tmp_path):
    """Exports an invoice numbered 3-4, and imports the export with other cells and without some columns."""
    staged(invoice("3-4", vendor="V9"))
    post_rows("vendor-invoices")
    [exported] = csv.DictReader(io.StringIO(command("staging_export", "vendor-invoices").lstrip("\ufeff")))

    def edited(cells, without=(), **options):
        line = {name: cell for name, cell in (exported | cells).items() if name not in without}
        with (path := tmp_path / "export.csv").open("w", newline="") as file:
            csv.writer(file).writerows([line, line.values()])
        return import_file("vendor-invoices", path, **options)

    return edited


@pytest.mark.parametrize("also_lost", [[], ["staged_row_version"], ["row_status", "error_codes", "error_messages"]])
def test_an_export_without_its_ids_is_refused(upload, also_lost):
    with pytest.raises(ValidationError, match="but no column staged_row_id"):
        upload({"vendor": "V1"}, without=["staged_row_id", *also_lost])
    assert StagedInvoice.objects.count() == 1


@pytest.mark.parametrize(("accept", "number"), [(False, "3-4"), (True, "04-Mar")])
def test_a_number_that_became_a_date_is_taken_only_on_request(upload, accept, number):
    answer = upload({"vendor": "V1", "invoice_number": "04-Mar"}, accept_lost_zeros=accept)
    assert list(StagedInvoice.objects.values_list("vendor", "invoice_number")) == [("V1", number)]
    assert any("It stays “3-4”" in warning for warning in answer["warnings"]) != accept


@pytest.mark.parametrize(
    ("original", "text"),
    [
        *[("3-4", text) for text in ("04-Mar", "3-Apr", "03. Apr", "3/4/2026", "2026-03-04 00:00:00", "46085")],
        *[("12/2025", "Dec-25"), ("MAR1", "01-Mar"), ("1-2-26", "01/02/2026")],
        *[("00042", "42"), ("7.10", "7.1"), ("12E3", "12000"), ("12E3", "1.20E+04")],
        *[("4720000123456789012", "4.72E+18"), ("4720000123456789012", "4720000123456780000")],
    ],
)
def test_a_spreadsheets_doing_is_recognised(original, text):
    assert is_damaged_form(original, text)


@pytest.mark.parametrize(
    ("original", "text"),
    [("3-4", "3-5"), ("3-4", "4-3"), ("3-4", "INV 3-4"), ("42", "00042"), ("42", "43"), ("7", "07-Mar"), ("", "1")],
)
def test_a_persons_correction_is_not(original, text):
    assert not is_damaged_form(original, text)


def test_a_new_file_with_such_a_number_gets_a_warning(file):
    [warning] = import_file("vendor-invoices", file("V1,04-Mar,2026-03-02,1,EUR", "V1,12-ABC,2026-03-02,1,EUR"))[
        "warnings"
    ]
    assert "turned a code into a date" in warning and warning.endswith("(1 line: 2)")
