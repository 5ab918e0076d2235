"""Files whose amounts, read as they stand, would be wrong."""

from datetime import date
from decimal import Decimal

import pytest
import xlsxwriter

from .files import FIRST, HEADER, SECOND, TITLES, read, refusal, xls, xlsx

DAY = date(2026, 3, 14)


def with_column(title, *cells, amounts=("100.00", "40.00", "7.00")):
    lines = (
        f"Acme,A{n},2026-03-14,{amount},{cell}\n" for n, (amount, cell) in enumerate(zip(amounts, cells, strict=False))
    )
    return HEADER.replace("\n", f",{title}\n") + "".join(lines)


@pytest.mark.parametrize(
    ("title", "plus", "minus"),
    [
        ("Debit/Credit", "C", "D"),
        ("Soll/Haben-Kennzeichen", "H", "S"),
        ("Kz", "H", "S"),
        ("Sens", "1", "2"),
        ("Af Bij", "Bij", "Af"),
        ("X", "Haber", "Debe"),
        ("D/A", "A", "D"),
        ("Flag", "", "CR"),
        ("Op", "+", "-"),
        ("Tipo Doc", "33", "61"),
        ("DocumentType", "RE", "KG"),
        ("Type", "Invoice", "Credit note"),
        ("Belegart", "Rechnung", "Gutschrift"),
        ("Pièce", "Facture", "Avoir"),
    ],
)
def test_a_sign_in_a_column_of_its_own_is_a_question(tmp_path, title, plus, minus):
    content = with_column(title, plus, minus, plus)
    assert f'Column "{title}"' in (message := refusal(tmp_path, content))
    # Only a credit note or a minus is known to be negative. Which side is depends on whose books the file is from.
    assert (f"{title}={minus}" in message) == (minus in ("-", "Credit note", "Gutschrift", "Avoir"))
    assert read(tmp_path, content, sign=f"{title.lower()}={minus.lower()}")["amount"] == [100, -40, 7]
    assert read(tmp_path, content, sign="none")["amount"] == [100, 40, 7]


@pytest.mark.parametrize("usual", ["C", ""])
def test_a_single_credit_far_down_is_found(tmp_path, usual):
    assert "--sign" in refusal(tmp_path, with_column("Kz", *[usual] * 1200, "Dr", amounts=["1.00"] * 1201))


def test_several_values_can_be_negative_and_the_minus_is_part_of_a_value(tmp_path):
    assert read(tmp_path, with_column("Type", "33", "61", "112"), sign="Type=61,112")["amount"] == [100, -40, -7]
    assert read(tmp_path, with_column("Sens", "+1", "-1", "1"), sign="Sens=-1")["amount"] == [100, -40, 7]


def test_payments_among_invoices_are_a_question_whatever_their_signs(tmp_path):
    content = with_column("Document Type", "Invoice", "Payment", amounts=("-100.00", "100.00"))
    assert "--skip" in refusal(tmp_path, content)
    assert read(tmp_path, content, skip=["Document Type=Payment"], scale="-1")["amount"] == [100]
    assert read(tmp_path, with_column("Expense type", "Rent", "Power"))["amount"] == [100, 40]


@pytest.mark.parametrize("cells", [("C", "D"), ("Invoice", "Credit note")])
def test_amounts_that_have_their_signs_raise_no_question(tmp_path, cells):
    result = read(tmp_path, with_column("D/C", *cells, amounts=("100.00", "(40.00)")))
    assert (result["amount"], result.warnings) == ([100, -40], "")


@pytest.mark.parametrize("cells", [("A", "B", "C"), ("Cash", "Credit", "Cash"), ("S", "", ""), ("-", "x", "-")])
def test_other_columns_of_letters_and_words_raise_none(tmp_path, cells):
    assert read(tmp_path, with_column("Class", *cells)).warnings == ""


def test_one_side_on_every_line_is_a_question(tmp_path):
    assert "--sign" in refusal(tmp_path, with_column("Dr/Cr", "Dr", "Dr"))


def test_a_line_whose_sign_is_unclear_is_in_error(tmp_path):
    result = read(tmp_path, with_column("Side", "D", "D", "Debit", amounts=("1.00", "-2.00", "3.00")), sign="Side=D")
    assert (result["amount"], result.problems) == ([-1, None, None], [(3, "amount"), (4, "amount")])


def test_a_mistyped_sign_is_refused_and_a_month_without_credit_notes_is_not(tmp_path):
    assert '"C", "D"' in refusal(tmp_path, with_column("Side", "C", "D"), sign="Side=Debit")
    assert "one column" in refusal(tmp_path, with_column("Side", "C", "D"), sign="Sense=D")
    assert "COLUMN=VALUE" in refusal(tmp_path, with_column("Side", "C", "D"), sign="Side")
    assert 'never "D"' in read(tmp_path, with_column("Side", "C", "C"), sign="Side=D").warnings


