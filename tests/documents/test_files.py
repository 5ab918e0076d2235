import json
import random
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from batchjobs.monitoring.verify import broken_guarantees
from staging.api import import_file
from staging.imports import documents
from staging.ledger.models import StagedVoucherLine
from staging.testing import errors_of, post_rows
from tests.builders import command
from tests.documents.vouchers import entries, staged_vouchers, voucher
from tests.webshop import blocks
from tests.webshop.models import Order, StagedOrder

FEC = [
    "JournalCode|JournalLib|EcritureNum|EcritureDate|CompteNum|CompteLib|PieceDate|EcritureLib|Debit|Credit|Idevise|",
    "VE|Ventes|00000001|20260109|411000|Clients|20260108|Total mars |0000000120,00|0000000000,00||",
    "BQ|Banque|00000001|20260112|512000|Banque |20260108|Virement   |0000000005,00|0000000000,00||",
    "VE|Ventes|00000001|20260109|701000|Ventes |20260108|Total mars |0000000000,00|0000000120,00||",
    "BQ|Banque|00000001|20260112|411000|Clients|20260108|Virement   |0000000000,00|0000000004,00||",
]


@pytest.mark.parametrize(("delimiter", "ending"), [("|", "\n"), ("\t", "\r\n"), ("|", "\r\r\n")])
def test_a_french_fec_needs_no_mapping(tmp_path, delimiter, ending):
    (path := tmp_path / "FEC.txt").write_bytes("".join(line.replace("|", delimiter) + ending for line in FEC).encode())
    found = command("staging_import", "journals", path, "--currency", "EUR", "--create-accounts", "--json")
    assert (found["lines"], found["rows"], found["totals"], found["warnings"]) == (4, 2, {"EUR": "125.00"}, [])
    assert [[line.source_line for line in row.lines.all()] for row in staged_vouchers()] == [[2, 4], [3, 5]]
    assert "Of 2 unposted documents with 4 lines, 1 would fail" in command("staging_post", "journals", "--dry-run")
    report = post_rows("journals")
    assert (report["posted"], report["errors"], broken_guarantees()) == ({"EUR": "120.00"}, {"UNBALANCED": 1}, [])


def test_lines_are_gathered_wherever_they_stand_across_batches(journal, monkeypatch):
    monkeypatch.setattr(documents, "BATCH", 7)
    lines = [line for number in range(1, 41) for line in voucher(number, "x" if number % 4 == 0 else number, number)]
    random.Random(16).shuffle(lines)
    found = journal(*lines)
    assert (found["lines"], found["rows"], found["errors"]) == (80, 40, 10)
    assert sorted(each["line"] for each in found["problems"]) == [n for n, line in enumerate(lines, 2) if ",x," in line]
    assert post_rows("journals")["posted"] == {"EUR": f"{sum(n for n in range(41) if n % 4)}.00"}
    assert (len(entries()), broken_guarantees()) == (60, [])


def test_the_manuals_file(file):
    header, *lines = blocks("csv")[0].splitlines()
    assert import_file("orders", file(*lines, header=header))["totals"] == {"EUR": "10.00"}
    assert [(row.customer, row.lines.count()) for row in StagedOrder.objects.order_by("pk")] == [
        ("Wren Glass", 2),
        ("Orla Paper", 1),
    ]


