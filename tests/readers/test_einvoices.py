import random
import zipfile
from datetime import date, timedelta
from decimal import Decimal

import pytest

from staging.readers import Column, EInvoices, Limits

from . import files
from .einvoices import archive, cii, pdf, ubl

READERS = [EInvoices()]
ENTITIES = b'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c SYSTEM "secret.txt">]><a>&b;&c;</a>'


def read(folder, content, **options):
    return files.read(folder, content, readers=READERS, **options)


def refusal(folder, content, **options):
    return files.refusal(folder, content, readers=READERS, **options)


@pytest.mark.parametrize("content", [ubl(), cii(), pdf({"terms.xml": b"<a/>", "factur-x.xml": cii()})], ids=range(3))
def test_each_syntax_gives_the_same_invoice(tmp_path, content):
    result = read(tmp_path, content)
    assert result.records == [(1, ["Acme", "A1", date(2026, 3, 14), Decimal(119), "EUR", None], ())]
    assert result.warnings == ""


def test_credit_notes_are_negative_and_an_amount_due_that_differs_is_a_warning(tmp_path):
    documents = [
        ubl(root="CreditNote", code="381"),
        cii(code="381"),
        cii(gross="-8.79"),
        ubl(due="1"),
    ]
    result = read(tmp_path, archive({f"{n}.XML": each for n, each in enumerate(documents)}))
    assert result["amount"] == [-119, -119, Decimal("-8.79"), 119]
    assert "1 is due. (1 line: 4)" in result.warnings


@pytest.mark.parametrize(
    ("content", "amount", "reason"),
    [
        (ubl(code="389"), 119, "self-billed"),
        (cii(code="261"), -119, "self-billed"),
        (cii(code="384", preceding="A0"), 119, 'replaces invoice "A0"'),
        (ubl(code="384", preceding="A0"), 119, 'replaces invoice "A0"'),
        (ubl(code="999"), 119, "not one that EN 16931 allows"),
        (ubl(root="CreditNote", code="380"), -119, "type code of an invoice"),
        (cii(code="381", gross="-119"), 119, "makes it a charge"),
    ],
    ids=range(7),
)
def test_a_type_that_changes_the_meaning_holds_the_row(tmp_path, content, amount, reason):
    result = read(tmp_path, content)
    assert (result["amount"], result.problems) == ([amount], [(1, "amount")])
    assert reason in result.messages


@pytest.mark.parametrize("write", [ubl, cii])
def test_the_buyer_and_the_preceding_invoice_are_there_for_a_kind_that_wants_them(tmp_path, write):
    columns = [*files.INVOICE, Column("company", synonyms=("buyer",)), Column("preceding_invoice")]
    result = read(tmp_path, write(preceding="A0"), columns=columns)
    assert (result["company"], result["preceding_invoice"]) == (["Us"], ["A0"])