def test_a_credit_beside_the_debit_that_is_read_is_not_a_zero(tmp_path):
    content = with_column("Credit", "0.00", "40.00", amounts=("100.00", "0.00")).replace("amount", "Debit")
    assert read(tmp_path, content, mapping={"amount": "Debit"})["amount"] == [100, None]


LINES = "Vendor,Invoice No,Date,Total,Net,Tax\nAcme,1,2026-03-14,{0},60.00,{1}\nAcme,1,2026-03-14,{0},40.00,{2}\n"


def test_a_total_on_each_line_is_not_added_up(tmp_path):
    content = LINES.format("100.00", "", "")
    message = refusal(tmp_path, content, group_lines=True, mapping={"amount": "Total"})
    assert '"Total" repeats' in message and '"Net" adds up' in message
    assert read(tmp_path, content, group_lines=True, mapping={"amount": "Net"})["amount"] == [60, 40]
    assert '"Net" with "Tax"' in refusal(tmp_path, LINES.format("120.00", "12.00", "8.00"), group_lines=True)
    assert "--expect-total" in refusal(tmp_path, LINES.format("119.00", "", ""), group_lines=True)


def test_identical_lines_of_an_invoice_all_count(tmp_path):
    result = read(tmp_path, HEADER + FIRST + FIRST + SECOND, group_lines=True)
    assert (len(result.lines), result.warnings) == (3, "")


WIDE = ["Date", "Vendor", "Series", "Invoice No", "Amount", "Ledger"]
USUAL = ["2026-03-14", "Acme", "", "1001", "100.50", "L1"]
SHIFTED = ["2026-03-15", "Bolt", "Ltd", "A", "7700123", "20.25", "L1"]


def as_csv(folder, rows):
    return "".join(",".join([*row, ""][:7]) + "\n" for row in rows)


@pytest.mark.parametrize("write", [as_csv, xlsx, xls])
@pytest.mark.parametrize("rows", [[USUAL, SHIFTED, SHIFTED], [*[SHIFTED] * 700, USUAL]])
def test_lines_that_spill_over_the_last_header_are_in_error(tmp_path, write, rows):
    result = read(tmp_path, write(tmp_path, [WIDE, *rows]))
    assert list(filter(None, result["amount"])) == [Decimal("100.50")]
    assert len(result.problems) == len(rows) - 1


def test_a_remark_in_the_margin_is_harmless(tmp_path):
    result = read(tmp_path, xlsx(tmp_path, [WIDE, USUAL, *[[*USUAL, "ask Jo"]] * 12]))
    assert result.problems == []


@pytest.mark.parametrize(
    ("usual", "shifted"),
    [
        ("2026-03-14,Acme,,1001,100.50,", "2026-03-15,Bolt,Ltd,A,7700123,20.25"),  # into a column that is empty
        ("2026-03-14,Acme,,1001,100.50,4000", "2026-03-15,Bolt,1002,20.25,4000"),  # a cell is missing
    ],
)
def test_a_shift_that_spills_nothing_is_found_too(tmp_path, usual, shifted):
    result = read(tmp_path, "\n".join([",".join(WIDE), usual, shifted, usual, ""]))
    assert (result["amount"][1], result.problems) == (None, [(3, "amount")])


def test_a_formula_that_was_never_calculated_is_not_zero(tmp_path):
    path = xlsx(tmp_path, [TITLES, ["Acme", 1, DAY]], adjust=lambda sheet: sheet.write_formula("D2", "=3+4"))
    assert (result := read(tmp_path, path))["amount"] == [None] and "never calculated" in result.messages


def test_a_merged_cell_belongs_to_each_line_and_a_merged_amount_counts_once(tmp_path):
    def merge(sheet):
        for cells, value in {
            "E2:E6": "USD",
            "D3:D4": 20,
            "A5:A6": "Cole",
            "B5:B6": 4,
            "C5:C6": "2026-03-14",
            "D5:D6": 5,
        }.items():
            sheet.merge_range(cells, value)

    rows = [["Acme", 1, DAY, 10], ["Acme", 2, DAY], ["Bolt", 3, DAY], [*[None] * 5, "Tape"], [*[None] * 5, "Glue"]]
    result = read(tmp_path, xlsx(tmp_path, [[*TITLES, "Currency", "Item"], *rows], adjust=merge))
    assert (result["amount"], set(result["currency"])) == ([10, 20, None, 5], {"USD"})
    assert (result.problems, result.skipped) == ([(4, "amount")], [(6, "merged with the line above")])


