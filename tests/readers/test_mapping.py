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


@pytest.mark.parametrize(
    "titles",
    [
        ["Supplier(T)", "Transactions Number", "Date of Payment", "Amount Including VAT"],
        ["Credor", "Nota", "Dia", "Quantia"],
        ["a", "b", "c", "d"],
    ],
)
def test_a_mapping_is_proposed_from_names_and_values_and_not_used(tmp_path, titles):
    content = f"Cost centre,Due date,Net,{','.join(titles)}\n"
    content += "".join(f"400,2026-04-30,8.40,{line}" for line in (FIRST, SECOND, FIRST.replace("A1", "A3")))
    mapping = questions(tmp_path, content).proposal.mapping
    assert mapping == dict(zip(BY_PLACE, titles, strict=True))
    assert read(tmp_path, content, mapping=mapping)["vendor"] == ["Acme", "Bolt", "Acme"]


def test_a_proposal_can_be_pasted_into_a_shell_whatever_the_headers_hold(tmp_path):
    title = "Who's `paid` $HOME"
    pasted = refusal(tmp_path, HEADER.replace("vendor", title) + FIRST).rpartition("add: ")[2]
    assert pasted.startswith("--map 'vendor") and shlex.split(pasted) == ["--map", f"vendor={title}"]


def test_all_questions_are_asked_at_once(tmp_path):
    message = refusal(
        tmp_path, "Who;Invoice;Date;Amount;Gross;S/H\nAcme;A1;03/04/2026;1.234;2;S\nBolt;B2;04/05/2026;2.345;3;H\n"
    )
    for remedy in ("--map vendor=Who", "--map amount=", "--date-order", "--decimal-mark", "--sign"):
        assert remedy in message


def test_the_columns_found_are_those_under_the_right_delimiter(tmp_path):
    content = "Credor;Nota;Dia;Texto;Quantia\nOrla;1;14/03/2026;a, b, c, d, e, f, g;10,50\nAzul;2;15/03/2026;h;20,25\n"
    assert '"Credor", "Nota", "Dia", "Texto", "Quantia"' in refusal(tmp_path, content)


def test_a_file_without_a_header(tmp_path):
    proposal = questions(tmp_path, FIRST + SECOND).proposal
    assert (proposal.no_header, proposal.mapping) == (True, BY_PLACE)
    assert "--no-header" in refusal(tmp_path, FIRST + SECOND, mapping=BY_PLACE)  # or its first line would be lost
    for content in (FIRST + SECOND, xlsx(tmp_path, [FIRST.strip().split(","), SECOND.strip().split(",")])):
        result = read(tmp_path, content, mapping=BY_PLACE, no_header=True)
        assert (result.lines, result["vendor"], result.problems) == ([1, 2], ["Acme", "Bolt"], [])


def test_a_place_tells_two_columns_of_one_name_apart(tmp_path):
    content = HEADER.replace("amount", "Amount,Amount") + FIRST.replace("\n", ",12.00\n")
    assert '"amount=#4"' in refusal(tmp_path, content)
    assert read(tmp_path, content, mapping={"amount": "#5"})["amount"] == [12]
    assert '"#9"' in refusal(tmp_path, content, mapping={"amount": "#9"})


def test_under_a_mapping_by_place_a_line_without_values_is_not_a_header(tmp_path):
    result = read(tmp_path, f"Report,,,\na,b,c,d\n{FIRST}Bolt,B2,tbc,tbc\na,b,c,d\n", mapping=BY_PLACE)
    assert (result.lines, result.skipped) == ([3, 4], [(1, "above the header"), (5, "repeated header")])


def test_headings_are_filled_down_as_far_as_their_total(tmp_path):
    proposal = questions(tmp_path, HEADINGS).proposal
    assert (proposal.mapping, proposal.fill_down) == ({"vendor": "#1"}, ["vendor"])
    content = f"{HEADINGS},2026-03-16,3,1.00\nBolt,2026-03-17,4,2.00\n,2026-03-18,5,3.00\n"
    result = read(tmp_path, content, mapping=proposal.mapping, fill_down=["vendor"])
    assert (result["vendor"], result.problems) == (["Acme", "Acme", None, "Bolt", "Bolt"], [(6, "vendor")])


def test_an_optional_field_is_filled_down_across_blocks_and_an_amount_never(tmp_path):
    content = HEADER.replace("\n", ",currency\n") + FIRST.replace("\n", ",USD\n") + FIRST.replace("\n", ",\n") * 1100
    assert set(read(tmp_path, content, fill_down=["currency"])["currency"]) == {"USD"}
    assert "cannot repeat" in refusal(tmp_path, content, fill_down=["amount"])
