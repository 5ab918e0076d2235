from decimal import Decimal

import pytest

from batchjobs.kit.refusals import Refusal
from staging.readers import Column

from .files import FIRST, HEADER, SECOND, read, refusal

VENDORS = [Column("account", "identifier"), Column("name"), Column("blocked", "boolean", required=False)]


def test_headers_match_loosely_and_by_synonym(tmp_path):
    table = read(tmp_path, " SUPPLIER ,Invoice #,InvoiceDate,Value\n" + FIRST).table
    assert list(table.mapping.values()) == ["SUPPLIER", "Invoice #", "InvoiceDate", "Value"]


@pytest.mark.parametrize(("extra", "field"), [("Date", "invoice_date"), ("Vendor name", "vendor")])
def test_a_precise_name_wins_over_a_synonym(tmp_path, extra, field):
    assert read(tmp_path, f"{extra},{HEADER}x,{FIRST}").table.mapping[field] == field


@pytest.mark.parametrize("pair", ["Value,Gross", "Amount,Gross", "Amount,Amount", "Amount EUR,Amount USD"])
def test_two_columns_for_one_field_are_a_question(tmp_path, pair):
    assert "--map" in refusal(tmp_path, HEADER.replace("amount", pair) + FIRST.replace("\n", ",12.00\n"))


def test_a_mapping_settles_the_question_and_can_leave_a_column_out(tmp_path):
    content = HEADER.replace("amount", "Amount,Gross,Description") + FIRST.replace("\n", ",12.00,Paper\n")
    result = read(tmp_path, content, mapping={"amount": "gross", "description": ""})
    assert (result["amount"], result["description"]) == ([Decimal(12)], [None])


@pytest.mark.parametrize("mapping", [{"colour": "vendor"}, {"vendor": ""}, {"description": "Narrative"}])
def test_a_mapping_that_cannot_apply_is_refused(tmp_path, mapping):
    assert next(iter(mapping)) in refusal(tmp_path, HEADER + FIRST, mapping=mapping)


def test_a_missing_column_lists_those_found(tmp_path):
    with pytest.raises(Refusal, match="(?s)no column for vendor.*could be .Payee. .Acme.") as caught:
        read(tmp_path, "May report\nPayee;Invoice;Date;Amount\nAcme;A1;2026-01-15;1,50\n")
    assert caught.value.columns == {"Payee": "Acme", "Invoice": "A1", "Date": "2026-01-15", "Amount": "1,50"}


def test_titles_repeated_headers_totals_and_notes_are_skipped_and_listed(tmp_path):
    content = f"Spend report\n\n{HEADER}{FIRST},,,\n{HEADER}{SECOND}Total,,,30.50\nNote: net, not gross\n"
    result = read(tmp_path, content)
    assert result.lines == [4, 7]
    assert result.skipped == [(1, "above the header"), (6, "repeated header"), (8, "total"), (9, "title or note")]


@pytest.mark.parametrize("line", [",,,30.50", "Acme Total,,,30.50", "Total,2,,30.50", ",,Grand total:,30.50"])
def test_total_rows_are_skipped(tmp_path, line):
    result = read(tmp_path, HEADER + FIRST + SECOND + line + "\n")
    assert (result.lines, result.skipped) == ([2, 3], [(4, "total")])


def test_subtotals_and_their_grand_total_are_skipped(tmp_path):
    content = f"{HEADER}{FIRST}Acme Total,,,10.00\n{SECOND}Bolt Total,,,20.50\n,,,30.50\n"
    assert read(tmp_path, content).lines == [2, 4]


@pytest.mark.parametrize("vendor", ["Total Ltd", "TOTAL", "Supplier", "Note: see"])
def test_a_vendor_with_a_number_and_a_date_is_data_whatever_its_name(tmp_path, vendor):
    result = read(tmp_path, HEADER + FIRST + FIRST.replace("Acme", vendor))
    assert (result["vendor"], result.problems) == (["Acme", vendor], [])


@pytest.mark.parametrize(
    "line", ["Total Ltd,,,5.00", "TOTAL,T1,,10.00", ",,,10.00", "Bolt,B2,,", ",B2,,", "Bolt,tbc,tbc,tbc"]
)
def test_an_incomplete_line_is_a_problem_not_skipped(tmp_path, line):
    result = read(tmp_path, HEADER + FIRST + line + "\n")
    assert result.skipped == []
    assert {line for line, _ in result.problems} == {3}


def test_a_second_table_is_read_by_its_own_header(tmp_path):
    result = read(tmp_path, HEADER + FIRST * 600 + "\nInvoice,Supplier,Amount GBP,Date\nB2,Bolt,20.50,2026-01-16\n")
    assert (result["vendor"][-1], result["amount"][-1], result["currency"][-1]) == ("Bolt", Decimal("20.50"), "GBP")


@pytest.mark.parametrize("header", ["Ref,Payee,Date,Amount", "\nRef,Payee,When,Cost"])
def test_a_second_table_with_unknown_headers_is_refused(tmp_path, header):
    assert "another table" in refusal(tmp_path, f"{HEADER}{FIRST}{header}\nB2,Bolt,2026-01-16,20.50\n")


