import random
from decimal import Decimal

import pytest

from batchjobs.kit.refusals import Refusal
from staging.readers import Column, Limits

from .files import FIRST, HEADER, SECOND, read, refusal


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("vendor", ["Müller & Söhne", "€5 Shop", "ÉÉ", "£land"])
def test_the_encoding_is_told_from_the_bytes(tmp_path, encoding, vendor):
    result = read(tmp_path, (HEADER + FIRST.replace("Acme", vendor)).encode(encoding))
    assert result["vendor"] == [vendor]
    assert result.table.mapping["vendor"] == "vendor"
    assert result.warnings == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_only_accent_may_be_far_into_the_file(tmp_path, encoding):
    result = read(tmp_path, (HEADER + FIRST * 6000 + FIRST.replace("Acme", "Café")).encode(encoding))
    assert result["vendor"][-1] == "Café"
    assert result.lines == list(range(2, 6003))


def test_another_encoding_can_be_named(tmp_path):
    content = (HEADER + FIRST.replace("Acme", "Łódź")).encode("cp1250")
    assert read(tmp_path, content, encoding="cp1250")["vendor"] == ["Łódź"]
    assert "--encoding" in refusal(tmp_path, content, encoding="utf-8")
    assert "not a known encoding" in refusal(tmp_path, content, encoding="klingon")


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_delimiter_and_line_end(tmp_path, delimiter, line_end):
    result = read(tmp_path, (HEADER + FIRST + SECOND).replace(",", delimiter).replace("\n", line_end))
    assert result["amount"] == [Decimal("10.00"), Decimal("20.50")]
    assert result.lines == [2, 3]


def test_a_sep_line_names_the_delimiter(tmp_path):
    result = read(tmp_path, "sep=^\n" + (HEADER + FIRST).replace(",", "^"))
    assert (result["vendor"], result.lines, result.skipped) == (["Acme"], [3], [])


def test_a_file_of_one_column_keeps_its_commas(tmp_path):
    result = read(tmp_path, 'Description\nBolt, M8; zinc\n"Nut, M8"\nTotal\n', [Column("description")])
    assert result["description"] == ["Bolt, M8; zinc", "Nut, M8", "Total"]


def test_line_numbers_count_the_breaks_inside_cells(tmp_path):
    assert read(tmp_path, HEADER + '"Acme\r\nLtd",A1,2026-01-15,1\n\n' + SECOND).lines == [2, 5]


@pytest.mark.parametrize("line", ["Acme,A1,2026-01-15,1,234.50,Paper\n", "Acme,A1,2026-01-15,1,234.50,\n"])
def test_an_unquoted_comma_is_a_problem_not_an_amount(tmp_path, line):
    result = read(tmp_path, HEADER.replace("\n", ",description\n") + SECOND.replace("\n", ",\n") + line)
    assert result["amount"] == [Decimal("20.50"), None]
    assert result.problems == [(3, "amount")]
    assert "6 cells where the header has 5" in result.messages


def test_every_line_shifted_is_every_line_a_problem(tmp_path):
    assert read(tmp_path, HEADER + "Acme,A1,2026-01-15,10,50\n" * 3)["amount"] == [None] * 3


def test_a_delimiter_at_the_end_of_every_line_is_harmless_unless_it_splits_the_amount(tmp_path):
    result = read(tmp_path, HEADER + (FIRST + SECOND).replace("\n", ",\n"))
    assert result.problems == []
    split = HEADER.replace("\n", ",description\n") + "Acme,A1,2026-01-15,10,50,\n" * 2
    assert read(tmp_path, split)["amount"] == [None, None]


def test_a_cell_beyond_the_last_title_is_a_problem_if_it_may_be_the_rest_of_the_amount(tmp_path):
    assert read(tmp_path, HEADER.replace("\n", ",\n") + "Acme,A1,2026-01-15,1,234.50\n")["amount"] == [None]
    assert read(tmp_path, HEADER.replace("\n", ",\n") + "Acme,A1,2026-01-15,1.00,234.50\n")["amount"] == [1]


def test_a_file_cut_inside_a_quoted_cell_is_refused(tmp_path):
    assert "Line 3 opens a quoted cell" in refusal(tmp_path, HEADER + FIRST + 'Bolt,B2,2026-01-16,"1,2')


def test_a_file_cut_anywhere_in_its_last_line_is_never_silent(tmp_path):
    for length in range(1, len(SECOND) - 1):
        content = HEADER + FIRST + SECOND[:length]
        try:
            assert read(tmp_path, content).problems
        except Refusal as refused:
            assert "cut off" in str(refused)
    assert read(tmp_path, HEADER + FIRST + SECOND[:-2], has_control_total=True).lines == [2, 3]


def test_a_whole_file_needs_no_last_line_break(tmp_path):
    result = read(tmp_path, HEADER + FIRST + SECOND.strip())
    assert (result.lines, result.warnings) == ([2, 3], "")


def test_ditto_marks_that_swallow_a_line_are_a_question(tmp_path):
    content = HEADER.replace("\n", ",description\n") + (FIRST + SECOND).replace("\n", ',"\n')
    assert "stray quotation mark" in refusal(tmp_path, content)


def test_nul_never_reaches_a_value(tmp_path):
    result = read(tmp_path, HEADER + "Acme\0,A1,2026-01-15,1\x002\n" + SECOND)
    assert result["vendor"] == ["Acme", "Bolt"]
    assert result.problems == [(2, "amount")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n \r\n", "empty"),
        (random.Random(1).randbytes(3000), "not a workbook, nor text"),
        (bytes(500), "not a workbook, nor text"),
        (b"%PDF-1.7\n1 0 obj", "is a PDF"),
        (b"<html><table><tr><td>vendor", "web page"),
        (b"," * 1_100_000, "not a table"),
    ],
    ids=["empty", "blank", "random", "zeros", "pdf", "html", "endless line"],
)
def test_what_is_not_a_table_is_refused_plainly(tmp_path, content, cause):
    assert cause in refusal(tmp_path, content)


def test_a_missing_file_is_refused(tmp_path):
    assert "cannot be opened" in refusal(tmp_path, tmp_path / "absent.csv")


def test_limits_refuse_the_file(tmp_path):
    assert "limit of 50 bytes" in refusal(tmp_path, HEADER + FIRST, limits=Limits(file_bytes=50))
    long_cell = HEADER + FIRST + SECOND.replace("Bolt", "B" * 31)
    assert "Line 3" in refusal(tmp_path, long_cell, limits=Limits(cell_length=30))
    assert "longer than the limit" in refusal(tmp_path, HEADER + FIRST.replace("Acme", "A" * 200_000))
