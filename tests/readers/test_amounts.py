from decimal import Decimal

import pytest

from staging.readers import Column, currency_digits

from .files import FIRST, HEADER, INVOICE, read, refusal, with_amounts


@pytest.mark.parametrize(
    ("value", "forms"),
    [
        ("1234.50", ["1,234.50", "1.234,50", "1 234,5", "1\u202f234,50 €", "1’234.50", "EUR 1234.5", "+1234.5000"]),
        ("-12.50", ["(12.50)", "12,50-", "−12.50", "-€12.50", "€-12.50", "(€12.50)", "€ (12.50)", "'-12.50"]),
        ("0", ["-", "–", " € -   ", "-0.00"]),
        ("1234567", ["1,234,567", "1.234.567", "12,34,567.00", "1.234.567,-"]),
    ],
)
def test_the_forms_of_an_amount(tmp_path, value, forms):
    for form in forms:
        [amount] = read(tmp_path, with_amounts(form))["amount"]
        assert (amount, amount.is_signed()) == (Decimal(value), value.startswith("-")), form


@pytest.mark.parametrize(
    "text", ["NaN", "1e5", "1_000", "12.50 CR", "1,2,3", "--5", "(5", "-(5)", "5%", "1 2", "0.125", "9" * 12, "#REF!"]
)
def test_an_unreadable_amount_is_a_problem_that_quotes_the_cell(tmp_path, text):
    result = read(tmp_path, with_amounts("1.50", text))
    assert (result["amount"], result.problems) == ([Decimal("1.50"), None], [(3, "amount")])
    assert f'Column "amount" holds "{text}"' in result.messages


def test_one_cell_settles_the_decimal_mark_of_the_column(tmp_path):
    assert read(tmp_path, with_amounts(*["1.234"] * 600, "5,50"))["amount"][0] == 1234


def test_an_open_decimal_mark_is_refused_until_given(tmp_path):
    content = with_amounts("12", "1.234")
    assert '"1.234" on line 3' in refusal(tmp_path, content)
    assert read(tmp_path, content, decimal_mark=",")["amount"] == [12, 1234]


def test_two_decimal_marks_are_refused_until_one_is_given(tmp_path):
    content = with_amounts("1.50", "2,50")
    assert "--decimal-mark" in refusal(tmp_path, content)
    assert read(tmp_path, content, decimal_mark=",").problems == [(2, "amount")]


@pytest.mark.parametrize(("currency", "good", "bad"), [("JPY", "5.00", "5.50"), ("KWD", "0.125", "0.1255")])
def test_decimals_follow_the_currency(tmp_path, currency, good, bad):
    assert read(tmp_path, with_amounts(good, bad, currency=currency))["amount"] == [Decimal(good), None]


def test_the_currency_is_the_cell_then_the_option_then_the_sign_then_the_fallback(tmp_path):
    assert read(tmp_path, with_amounts("5", currency="usd"), currency="CHF")["currency"] == ["USD"]
    assert read(tmp_path, with_amounts("5"), currency="chf")["currency"] == ["CHF"]
    assert read(tmp_path, with_amounts("£5", "5"))["currency"] == ["GBP", "EUR"]


def test_no_currency_or_an_unknown_one_is_a_problem(tmp_path):
    assert read(tmp_path, HEADER + FIRST, fallback_currency="").problems == [(2, "currency")]
    assert read(tmp_path, with_amounts("5", currency="Dollar")).problems == [(2, "currency")]
    assert "--currency" in refusal(tmp_path, HEADER + FIRST, currency="Dollar")
    assert read(tmp_path, with_amounts("5", currency="EURO"), currency="USD")["currency"] == ["EUR"]


def test_a_sign_that_contradicts_the_currency_is_a_problem(tmp_path):
    assert read(tmp_path, with_amounts("£5", "€5"), currency="EUR")["amount"] == [None, 5]


def test_dollar_signs_are_a_question_until_a_currency_is_given(tmp_path):
    assert "would be read as EUR" in refusal(tmp_path, with_amounts("$5"))
    assert read(tmp_path, with_amounts("$5"), fallback_currency="USD").warnings == ""
    result = read(tmp_path, with_amounts("$5", "($6.00)"), currency="GBP")
    assert (result["amount"], result["currency"], len(result.table.warnings)) == ([5, -6], ["GBP", "GBP"], 1)


@pytest.mark.parametrize("title", ["Amount (£)", "Amount GBP", "amount_gbp", "Value in GBP"])
def test_the_header_can_state_the_currency(tmp_path, title):
    content = HEADER.replace("amount", title) + FIRST
    assert read(tmp_path, content)["currency"] == ["GBP"]
    assert read(tmp_path, content, currency="USD").problems == [(2, "amount")]


def test_a_header_in_thousands_is_a_question(tmp_path):
    content = HEADER.replace("amount", "£'000") + FIRST
    assert "--scale" in refusal(tmp_path, content, mapping={"amount": "£'000"})
    assert read(tmp_path, content, mapping={"amount": "£'000"}, scale="1000")["amount"] == [10_000]


def test_a_kind_without_a_currency_column_needs_no_currency(tmp_path):
    result = read(tmp_path, HEADER + FIRST, INVOICE[:4], fallback_currency="")
    assert (result["amount"], result.problems) == ([10], [])


def test_quantities(tmp_path):
    columns = [Column("count", "integer"), Column("weight", "decimal", max_digits=5, decimal_places=2)]
    result = read(tmp_path, "count;weight\n1 000;2,5\n3,0;1000\n2,5;0,125\n", columns)
    assert (result["count"], result["weight"]) == ([1000, 3, None], [Decimal("2.5"), None, None])
    assert type(result["count"][1]) is int


def test_currency_digits():
    assert [currency_digits(code) for code in ("EUR", "jpy", "KWD", "HUF", "ABC", "")] == [2, 0, 3, 2, None, None]