def test_a_pdf_with_both_zugferd_versions_is_read_by_the_second(tmp_path):
    first = {"ZUGFeRD-invoice.xml": b'<?xml version="1.0"?><CrossIndustryDocument/>'}
    assert read(tmp_path, pdf(first | {"factur-x.xml": cii()}))["amount"] == [119]
    assert "ZUGFeRD 1" in refusal(tmp_path, pdf(first))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("OFXHEADER:100\nDATA:OFXSGML\n<OFX>", "OFX"),
        ('<?xml version="1.0"?>\n<?OFX OFXHEADER="200"?>\n<OFX></OFX>', "OFX"),
        ("{1:F01BANK}{2:O940}{4:\r\n:20:1\r\n:25:NL00\r\n:28C:1\r\n:60F:C260313EUR1,00\r\n", "MT940"),
        ('<!-- a --><Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"/>', "CAMT"),
        ('#FLAGGA 0\n#FNAMN "Åkerö"\n'.encode("cp437"), "SIE"),
        ('<?xml version="1.0"?><n1:AuditFile xmlns:n1="urn:a"></n1:AuditFile>', "SAF-T"),
        ('<p:FatturaElettronica versione="FPR12" xmlns:p="urn:a"/>', "FatturaPA"),
        ('<Invoice xmlns="http://www.ebinterface.at/schema/6p1/"/>', "ebInterface"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("readers", [[], READERS], ids=["tables", "e-invoices"])
def test_a_well_known_format_without_a_reader_is_named_in_one_sentence(tmp_path, content, name, readers):
    message = files.refusal(tmp_path, content, readers=readers)
    assert name in message and message.endswith("this kind has no reader for it.") and ". " not in message


def test_a_member_that_cannot_be_read_is_a_row_in_error_under_its_name(tmp_path):
    members = {"a/": b"", "a/1.xml": ubl(), "scan.pdf": pdf({}), "x.xml": ENTITIES, "b.zip": archive({"2.xml": ubl()})}
    result = read(tmp_path, archive(members | {"__MACOSX/._1.xml": b"\0"}))
    assert (result["amount"], result.skipped) == ([119, None, None, None], [(5, "system file")])
    assert "scan.pdf cannot be read as an e-invoice. It is a plain PDF" in result.messages
    assert result.table.members == {1: "a/1.xml", 2: "scan.pdf", 3: "x.xml", 4: "b.zip"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pdf({}), "plain PDF"),
        (pdf({"factur-x.xml": cii()})[:300], "damaged"),
        (b'<?xml version="1.0"?><Order/>', 'root element is "Order"'),
        (ENTITIES, "DOCTYPE"),
        (ubl()[:-30], "cut off"),
        (ubl(code="325"), "pro forma"),
        (ubl(gross="1,190.00"), "not an amount"),
        (archive({"invoices.csv": b"vendor"}), "no e-invoice"),
    ],
    ids=range(8),
)
def test_what_is_no_e_invoice_is_refused_for_what_it_is(tmp_path, content, cause):
    assert cause in (message := refusal(tmp_path, content)) and "Excel" not in message


@pytest.mark.parametrize(("content", "what"), [(ubl(), "an XML document"), (pdf({}), "a PDF")], ids=range(2))
def test_a_kind_without_the_reader_says_so(tmp_path, content, what):
    assert f"is {what}, and this kind has no reader" in files.refusal(tmp_path, content)


@pytest.mark.slow
def test_limits(tmp_path):
    two = archive({"1.xml": ubl(), "2.xml": ubl()})
    assert "limit of 1 files" in refusal(tmp_path, two, limits=Limits(members=1))
    assert "unpacks" in refusal(tmp_path, two, limits=Limits(unpacked_bytes=1000))
    assert "over the limit" in read(tmp_path, two, limits=Limits(part_bytes=100)).messages
    assert "elements" in refusal(tmp_path, ubl(), limits=Limits(elements=5))
    assert "longer than the limit" in refusal(tmp_path, ubl(), limits=Limits(seconds=0.01))
    assert "not supported" in read(tmp_path, archive({"1.xml": ubl()}, zipfile.ZIP_BZIP2)).messages


def test_any_invoice_comes_back_as_written_and_any_damage_is_an_error_or_harmless(tmp_path):
    chance, members, written = random.Random(15), {}, []
    for number in range(300):
        seller = "A" + "".join(chance.choices("aü&<>'\"ß€-1", k=chance.randrange(12)))
        day, gross = (
            date(2026, 1, 1) - timedelta(chance.randrange(999)),
            Decimal(chance.randrange(-(10**8), 10**8)) / 100,
        )
        content = chance.choice([ubl, cii])(seller, f"00{number}", day.isoformat(), f"{gross:f}")
        if number % 10 == 0:
            content = pdf({"xrechnung.xml": content})
        is_cut = number % 3 == 0
        members[f"{number}.xml"] = content[: chance.randrange(len(content))] if is_cut else content
        written.append((is_cut, [seller, f"00{number}", day, gross, "EUR", None]))
    for (_, values, problems), (is_cut, expected) in zip(
        read(tmp_path, archive(members)).records, written, strict=True
    ):
        assert values == expected or (is_cut and problems and values[3] is None)
