"""JSON, fixed-width text, and a programmer's own reader."""

import json
from datetime import date
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st

from batchjobs.kit.refusals import Refusal
from staging.readers import FixedWidth, Reader

from .files import FIRST, HEADER, read, refusal

ONE = '{"Supplier": "Acme", "invoice_number": 42, "date": "2026-03-14", "amount": 0.10}'
FIXED = FixedWidth(
    {"vendor": (1, 10), "invoice_number": (11, 16), "invoice_date": (17, 24), "amount": (25, 36)},
    decimals={"amount": 2},
    skip=["HDR"],
)
seeded = settings(max_examples=40)
invoices = st.lists(
    st.tuples(
        st.text("abcü,;", min_size=1, max_size=2).map("V{}".format),
        st.text("0123456789", min_size=1, max_size=6),
        st.dates(date(2000, 1, 1), date(2026, 1, 1)),
        st.decimals(-(10**8), 10**8, places=2),
    ),
    min_size=1,
    max_size=5,
)


@pytest.mark.parametrize("content", [f"[{ONE},\n {ONE}]", f"{ONE}\n{ONE}\n", f"[{ONE},{ONE}]".encode("utf-16")])
def test_json_and_json_lines(tmp_path, content):
    values = ["Acme", "42", date(2026, 3, 14), Decimal("0.10"), "EUR", None]
    assert read(tmp_path, content).records == [(1, values, ()), (2, values, ())]


@pytest.mark.parametrize(
    "bad", ["{oops}", "7", ONE.replace("}", ', "amount": 9}'), ONE.replace("0.10", "[1]"), ONE.replace("0.10", "NaN")]
)
def test_a_bad_json_line_is_a_row_in_error(tmp_path, bad):
    assert read(tmp_path, f"{ONE}\n{bad}\n{ONE}\n")["amount"] == [Decimal("0.10"), None, Decimal("0.10")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"[{ONE}, {ONE[:20]}", "cut off"),
        (f'{{"data": [{ONE}]}}', 'key "data"'),
        (f"[{ONE}][{ONE}]", "not valid after record 1"),
        ('[{"a":' * 9999, "cut off"),
        ('[{"a": "' + "x" * 2_000_000 + '"}]', "limit of 1,000,000"),
    ],
    ids=range(5),
)
def test_other_json_is_refused(tmp_path, content, cause):
    assert cause in refusal(tmp_path, content)


@pytest.mark.parametrize("escape", [r"\u0000", r"\ud83d", r"\ude00"])
@pytest.mark.parametrize("layout", ["[{},{}]", "{}\n{}\n"])
def test_a_character_that_cannot_be_stored_puts_its_row_in_error(tmp_path, escape, layout):
    whole = ONE.replace("Acme", r"A\\ud83d \ud83d\ude00")
    result = read(tmp_path, layout.format(ONE.replace("Acme", f"Ac{escape}me"), whole))
    assert (result["vendor"], result.problems) == ([None, r"A\ud83d 😀"], [(1, "vendor")])


def test_an_escape_may_lie_across_two_blocks_of_an_array(tmp_path):
    record = ONE.replace("Acme", r"\ud83d\ude00" * 20)
    assert set(read(tmp_path, f"[{','.join([record] * 2000)}]")["vendor"]) == {"😀" * 20}


@seeded
@given(invoices, st.booleans(), st.data())
def test_json_comes_back_as_written_and_a_cut_never_changes_a_value(tmp_path_factory, rows, as_array, data):
    objects = [f'{{"vendor": {json.dumps(v)}, "invoice": "{n}", "date": "{d}", "amount": {a}}}' for v, n, d, a in rows]
    text, folder = f"[{','.join(objects)}]" if as_array else "\n".join(objects), tmp_path_factory.mktemp("json")
    assert [tuple(values[:4]) for _, values, _ in read(folder, text).records] == rows
    try:
        records = read(folder, text[: data.draw(st.integers(1, len(text) - 1))]).records
    except Refusal:
        return
    assert not as_array and [tuple(values[:4]) for _, values, _ in records] == rows[: len(records)]


@seeded
@given(invoices, st.integers(1, 11))
def test_fixed_width_comes_back_as_written_and_a_short_line_is_in_error(tmp_path_factory, rows, lost):
    lines = [f"{v:10}{n:6}{d:%Y%m%d}{int(a * 100):012}" for v, n, d, a in rows]
    result = read(tmp_path_factory.mktemp("fixed"), "\n".join(["HDR 1", *lines, lines[0][:-lost]]), readers=[FIXED])
    assert [tuple(values[:4]) for _, values, _ in result.records[:-1]] == rows
    assert (result.problems, result.skipped) == ([(len(rows) + 2, "amount")], [(1, "header or trailer")])


def test_a_kind_with_a_fixed_width_reader_still_takes_tables(tmp_path):
    assert read(tmp_path, HEADER + FIRST, readers=[FIXED])["amount"] == [10]


class Bank(Reader):
    def accepts(self, head):
        return head.decode().startswith("BANK")

    def records(self, path):
        for line in path.read_text().splitlines()[1:]:
            if line == "!":
                raise ValidationError("The bank has recalled this file.")
            vendor, amount = line.split()
            yield {"vendor": vendor, "invoice_number": 1, "invoice_date": date(2026, 3, 4), "amount": Decimal(amount)}


def test_a_programmers_records_get_the_checks_of_any_file(tmp_path):
    result = read(tmp_path, "BANK\nTotal 1.50\nAcme 1.234\n", readers=[Bank()])
    assert (result["vendor"], result.problems) == (["Total", "Acme"], [(2, "amount")])
    assert refusal(tmp_path, "BANK\n!\n", readers=[Bank()]) == "The bank has recalled this file."
    assert "Bank failed on record 2" in refusal(tmp_path, "BANK\nAcme 1\nBolt\n", readers=[Bank()])
    assert read(tmp_path, (HEADER + "Müller" + FIRST).encode("cp1252"), readers=[Bank()])["amount"] == [10]
