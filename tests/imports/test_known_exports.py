"""Invented files in the shapes that well-known programs export."""

# ruff: noqa: E501

from datetime import date
from decimal import Decimal

import pytest
from django.core import checks

from staging.api import import_file
from staging.kinds import kinds
from staging.ledger.models import LedgerEntry, StagedInvoice, StagedVendor, StagedVoucher
from staging.readers import Questions
from staging.testing import post_rows

pytestmark = pytest.mark.django_db
ODOO = "Number,Invoice Partner Display Name,Invoice/Bill Date,Due Date,Untaxed Amount Signed,Total Signed"
BILLS = {
    "Odoo's list of vendor bills": f"""{ODOO},Currency
Heron (2),,,,-80.00,-96.00,
BILL/1,Heron,2026-03-14,2026-04-14,-100.00,-120.00,USD
RBILL/1,Heron,2026-03-14,2026-04-14,20.00,24.00,USD""",
    "Xero's export of bills": """ContactName,InvoiceNumber,InvoiceDate,Total,LineAmount,TaxAmount,Type
Heron,1,14/03/2026,120.00,60.00,12.00,Bill
Heron,1,14/03/2026,120.00,40.00,8.00,Bill
Heron,2,14/03/2026,-24.00,-20.00,-4.00,Bill credit note""",
    "Business Central's posted purchase invoices": """No.,Vendor Invoice No.,Vendor No.,Vendor,Posting Date,Amount,Amount Including VAT
108001,1,Heron,Heron Tools,3/14/2026,100.00,120.00
108002,2,Heron,Heron Tools,3/14/2026,-20.00,-24.00""",
    "ERPNext's purchase register": """Voucher,Posting Date,Supplier,Supplier Name,Payable Account,Net Total,Grand Total
P1,2026-03-14,Heron,Heron Tools,Creditors,100,120
P2,2026-03-14,Heron,Heron Tools,Creditors,-20,-24""",
    "ERPNext's export of purchase invoices": """ID,Supplier,Date,Total,Grand Total,Item (Items),Qty (Items),Amount (Items)
ACC-PINV-1,Heron,2026-03-14,100,120,Spade,1,60
,,,,,Rake,2,40
ACC-PINV-2,Heron,2026-03-14,-20,-24,Rake,1,-20""",
    "Tally's purchase register": """Purchase Register
Date,Particulars,Voucher Type,Voucher No.,Value,Gross Total
14-Mar-26,Heron,Purchase,1,100.00,120.00
14-Mar-26,Heron,Purchase,2,-20.00,-24.00""",
}
FEC = "JournalCode|EcritureNum|EcritureDate|CompteNum|PieceRef|{}|Montantdevise|Idevise\n"
FEC += "AC|1|20260314|6100|F1|{}|80,00|USD\nAC|1|20260314|1200|F1|{}|-80,00|USD"
FEC_XML = """<?xml version="1.0"?><comptabilite><exercice><journal><JournalCode>AC</JournalCode><ecriture>
<EcritureNum>1</EcritureNum><EcritureDate>2026-03-14</EcritureDate>
<ligne><CompteNum>6100</CompteNum><Debit>70.0</Debit></ligne>
<ligne><CompteNum>1200</CompteNum><Montant>7E1</Montant><Sens>c</Sens></ligne>
</ecriture></journal></exercice></comptabilite>"""
DATEV = """"EXTF";700;21;"Buchungsstapel";13;;;;;;1001;456;20250701;4;20260301;20260331;"März";;1;;0;"EUR"
Umsatz (ohne Soll/Haben-Kz);Soll/Haben-Kennzeichen;WKZ Umsatz;Konto;Gegenkonto (ohne BU-Schlüssel);Belegdatum;Belegfeld 1;Skonto
"""
VOUCHERS = [
    ("a French FEC", FEC.format("Debit|Credit", "70,00|0,00", "0,00|70,00")),
    ("a French FEC", FEC.format("Debit|Crédit", "000000070,00+|", "|000000070,00+").replace("|", "\t")),
    ("a French FEC", FEC.format("Montant|Sens", "70,00|D", "70,00|C")),
    ("a French FEC", FEC.format("Montant|Sens", "70,00|+1", "70,00|-1")),
    ("a French FEC", FEC_XML),
    ("a DATEV booking batch", DATEV + '70,00;"H";;1200;6100;1403;"R1";'),
    (
        "Odoo's list of journal items",
        "Date,Journal,Number,Account,Partner,Label,Currency,Debit,Credit\n"
        "2026-03-14,Miscellaneous Operations,M/1,6100,,Rent,USD,70,0\n2026-03-14,Miscellaneous Operations,M/1,1200,,Rent,USD,0,70",
    ),
    (
        "QuickBooks Online's journal report",
        "Journal\n,Transaction date,Transaction type,Num,Account full name,Debit,Credit\n7,,,,,,\n"
        f",03/14/2026,Bill,,6100,70.00,\n,03/14/2026,Bill,,1200,,70.00\n,03/14/2026,Bill,,{'Stock:' * 9}Seeds,,\n"
        "Total for 7,,,,,$70.00,$70.00",
    ),
    (
        "QuickBooks Online's template for journal entries",
        "*JournalNo,*JournalDate,*AccountName,*Debits,*Credits\n1,03/14/2026,6100,70,\n1,,1200,,70",
    ),
    (
        "Xero's journal report",
        "Date,Journal ID,Account Code,Account,Narration,Debit,Credit\n14 Mar 2026,9,6100,Rent,,70,\n14 Mar 2026,9,1200,Bank,,,70",
    ),
    (
        "Business Central's general ledger entries",
        "Posting Date,Document Type,Document No.,G/L Account No.,Amount\n3/14/2026,Invoice,G1,6100,70\n3/14/2026,,G1,1200,-70",
    ),
    (
        "ERPNext's export of journal entries",
        "ID,Posting Date,Account (Accounting Entries),Debit (Accounting Entries),Credit (Accounting Entries)\n"
        "JV-1,2026-03-14,6100,70,0\n,,1200,0,70",
    ),
]
VENDORS = {
    "Business Central's list of vendors": "No.,Name,Responsibility Center,Search Name\nH1,Heron,,HERON",
    "ERPNext's export of suppliers": "ID,Supplier Name,Supplier Group,Disabled\nH1,Heron,Local,0",
}


