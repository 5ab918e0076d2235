"""Naming columns by their place, filling down, and proposals."""

import shlex

import pytest

from staging.readers import Questions

from .files import FIRST, HEADER, SECOND, read, refusal, xlsx

BY_PLACE = {"vendor": "#1", "invoice_number": "#2", "invoice_date": "#3", "amount": "#4"}
HEADINGS = ",Date,Invoice No,Amount\nAcme,,,\n,2026-03-14,1,10.50\n,2026-03-15,2,20.25\nTotal for Acme,,,30.75\n"


def questions(folder, content, **options):
    with pytest.raises(Questions) as caught:
        read(folder, content, **options)
    return caught.value


def with_titles(titles):
    content = f"Cost centre,Due date,Net,{titles}\n"
    return content + "".join(f"400,2026-04-30,8.40,{line}" for line in (FIRST, SECOND, FIRST.replace("A1", "A3")))


def test_titles_with_the_same_words_are_proposed_and_not_used(tmp_path):
    titles = ["Supplier(T)", "No. of invoice", "Date of invoice", "Gross EUR (T)"]
    proposal = questions(tmp_path, with_titles(",".join(titles))).proposal
    assert proposal.mapping == dict(zip(BY_PLACE, titles, strict=True))
    assert proposal.reasons == ["all 3 lines can be read"]
    assert read(tmp_path, with_titles(",".join(titles)), mapping=proposal.mapping)["vendor"] == ["Acme", "Bolt", "Acme"]


def test_a_column_is_never_proposed_only_because_no_other_is_left(tmp_path):
    asked = questions(tmp_path, with_titles("a,b,c,d"))
    assert asked.proposal.mapping == {"invoice_date": "c", "amount": "d"}
    assert 'vendor: It could be "Cost centre" (400), "a" (Acme, Bolt), "b" (A1, B2).' in str(asked)


def test_one_of_two_dates_or_amounts_is_not_proposed(tmp_path):
    assert not questions(tmp_path, with_titles("vendor,invoice,c,d").replace("Due date,Net", "e,f")).proposal


def test_a_total_at_the_end_is_not_taken_for_the_header(tmp_path):
    content = f"Report\na,b,c,d\n{FIRST}{SECOND}"
    assert str(questions(tmp_path, f"{content}Total,,,30.50\n").proposal) == str(questions(tmp_path, content).proposal)


def test_a_proposal_can_be_pasted_into_a_shell_whatever_the_headers_hold(tmp_path):
    title = "Who's `owed` $HOME"
    pasted = refusal(tmp_path, HEADER.replace("amount", title) + FIRST).rpartition("add: ")[2]
    assert pasted.startswith("--map 'amount") and shlex.split(pasted) == ["--map", f"amount={title}"]


def test_all_questions_are_asked_at_once(tmp_path):
    message = refusal(tmp_path, "Who;Invoice;Date;Amount;S/H\nAcme;A1;03/04/2026;1.234;S\nBolt;B2;04/05/2026;2.345;H\n")
    for remedy in ("--map vendor=COLUMN", "--date-order", "--decimal-mark", "--sign"):
        assert remedy in message


def test_the_columns_found_are_those_under_the_right_delimiter(tmp_path):
    content = "Credor;Nota;Dia;Texto;Quantia\nOrla;1;14/03/2026;a, b, c, d, e, f, g;10,50\nAzul;2;15/03/2026;h;20,25\n"
    assert '"Credor", "Nota", "Dia", "Texto", "Quantia"' in refusal(tmp_path, content)


def test_a_file_without_a_header(tmp_path):
    proposal = questions(tmp_path, FIRST + SECOND).proposal
    assert (proposal.no_header, proposal.mapping) == (True, {"invoice_date": "#3", "amount": "#4"})
    assert "--no-header" in refusal(tmp_path, FIRST + SECOND, mapping=BY_PLACE)  # or its first line would be lost
    for content in (FIRST + SECOND, xlsx(tmp_path, [FIRST.strip().split(","), SECOND.strip().split(",")])):
        result = read(tmp_path, content, mapping=BY_PLACE, no_header=True)
        assert (result.lines, result["vendor"], result.problems) == ([1, 2], ["Acme", "Bolt"], [])


def test_a_place_tells_two_columns_of_one_name_apart(tmp_path):
    content = HEADER.replace("amount", "Amount,Amount") + FIRST.replace("\n", ",12.00\n")
    assert '"#4" (10.00), "#5" (12.00)' in refusal(tmp_path, content)
    assert read(tmp_path, content, mapping={"amount": "#5"})["amount"] == [12]
    assert '"#9"' in refusal(tmp_path, content, mapping={"amount": "#9"})


def test_under_a_mapping_by_place_a_line_without_values_is_not_a_header(tmp_path):
    result = read(tmp_path, f"Report,,,\na,b,c,d\n{FIRST}Bolt,B2,tbc,tbc\na,b,c,d\n", mapping=BY_PLACE)
    assert (result.lines, result.skipped) == ([3, 4], [(1, "above the header"), (5, "repeated header")])


def test_headings_are_filled_down_as_far_as_their_total(tmp_path):
    assert "add --fill-down vendor" in refusal(tmp_path, HEADINGS)
    content = f"{HEADINGS},2026-03-16,3,1.00\nBolt,2026-03-17,4,2.00\n,2026-03-18,5,3.00\n"
    result = read(tmp_path, content, mapping={"vendor": "#1"}, fill_down=["vendor"])
    assert (result["vendor"], result.problems) == (["Acme", "Acme", None, "Bolt", "Bolt"], [(6, "vendor")])


def test_an_optional_field_is_filled_down_across_blocks_and_an_amount_never(tmp_path):
    content = HEADER.replace("\n", ",currency\n") + FIRST.replace("\n", ",USD\n") + FIRST.replace("\n", ",\n") * 1100
    assert set(read(tmp_path, content, fill_down=["currency"])["currency"]) == {"USD"}
    assert "cannot repeat" in refusal(tmp_path, content, fill_down=["amount"])
