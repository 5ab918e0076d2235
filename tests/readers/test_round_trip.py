"""Random invoices in random conventions come back the same, or the file is refused for an open question."""

import csv
import io
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from batchjobs.kit.refusals import Refusal

from .files import TITLES, read, xlsx

names = st.sampled_from(["Total", "TOTAL Ltd", "Amount", 'The "Best" Co', "A, B; C|D", "Müller €", "Two\nlines"])
invoices = st.lists(
    st.tuples(
        names | st.text("abcXYZéß&0", min_size=1, max_size=8),
        st.text("0123456789AB/", min_size=1, max_size=8),
        st.dates(date(2000, 1, 1), date(2040, 12, 31)),
        st.integers(-(10**10), 10**10).map(lambda cents: Decimal(cents) / 100) | st.integers(0, 99_999).map(Decimal),
    ),
    min_size=1,
    max_size=6,
)
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y %H:%M", "%d-%b-%y", "%B %d, %Y"]
conventions = st.fixed_dictionaries(
    {
        "date": st.sampled_from(DATE_FORMATS),
        "marks": st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\xa0", ",")]),
        "negative": st.sampled_from(["-{}", "({})", "{}-"]),
        "sign": st.sampled_from(["{}", "€{}", "{} EUR"]),
        "delimiter": st.sampled_from(",;\t|"),
        "line_end": st.sampled_from(["\n", "\r\n"]),
        "order": st.permutations(range(4)),
        "decorated": st.booleans(),
    }
)


def amount_text(amount, convention):
    digits = f"{abs(amount):,f}".translate(dict(zip(b",.", convention["marks"], strict=True)))
    text = convention["sign"].format(digits)
    return convention["negative"].format(text) if amount < 0 else text


def write(folder, invoices, convention):
    rows = [TITLES]
    for vendor, number, day, amount in invoices:
        rows.append([vendor, number, day.strftime(convention["date"]), amount_text(amount, convention)])
    if convention["decorated"]:
        total = amount_text(sum(amount for *_, amount in invoices), convention)
        rows = [["Spend report", "", "", ""], [""] * 4, *rows, ["Total", "", "", total]]
    rows = [[row[position] for position in convention["order"]] for row in rows]
    if convention["encoding"] == "xlsx":
        return xlsx(folder, rows)
    text = io.StringIO()
    csv.writer(text, delimiter=convention["delimiter"], lineterminator=convention["line_end"]).writerows(rows)
    return text.getvalue().encode(convention["encoding"])


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(invoices=invoices, convention=conventions, encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_invoices_come_back_from_text_as_written(tmp_path, invoices, convention, encoding):
    check_round_trip(tmp_path, invoices, convention | {"encoding": encoding})


@pytest.mark.slow
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(invoices=invoices, convention=conventions)
def test_invoices_come_back_from_a_workbook_as_written(tmp_path, invoices, convention):
    check_round_trip(tmp_path, invoices, convention | {"encoding": "xlsx"})


def check_round_trip(tmp_path, invoices, convention):
    content = write(tmp_path, invoices, convention)
    try:
        result = read(tmp_path, content)
    except Refusal as refusal:
        assert "--date-order" in str(refusal) or "--decimal-mark" in str(refusal)
        order = "mdy" if convention["date"].startswith("%m") else "dmy"
        result = read(tmp_path, content, date_order=order, decimal_mark=convention["marks"][1])
    assert [tuple(values[:4]) for _, values, _ in result.records] == invoices
    assert result.problems == []