def test_data_above_the_header_is_refused(tmp_path):
    assert "above the header" in refusal(tmp_path, FIRST + HEADER + SECOND)


def test_a_kind_without_dates_or_amounts(tmp_path):
    content = "Account,Name,Blocked\n007,Total,yes\nV2,,\nName,Account\nBolt,V3\nSource: the old ledger\n"
    result = read(tmp_path, content, VENDORS)
    assert (result["account"], result["blocked"]) == (["007", "V2", "V3"], [True, None, None])
    assert result.problems == [(3, "name")]


def test_without_dates_only_the_sum_tells_a_total_from_a_payee(tmp_path):
    columns = [Column("payee"), Column("amount", "money")]
    assert read(tmp_path, "payee,amount\nAcme,1\nBolt,2\nTotal,3\n", columns)["payee"] == ["Acme", "Bolt"]
    assert "Line 3 looks like a total" in refusal(tmp_path, "payee,amount\nAcme,1\nTotal,7\n", columns)
    assert read(tmp_path, "payee,amount\nAcme,1\nTotal,7\n", columns, skip=["none"])["payee"] == ["Acme", "Total"]


@pytest.mark.parametrize("line", ['"Bolt,B2,2026-01-16,20.50"', "Bolt Ltd;B2;16.01.2026;20", "Total Gas,G7,,30.50"])
def test_a_line_that_may_be_data_is_never_skipped(tmp_path, line):
    result = read(tmp_path, HEADER + FIRST + SECOND + line + "\n")
    assert (result.skipped, {line for line, _ in result.problems}) == ([], {4})


def test_further_lines_of_an_invoice_are_not_taken_for_its_total(tmp_path):
    assert read(tmp_path, f"{HEADER}{FIRST},,,10.00\n,,,20.00\n").lines == [2, 3, 4]


@pytest.mark.parametrize("note", ["Figures exclude VAT, payroll, rent, and rates.", "Notes,1. Excludes VAT"])
def test_a_footnote_that_spreads_over_cells_is_skipped(tmp_path, note):
    assert read(tmp_path, f"{HEADER}{FIRST}\n{note}\n").skipped == [(4, "title or note")]


@pytest.mark.parametrize("amount", ["40.50", "30.50"])
def test_a_whole_line_that_says_total_and_adds_up_is_a_question(tmp_path, amount):
    content = f"{HEADER}{FIRST}{FIRST}{SECOND}Grand Total,3,2026-01-31,{amount}\n"
    assert "Line 5 looks like a total" in refusal(tmp_path, content)
    assert read(tmp_path, content, skip=["vendor=grand total"]).lines == [2, 3, 4]
    assert read(tmp_path, content, skip=["none"]).lines == [2, 3, 4, 5]
    assert read(tmp_path, content.replace(f"31,{amount}", "31,7.00")).lines == [2, 3, 4, 5]


def test_the_headings_of_groups_and_lines_with_nothing_to_read_are_skipped(tmp_path):
    body = f"North (2),,,30.50\n{FIRST},,,,Rake,2,5.00\n{SECOND}"
    result = read(tmp_path, HEADER.replace("\n", ",Item,Quantity,Price\n") + body)
    assert result.skipped == [(2, "heading of a group"), (4, "nothing in the columns that are read")]


@pytest.mark.parametrize("code", ["EUR", "All"])
def test_an_unread_column_of_other_currencies_is_a_question(tmp_path, code):
    content = f"Billed in,{HEADER},{FIRST}JPY,{SECOND}"
    assert 'Column "Billed in" holds "JPY"' in refusal(tmp_path, content, currency="EUR")
    assert read(tmp_path, content, mapping={"currency": ""})["currency"] == ["EUR", "EUR"]
    assert read(tmp_path, content.replace("JPY", code))["currency"] == ["EUR", "EUR"]


@pytest.mark.parametrize("code", ["PES", "DEM", "XXX"])
def test_a_code_that_is_no_currency_today_never_becomes_one(tmp_path, code):
    content = f"Original currency,{HEADER}{code},{FIRST}"
    assert "no currency code" in refusal(tmp_path, content) and "add:" not in refusal(tmp_path, content)
    assert read(tmp_path, content, currency="ARS")["currency"] == ["ARS"]
    assert read(tmp_path, content, mapping={"currency": "#1"}).problems == [(2, "currency")]


@pytest.mark.parametrize("line", ["Acme,Payee total,30", "Acme,Total of Acme,30", "Acme Total,2 payments,30"])
def test_a_subtotal_is_known_wherever_its_label_stands(tmp_path, line):
    columns = [Column("payee"), Column("note", required=False), Column("amount", "money")]
    assert read(tmp_path, f"payee,note,amount\nAcme,rent,10\nAcme,power,20\n{line}\n", columns).lines == [2, 3]


def test_prose_is_data_among_the_data_and_a_dated_footer_is_not(tmp_path):
    content = (
        f'{HEADER}Bolt Trading Ltd,pending,tbc,awaiting their invoice.\n"Printed by Jo, Finance, Acme, 16/03/2026"\n'
    )
    result = read(tmp_path, content)
    assert (result.lines, result.skipped) == ([2], [(3, "title or note")])
