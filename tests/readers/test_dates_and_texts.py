from datetime import UTC, date, datetime

import pytest

from staging.readers import Column

from .files import HEADER, read, refusal, with_dates

FORMS = (
    "2026-03-14|2026/3/14|20260314|14/03/2026|3/14/26|14.03.2026|14. 3. 2026|14-Mar-26|14MAR2026|14th March 2026|"
    "March 14, 2026|Saturday, 14 March 2026|14. März 2026|2026-03-14T23:30:00-05:00|3/14/2026 1:05 PM|46095|46095.75"
)


@pytest.mark.parametrize("text", FORMS.split("|"))
def test_the_forms_of_a_date(tmp_path, text):
    assert read(tmp_path, with_dates(text))["invoice_date"] == [date(2026, 3, 14)]


@pytest.mark.parametrize("text", ["31/02/2026", "March 2026", "7", "soon", "2026-03-14 25:00", "1900-01-03"])
def test_an_unreadable_date_is_a_problem_each_time(tmp_path, text):
    assert read(tmp_path, with_dates(text, text)).problems == [(2, "invoice_date"), (3, "invoice_date")]


def test_one_cell_settles_the_order_of_the_column(tmp_path):
    assert read(tmp_path, with_dates(*["03/04/2026"] * 600, "03/25/2026"))["invoice_date"][0] == date(2026, 3, 4)


def test_an_open_order_is_refused_until_given(tmp_path):
    content = with_dates("2026-01-20", "03/04/2026")
    assert "--date-order" in refusal(tmp_path, content)
    assert read(tmp_path, content, date_order="dmy")["invoice_date"][1] == date(2026, 4, 3)


def test_a_date_that_is_the_same_both_ways_is_no_question(tmp_path):
    assert read(tmp_path, with_dates("04/04/2026"))["invoice_date"] == [date(2026, 4, 4)]


def test_two_orders_are_refused_and_never_swapped(tmp_path):
    content = with_dates("25/03/2026", "03/25/2026")
    assert "mixes" in refusal(tmp_path, content)
    assert read(tmp_path, content, date_order="dmy")["invoice_date"] == [date(2026, 3, 25), None]


def test_dates_that_may_start_with_a_short_year_are_refused(tmp_path, time_machine):
    time_machine.move_to(date(2026, 6, 1))
    assert "year first" in refusal(tmp_path, with_dates("26-01-15", "26-01-20", "26-02-03"))
    assert "year first" in refusal(tmp_path, with_dates("26-03-14"))
    assert read(tmp_path, with_dates("31/12/25", "31/01/26"))["invoice_date"] == [date(2025, 12, 31), date(2026, 1, 31)]


def test_a_datetime_keeps_its_time_and_zone(tmp_path):
    result = read(tmp_path, "at\n2026-03-14 12:05 am\n2026-03-14T08:00:00Z\n", [Column("at", "datetime")])
    assert result["at"] == [datetime(2026, 3, 14, 0, 5), datetime(2026, 3, 14, 8, tzinfo=UTC)]


def identifiers(folder, *numbers):
    return read(folder, HEADER + "".join(f"Acme,{number},2026-01-15,1\n" for number in numbers))


def test_identifiers_stay_as_typed(tmp_path):
    assert identifiers(tmp_path, "00042", "12.00", '="007"', "#5")["invoice_number"] == ["00042", "12.00", "007", "#5"]


def test_rounded_identifiers_stay_text_and_earn_one_warning(tmp_path):
    result = identifiers(tmp_path, "7", "4.72E+21", "5.1E+15")
    assert result["invoice_number"] == ["7", "4.72E+21", "5.1E+15"]
    [warning] = result.table.warnings
    assert "(2 lines: 3, 4)" in warning


def test_only_the_apostrophe_that_guards_a_formula_is_dropped(tmp_path):
    result = identifiers(tmp_path, "'=1+1", "'@A", "'t Hoekje", "''-1")
    assert result["invoice_number"] == ["=1+1", "@A", "'t Hoekje", "''-1"]


def test_long_text_is_a_problem_and_never_cut(tmp_path):
    result = read(tmp_path, HEADER + "A" * 41 + ",A1,2026-01-15,1\n")
    assert (result["vendor"], result.problems) == ([None], [(2, "vendor")])
