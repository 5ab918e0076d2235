import zipfile
from datetime import date
from decimal import Decimal

import pytest

from staging.readers import Limits

from .files import TITLES, read, refusal, xls, xlsx

DAY = date(2026, 3, 4)
TABLE = [TITLES, ["Acme", 1001, DAY, 12.5]]


@pytest.mark.parametrize("write", [xlsx, xls])
def test_cells_read_as_typed_on_the_lines_that_the_spreadsheet_shows(tmp_path, write):
    rows = [[], [], [None, *TITLES], [None, "Acme", 1001, DAY, 0.1 + 0.2], [None, "Bolt", "007", 46085, 1000.1 - 1000]]
    result = read(tmp_path, write(tmp_path, rows))
    assert result.records == [
        (4, ["Acme", "1001", DAY, Decimal("0.3"), "EUR", None], ()),
        (5, ["Bolt", "007", DAY, Decimal("0.1"), "EUR", None], ()),
    ]
    assert (type(result["invoice_number"][0]), result.warnings) == (str, "")


def test_number_cells_ignore_the_decimal_mark_of_text_cells(tmp_path):
    rows = [*TABLE, ["Acme", 2, DAY, "1.234,50"], ["Acme", 3, DAY, 1.234]]
    assert read(tmp_path, xlsx(tmp_path, rows))["amount"] == [Decimal("12.5"), Decimal("1234.5"), None]


@pytest.mark.parametrize(("number", "cause"), [(12345678901234567890, "rounded"), (DAY, "into a date")])
def test_an_identifier_that_the_spreadsheet_ruined_earns_a_warning(tmp_path, number, cause):
    assert cause in read(tmp_path, xlsx(tmp_path, [TITLES, ["Acme", number, DAY, 1]])).warnings


def test_half_converted_dates_are_a_question(tmp_path):
    path = xlsx(tmp_path, [*TABLE, ["Acme", 2, "25/04/2026", 1]])
    assert "swapped" in refusal(tmp_path, path)
    assert read(tmp_path, path, date_order="dmy")["invoice_date"] == [DAY, date(2026, 4, 25)]


@pytest.mark.parametrize(("result", "problems"), [("#N/A", [(2, "currency")]), ("", [(2, "currency")]), ("GBP", [])])
def test_a_formula_without_a_good_result_is_not_an_empty_cell(tmp_path, result, problems):
    rows = [[None, *TITLES, "Currency"], [None, *TABLE[1]]]
    path = xlsx(tmp_path, rows, adjust=lambda sheet: sheet.write_formula("F2", "=X1", None, result))
    assert read(tmp_path, path).problems == problems


def test_a_calculated_amount_is_its_result(tmp_path):
    path = xlsx(tmp_path, TABLE, adjust=lambda sheet: sheet.write_formula("D2", "=3+4", None, 7))
    assert read(tmp_path, path)["amount"] == [7]


def test_an_error_cell_in_xls_is_not_an_empty_cell(tmp_path):
    path = xls(tmp_path, [[*TITLES, "Currency"], TABLE[1]], lambda sheet: sheet.row(1).set_cell_error(4, "#N/A!"))
    assert read(tmp_path, path).problems == [(2, "currency")]


def test_several_sheets_with_the_columns_are_a_question(tmp_path):
    path = xlsx(tmp_path, {"May": TABLE, "June": [TITLES, ["Bolt", 2, DAY, 1]]}, hidden=["June"])
    assert '"May", "June" (hidden)' in refusal(tmp_path, path)
    assert read(tmp_path, path, sheet="june")["vendor"] == ["Bolt"]
    assert '"May", "June"' in refusal(tmp_path, path, sheet="July")


def test_another_sheet_is_a_question_only_if_it_has_dates_and_amounts(tmp_path):
    assert read(tmp_path, xlsx(tmp_path, {"Cover": [["Read me"]], "Data": TABLE, "Spare": []}))["vendor"] == ["Acme"]
    path = xlsx(tmp_path, {"Data": TABLE, "Credits": [["Who", "When", "Sum"], ["Bolt", DAY, -1.5]]})
    assert 'would not be read: "Credits"' in refusal(tmp_path, path)
    assert read(tmp_path, path, sheet="Data")["vendor"] == ["Acme"]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    assert "--sheet" in refusal(tmp_path, xlsx(tmp_path, {"Cover": [], "Old": TABLE}, hidden=["Old"]))


def test_hidden_rows_are_read(tmp_path):
    result = read(tmp_path, xlsx(tmp_path, TABLE, adjust=lambda sheet: sheet.set_row(1, options={"hidden": True})))
    assert result.lines == [2]


@pytest.mark.slow
def test_limits_refuse_a_workbook_before_it_is_loaded(tmp_path):
    assert "unpacks" in refusal(tmp_path, xlsx(tmp_path, TABLE), limits=Limits(unpacked_bytes=1000))
    assert "cells" in refusal(tmp_path, xlsx(tmp_path, TABLE, adjust=lambda sheet: sheet.write("XFD1048576", 1)))
    assert "cells" in refusal(tmp_path, xls(tmp_path, TABLE), limits=Limits(cells=7))


@pytest.mark.parametrize("write", [xlsx, xls])
def test_a_truncated_workbook_is_refused(tmp_path, write):
    assert "cut off" in refusal(tmp_path, write(tmp_path, TABLE).read_bytes()[:2000])


def test_an_encrypted_workbook_is_refused(tmp_path):
    wrapper = xls(tmp_path, TABLE).read_bytes()
    name = "Workbook".encode("utf-16-le") + bytes(16)
    assert "password" in refusal(tmp_path, wrapper.replace(name, "EncryptedPackage".encode("utf-16-le")))


def test_another_kind_of_archive_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "files.zip", "w") as archive:
        archive.writestr("invoices.csv", "vendor")
    assert "not an XLSX workbook" in refusal(tmp_path, tmp_path / "files.zip")


@pytest.mark.slow
def test_a_text_that_many_cells_share_counts_for_each(tmp_path):
    path = xlsx(tmp_path, [[*TITLES, "Description"], *[[*TABLE[1], "x" * 30_000]] * 8000])
    assert "limit of 200,000,000 characters" in refusal(tmp_path, path)


@pytest.mark.slow
def test_a_workbook_that_exhausts_memory_harms_only_the_process_that_unpacks_it(tmp_path):
    path = xlsx(tmp_path, [*TABLE, *[["x" * 30_000]] * 20_000])
    assert "more memory" in refusal(tmp_path, path, limits=Limits(characters=10**12, memory_bytes=300 * 2**20))