@pytest.fixture
def send(file, settings):
    settings.STAGING = {"CURRENCY": "EUR"}
    return lambda kind, content, **options: import_file(kind, file(header=content), **options)


@pytest.mark.parametrize("name", BILLS)
def test_bills(send, name):
    assert send("vendor-invoices", BILLS[name])["recognised"] == name
    rows = StagedInvoice.objects.order_by("pk").values_list("vendor", "invoice_date", "amount", "currency", "status")
    assert list(rows) == [("Heron", date(2026, 3, 14), amount, "EUR", "to_be_processed") for amount in (120, -24)]


@pytest.mark.parametrize(("name", "content"), VOUCHERS, ids=range(len(VOUCHERS)))
def test_vouchers(send, name, content):
    result = send("journals", content, create_accounts=True)
    assert (result["recognised"], result["rows"], result["warnings"]) == (name, 1, [])
    post_rows("journals")
    entries = LedgerEntry.objects.exclude(debit=0, credit=0).order_by("account__number")
    assert list(entries.values_list("account__number", "debit", "credit", "currency", "posting_date")) == [
        ("1200", 0, 70, "EUR", date(2026, 3, 14)),
        ("6100", 70, 0, "EUR", date(2026, 3, 14)),
    ]


@pytest.mark.parametrize("name", VENDORS)
def test_vendors(send, name):
    assert send("vendors", VENDORS[name])["recognised"] == name
    assert StagedVendor.objects.values_list("account", "name").get() == ("H1", "Heron")


def test_every_entry_has_a_source_and_a_file_here():
    exports = [export for kind in kinds.values() for export in kind.clues.exports]
    assert {export.name for export in exports if export.source} == {*BILLS, *dict(VOUCHERS), *VENDORS}


def test_odoos_customer_invoices_are_not_taken_for_bills(send):
    with pytest.raises(Questions) as caught:
        send("vendor-invoices", f"{ODOO}\nINV/1,Heron,2026-03-14,2026-04-14,100.00,120.00")
    assert "amount" not in caught.value.proposal.mapping


def test_another_amount_than_the_exports_does_not_get_its_sign(send):
    mapping = {"vendor": "#2", "invoice_number": "#1", "invoice_date": "#3", "amount": "#5"}
    result = send("vendor-invoices", BILLS["Odoo's list of vendor bills"], map=mapping)
    assert (result["recognised"], result["totals"]) == (None, {"USD": "-80.00"})


def test_a_fec_whose_entries_are_all_numbered_zero_gets_a_proposal(send):
    with pytest.raises(Questions) as caught:
        send("journals", VOUCHERS[0][1].replace("|1|", "|0|"))
    assert caught.value.proposal.mapping == {"voucher": "PieceRef"}


def test_datev_takes_the_year_from_its_first_line_and_holds_what_it_cannot_post(send):
    lines = ["1,00;S;;1;2;3112;R1;", "1,00;S;;1;2;101;R1;", "9,00;S;;1;2;201;R2;0,18", "1,00;S;;1;;301;R3;"]
    result = send("journals", DATEV + "\n".join(lines))
    days = StagedVoucher.objects.order_by("pk").values_list("posting_date", flat=True)
    assert list(days[:2]) == [date(2025, 12, 31), date(2026, 1, 1)]
    assert [(each["line"], each["message"][:16]) for each in result["problems"]] == [
        (5, 'Column "Skonto" '),
        (5, 'Column "Skonto" '),
        (6, 'Column "Gegenkon'),
    ]


def test_a_project_adds_an_export_of_its_own(send, settings):
    entry = {"name": "our till", "kind": "vendor-invoices", "scale": "0.01"}
    entry["map"] = {"vendor": "LFNR", "invoice_number": "BLNR", "invoice_date": "BLDT", "amount": "WRBT"}
    settings.STAGING = {"CURRENCY": "EUR", "EXPORTS": [entry]}
    assert send("vendor-invoices", "LFNR,BLNR,BLDT,WRBT\nV1,1,20260314,1250")["recognised"] == "our till"
    assert StagedInvoice.objects.get().amount == Decimal("12.50")
    for mistake in ({"kind": "bills"}, {"map": {"colour": "X"}}, {"when": {"LFNR": "("}}, {"colour": 1}):
        settings.STAGING = {"EXPORTS": [entry | mistake]}
        assert [message.id for message in checks.run_checks(tags=["batchjobs"])].count("staging.E007") == 1
