"""Small e-invoices, and the files that carry them."""

import io
import zipfile
from xml.sax.saxutils import escape

from pypdf import PdfWriter


def ubl(
    seller="Acme", number="A1", day="2026-03-14", gross="119.00", due=None, code="380", root="Invoice", preceding=""
):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<{root} xmlns="urn:oasis:names:specification:ubl:schema:xsd:{root}-2" xmlns:a="urn:a" xmlns:b="urn:b">
<b:ID>{escape(number)}</b:ID><b:IssueDate>{day}</b:IssueDate><b:{root}TypeCode>{code}</b:{root}TypeCode>
<b:DocumentCurrencyCode>EUR</b:DocumentCurrencyCode><a:OrderReference><b:ID>PO-9</b:ID></a:OrderReference>
<a:BillingReference><a:InvoiceDocumentReference><b:ID>{preceding}</b:ID></a:InvoiceDocumentReference>
</a:BillingReference><a:AccountingCustomerParty><a:Party><a:PartyLegalEntity><b:RegistrationName>Us</b:RegistrationName>
</a:PartyLegalEntity></a:Party></a:AccountingCustomerParty>
<a:AccountingSupplierParty><a:Party><a:PartyLegalEntity><b:RegistrationName>{escape(seller)}</b:RegistrationName>
</a:PartyLegalEntity></a:Party></a:AccountingSupplierParty>
<a:LegalMonetaryTotal><b:TaxInclusiveAmount currencyID="EUR">{gross}</b:TaxInclusiveAmount>
<b:PayableAmount currencyID="EUR">{due or gross}</b:PayableAmount></a:LegalMonetaryTotal></{root}>""".encode()


def cii(seller="Acme", number="A1", day="2026-03-14", gross="119.00", due=None, code="380", preceding=""):
    return f"""<r:CrossIndustryInvoice xmlns:r="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"
xmlns="urn:a">
<r:ExchangedDocument><ID>{escape(number)}</ID><TypeCode>{code}</TypeCode>
<IssueDateTime><DateTimeString format="102">{day.replace("-", "")}</DateTimeString>
</IssueDateTime></r:ExchangedDocument>
<r:SupplyChainTradeTransaction><ApplicableHeaderTradeAgreement><BuyerTradeParty><Name>Us</Name></BuyerTradeParty>
<SellerTradeParty><Name>{escape(seller)}</Name></SellerTradeParty></ApplicableHeaderTradeAgreement>
<ApplicableHeaderTradeSettlement><InvoiceCurrencyCode>EUR</InvoiceCurrencyCode>
<InvoiceReferencedDocument><IssuerAssignedID>{preceding}</IssuerAssignedID></InvoiceReferencedDocument>
<SpecifiedTradeSettlementHeaderMonetarySummation><GrandTotalAmount>{gross}</GrandTotalAmount>
<DuePayableAmount>{due or gross}</DuePayableAmount></SpecifiedTradeSettlementHeaderMonetarySummation>
</ApplicableHeaderTradeSettlement></r:SupplyChainTradeTransaction></r:CrossIndustryInvoice>""".encode()


def pdf(attachments):
    writer, output = PdfWriter(), io.BytesIO()
    writer.add_blank_page(100, 100)
    for name, content in attachments.items():
        writer.add_attachment(name, content)
    writer.write(output)
    return output.getvalue()


def archive(members, packing=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(output := io.BytesIO(), "w", packing) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return output.getvalue()