def test_a_workbook_that_counts_from_1904(tmp_path):
    path = xlsx(tmp_path, [TITLES, ["Acme", 1, 44633, 1], ["Acme", 2, DAY, 1]], date_1904=True)
    assert read(tmp_path, path)["invoice_date"] == [DAY, DAY]


@pytest.mark.parametrize(
    ("shown", "code"),
    [('"USD" 0.00', "USD"), ('"CHF"\\ #,##0.00', "CHF"), ('"R$" 0.00', "BRL"), ("[$$-409]0.00", "USD"), ("$0.00", "$")],
)
def test_a_currency_in_the_number_format_is_a_question(tmp_path, shown, code):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [*TITLES, "Currency"])
        sheet.write_row(1, 0, ["Acme", "A1", "2026-03-04", 1, "EUR"])
        sheet.write_row(2, 0, ["Acme", "A2", "2026-03-04", 2], book.add_format({"num_format": shown}))
    assert f"Line 3 shows amounts as {code}, but they would be read as EUR" in refusal(tmp_path, path)
    assert f"as {code}. They were read as GBP. (1 line: 3)" in read(tmp_path, path, currency="GBP").warnings


def with_tax(titles, cells):
    return f"{HEADER.replace('amount', titles)}Acme,1,2026-03-14,{cells}\n"


@pytest.mark.parametrize(
    ("content", "question", "answer", "amounts"),
    [
        (with_tax("Amount,VAT,Sum", "100,19,119"), "without tax", {"mapping": {"amount": "Sum"}}, [119]),
        (with_tax("Value,Sum,CGST,SGST", "100,118,9,9"), "without tax", {"mapping": {"amount": "Value"}}, [100]),
        (with_tax("Value,Gross Total", "100,118"), "without tax", {"mapping": {"amount": "Gross Total"}}, [118]),
        (with_tax("amount", "0000012000"), "--scale", {"scale": "0.01"}, [120]),
        (f"All amounts in USD\n{HEADER}{FIRST}", "read as EUR", {"currency": "USD"}, [10]),
        (f"Figures in thousands\n{HEADER}{FIRST}", "--scale", {"scale": "1"}, [10]),
        (f"{HEADER}{FIRST}{FIRST}Total,,,40.50\n", "total on line 4", {"has_control_total": True}, [10, 10]),
        (with_column("Status", "Paid", "Void"), "--skip Status=Void", {"skip": ["Status=Void"]}, [100]),
        (with_column("Status", "Paid", "Draft"), "--skip none", {"skip": ["none"]}, [100, 40]),
    ],
    ids=range(9),
)
def test_what_else_speaks_against_the_amounts_is_a_question(tmp_path, content, question, answer, amounts):
    assert question in refusal(tmp_path, content)
    result = read(tmp_path, content, **answer)
    assert (result["amount"], result.warnings) == (amounts, "")


def test_a_rule_for_void_lines_does_not_answer_for_cancelled_ones(tmp_path):
    assert "Cancelled" in refusal(tmp_path, with_column("Status", "Paid", "Void", "Cancelled"), skip=["Status=Void"])


def test_an_unreadable_amount_under_a_total_holds_up_no_other_line(tmp_path):
    assert read(tmp_path, f"{HEADER}{FIRST}Bolt,B2,2026-01-16,2O.50\nTotal,,,30.50\n")["amount"] == [10, None]


def test_true_totals_and_ordinary_titles_raise_none(tmp_path):
    body = f"{FIRST}Subtotal,,,10.00\n{SECOND}{SECOND}Subtotal,,,41.00\nTotal,,,51.00\n"
    assert read(tmp_path, f'"Spend over £25,000 in May, in EUR"\n{HEADER}{body}').warnings == ""


def test_a_name_with_sum_in_it_is_no_total(tmp_path):
    assert read(tmp_path, with_column("Name", "Orla", "SUM.ELEC.NORTE").replace("A1", "")).warnings == ""


def test_both_unicode_forms_give_one_text(tmp_path):
    content = HEADER + FIRST.replace("Acme", "Mu\u0308ller") + FIRST.replace("Acme", "M\u00fcller")
    assert read(tmp_path, content)["vendor"] == ["M\u00fcller"] * 2


@pytest.mark.parametrize("days", [("1403", "904"), ("14/03", "09/04"), ("14.03.", "9.4."), ("14-Mar", "9-Apr")])
def test_dates_without_a_year_are_refused_once(tmp_path, days):
    assert "have no year" in refusal(tmp_path, HEADER + "".join(f"Acme,{day},{day},1.00\n" for day in days))