def test_a_header_field_may_stand_on_one_line_only_and_the_default_does_not_contradict_it(journal):
    assert journal("GL,1,2026-03-02,1000,10,,USD", "GL,1,,4000,,10,")["totals"] == {"USD": "10.00"}
    assert post_rows("journals")["posted"] == {"USD": "10.00"}


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ("GL,1,2026-03-03,4000,,10,", "differ in “posting date”: “2026-03-02” and “2026-03-03”"),
        ("GL,1,soon,4000,,10,", 'Line 3: Column "posting_date" holds "soon"'),
        ("GL,1,,4000,,ten,", 'Line 3: Column "credit" holds "ten"'),
        ("GL,1,,,,10,", 'Line 3: Column "account" is empty'),
        ("GL,1,,4000,,,", "Line 3: The line has neither"),
        ("GL,1,,4000,,10.0010,", "Line 3: The amount 10.001 has more decimals than the 2 of EUR"),
        ("GL,1,,4000,,1,000.00,", "Line 3: The line has 8 cells"),
        ("GL,,,4000,,10,", 'Line 3: Column "voucher" is empty'),
    ],
)
def test_one_bad_line_holds_the_whole_document_and_no_other(journal, second, reason):
    assert journal(voucher(1)[0], second, *voucher(2))["rows"] == 2
    [(code, message)] = errors_of(first := staged_vouchers()[0])
    assert (code, first.lines.count()) == ("INVALID_VALUE", 2) and reason in message
    assert (post_rows("journals")["status"]["processed"], len(entries()), broken_guarantees()) == (1, 2, [])


def test_a_line_without_a_key_stands_alone_if_it_is_plainly_another_documents(orders):
    found = orders("1,Orla,BOX,1,1.00", ",Wren,BOX,1,2.00", ",Wren,BOX,1,3.00")
    assert (found["rows"], found["errors"], post_rows("orders")["posted"]) == (3, 2, {"EUR": "1.00"})


def test_a_line_that_says_total_is_not_skipped_from_a_document(orders):
    assert orders("1,Orla,BOX,1,1.00", "1,,BOX,1,2.00", "1,,Total,1,3.00", "Total,,,,6.00")["lines"] == 3


def test_a_document_needs_its_date_and_a_currency(journal):
    journal("GL,1,,1000,10,,", "GL,1,,4000,,10,", currency="")
    assert [message for _, message in errors_of(staged_vouchers()[0])] == [
        "No line of this document has a value for “posting date”.",
        "No currency is given. Use one such as EUR.",
    ]
    assert journal("GL,2,,1000,10,,", "GL,2,,4000,,10,", posting_date="2026-03-31")["errors"] == 0


def test_one_amount_with_a_sign_or_a_side(journal):
    header, lines = "Voucher,Date,Account,Amount,Sens", ("1,2026-03-02,1000,10,D", "1,2026-03-02,4000,10,C")
    with pytest.raises(ValidationError, match="--sign"):
        journal(*lines, header=header)
    assert journal(*lines, header=header, sign="Sens=C")["totals"] == {"EUR": "10.00"}
    journal("2,2026-03-02,1000,-5", "2,2026-03-02,4000,5", header="Voucher,Date,Account,Amount")
    post_rows("journals")
    assert entries() == [("1000", 10, 0), ("4000", 0, 10), ("1000", 0, 5), ("4000", 5, 0)]


@pytest.mark.parametrize(("titles", "missing"), [("Debit,Other", "for credit"), ("In,Out", "for debit, credit")])
def test_a_journal_without_its_amounts_is_refused(journal, titles, missing):
    with pytest.raises(ValidationError, match=f"no column {missing}"):
        journal("1,2026-03-02,1000,10.00,", "1,2026-03-02,4000,,10.00", header=f"Voucher,Date,Account,{titles}")


def test_control_totals_count_lines_and_documents(journal):
    lines = [*voucher(1), *voucher(2, 5)]
    for wrong in ({"expect_lines": 2}, {"expect_rows": 4}, {"expect_total": 30}):
        with pytest.raises(ValidationError, match="expected"):
            journal(*lines, **wrong)
    assert not StagedVoucherLine.objects.exists()
    assert journal(*lines, expect_lines=4, expect_rows=2, expect_total=Decimal(15))["errors"] == 0


def test_json_may_nest_the_lines(tmp_path):
    order = {name: value for name, value in json.loads(blocks("json")[0]).items() if name != "idempotency_key"}
    (path := tmp_path / "orders.json").write_text(json.dumps([order, order | {"reference": "2", "lines": []}]))
    found = import_file("orders", path)
    assert (found["lines"], found["rows"], found["errors"], found["totals"]) == (3, 2, 1, {"EUR": "23.50"})
    post_rows("orders")
    assert Order.objects.get().orderline_set.count() == 2
