"""One invoice in either syntax of EN 16931, UBL or CII."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import Limits
from staging.readers.formats.sniffing import HEAD_BYTES, refusal_of_known_format
from staging.readers.messages import quote

# These type codes of UNTDID 1001 mark credit notes. They state positive amounts, which the seller owes.
CREDIT_TYPES = {"81", "83", "261", "262", "296", "308", "381", "396", "420", "458", "502", "503", "532"}
# The other codes that rule BR-CL-01 of EN 16931 allows.
INVOICE_TYPES = set(
    "71 80 82 84 102 130 202 203 204 211 218 219 295 326 331 380 382 383 384 385 386 387 388 389 390 393 394 395 "  # noqa: SIM905
    "456 457 471 472 473 500 501 527 553 575 623 633 751 780 817 870 875 876 877 935".split()
)
SELF_BILLED_TYPES = {"261", "389", "471", "473", "500", "501", "502", "527"}
CORRECTED_TYPES = {"384", "471", "472", "473"}
NO_INVOICES = {
    # Translators: "It" is an e-invoice, or the file that should hold one.
    "220": gettext_lazy("It is an order (type {code}), which is not to be posted."),
    "231": gettext_lazy("It is an order response (type {code}), which is not to be posted."),
    "310": gettext_lazy("It is a quotation (type {code}), which is not to be posted."),
    "325": gettext_lazy("It is a pro forma invoice (type {code}), which is not to be posted."),
}
_AMOUNT = re.compile(r"[-+]?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})")
_DAY = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:Z|[-+][0-9:]{5})?|([0-9]{8})")


class Invoice(NamedTuple):
    vendor: str
    invoice_number: str
    invoice_date: date
    amount: Decimal
    currency: str
    buyer: str
    buyer_vat_number: str
    preceding_invoice: str
    hold: str
    warning: str


class Paths(NamedTuple):
    """Where one syntax keeps each value. The comments give the numbers of the business terms in EN 16931."""

    seller: str  # BT-27
    trading_name: str  # BT-28
    buyer: str  # BT-44
    buyer_tax_numbers: str  # BT-48
    preceding: str  # BT-25
    number: str  # BT-1
    day: str  # BT-2
    type: str  # BT-3
    currency: str  # BT-5
    net: str  # BT-109
    tax: str  # BT-110, and BT-111 in another currency
    gross: str  # BT-112
    due: str  # BT-115


_UBL = Paths(
    seller="AccountingSupplierParty/Party/PartyLegalEntity/RegistrationName",
    trading_name="AccountingSupplierParty/Party/PartyName/Name",
    buyer="AccountingCustomerParty/Party/PartyLegalEntity/RegistrationName",
    buyer_tax_numbers="AccountingCustomerParty/Party/PartyTaxScheme/CompanyID",
    preceding="BillingReference/InvoiceDocumentReference/ID",
    number="ID",
    day="IssueDate",
    type="InvoiceTypeCode",
    currency="DocumentCurrencyCode",
    net="LegalMonetaryTotal/TaxExclusiveAmount",
    tax="TaxTotal/TaxAmount",
    gross="LegalMonetaryTotal/TaxInclusiveAmount",
    due="LegalMonetaryTotal/PayableAmount",
)
_SELLER = "SupplyChainTradeTransaction/ApplicableHeaderTradeAgreement/SellerTradeParty"
_BUYER = "SupplyChainTradeTransaction/ApplicableHeaderTradeAgreement/BuyerTradeParty"
_SETTLEMENT = "SupplyChainTradeTransaction/ApplicableHeaderTradeSettlement"
_SUMS = f"{_SETTLEMENT}/SpecifiedTradeSettlementHeaderMonetarySummation"
_CII = Paths(
    seller=f"{_SELLER}/Name",
    trading_name=f"{_SELLER}/SpecifiedLegalOrganization/TradingBusinessName",
    buyer=f"{_BUYER}/Name",
    buyer_tax_numbers=f"{_BUYER}/SpecifiedTaxRegistration/ID",
    preceding=f"{_SETTLEMENT}/InvoiceReferencedDocument/IssuerAssignedID",
    number="ExchangedDocument/ID",
    day="ExchangedDocument/IssueDateTime/DateTimeString",
    type="ExchangedDocument/TypeCode",
    currency=f"{_SETTLEMENT}/InvoiceCurrencyCode",
    net=f"{_SUMS}/TaxBasisTotalAmount",
    tax=f"{_SUMS}/TaxTotalAmount",
    gross=f"{_SUMS}/GrandTotalAmount",
    due=f"{_SUMS}/DuePayableAmount",
)
_CREDIT_NOTE = "{urn:oasis:names:specification:ubl:schema:xsd:CreditNote-2}CreditNote"
_SYNTAXES = {
    "{urn:oasis:names:specification:ubl:schema:xsd:Invoice-2}Invoice": _UBL,
    _CREDIT_NOTE: _UBL._replace(type="CreditNoteTypeCode"),
    "{urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100}CrossIndustryInvoice": _CII,
}


class OlderZugferd(Refusal):
    pass


def invoice_in_xml(content: bytes, limits: Limits) -> Invoice:
    if refusal := refusal_of_known_format(content[:HEAD_BYTES]):
        raise Refusal(refusal)
    root = _parsed(content, limits)
    if _name(root) == "StandardBusinessDocument" and len(root) == 2:  # Peppol's envelope: a header, and the document
        root = root[1]
    if _name(root) == "CrossIndustryDocument":
        # Translators: "It" is an e-invoice, or the file that should hold one.
        raise OlderZugferd(_("It is a ZUGFeRD 1 invoice, which is older than EN 16931. Ask for ZUGFeRD 2 or Factur-X."))
    if root.tag not in _SYNTAXES:
        raise Refusal(
            # Translators: "It" is an e-invoice, or the file that should hold one.
            _("It is XML, but not an e-invoice in UBL or CII: its root element is {element}.").format(
                element=quote(_name(root))
            )
        )
    return _Document(root).invoice()


def _parsed(content: bytes, limits: Limits) -> Element:
    from defusedxml import DefusedXmlException, ElementTree  # Only the process that unpacks needs this library.

    try:
        elements = ElementTree.iterparse(io.BytesIO(content), events=["start"], forbid_dtd=True)
        root: Element = next(elements)[1]
        if any(count > limits.elements for count, _element in enumerate(elements, start=2)):
            raise Refusal(
                # Translators: "It" is an e-invoice, or the file that should hold one.
                _("Its XML has more than the limit of {limit} elements.").format(limit=number(limits.elements))
            )
    except DefusedXmlException:
        raise Refusal(_("Its XML has a DOCTYPE, which may declare entities. An e-invoice has none.")) from None
    except (ParseError, LookupError, ValueError) as error:  # A bad encoding raises LookupError or ValueError.
        raise Refusal(_("Its XML is damaged or cut off: {error}.").format(error=error)) from None
    return root


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


class _Document:
    def __init__(self, root: Element) -> None:
        self._root, self._paths = root, _SYNTAXES[root.tag]
        self._currency = self._required(self._paths.currency, _("The invoice has no currency (BT-5).")).upper()

    def invoice(self) -> Invoice:
        paths = self._paths
        if (code := self._text(paths.type)) in NO_INVOICES:
            raise Refusal(NO_INVOICES[code].format(code=code))
        seller = self._text(paths.seller) or self._required(
            paths.trading_name, _("The invoice has no seller's name (BT-27).")
        )
        invoice_number = self._required(paths.number, _("The invoice has no number (BT-1)."))
        if (gross := self._amount(paths.gross)) is None:
            raise Refusal(
                _("The invoice has no total with VAT (BT-112) in its currency, {currency}.").format(
                    currency=self._currency
                )
            )
        is_credit = self._root.tag == _CREDIT_NOTE or code in CREDIT_TYPES
        preceding = ", ".join(self._texts(paths.preceding))
        doubts = " ".join([*self._doubts_of_type(code, preceding), *self._doubts_of_amount(gross, is_credit)])
        warning = ""
        if (due := self._amount(paths.due)) is not None and due != gross:
            warning = _(
                "Invoice {invoice_number} of {seller} is for {total} {currency}. It says that {due} is due."
            ).format(
                invoice_number=quote(invoice_number),
                seller=quote(seller),
                total=number(gross),
                currency=self._currency,
                due=number(due),
            )
        return Invoice(
            vendor=seller,
            invoice_number=invoice_number,
            invoice_date=self._day(),
            amount=-gross if is_credit else gross,
            currency=self._currency,
            buyer=self._text(paths.buyer),
            buyer_vat_number=next((each for each in self._texts(paths.buyer_tax_numbers) if each[:2].isalpha()), ""),
            preceding_invoice=preceding,
            hold=doubts and " ".join([doubts, _("If it is to be posted, enter its amount again. If not, discard it.")]),
            warning=warning,
        )

    def _doubts_of_type(self, code: str, preceding: str) -> Iterator[str]:
        if code in SELF_BILLED_TYPES:
            yield _(
                # Translators: "It" is an e-invoice, or the file that should hold one.
                "It is self-billed (type {code}): the buyer issued it, so whoever received it may not owe it."
            ).format(code=code)
        if code in CORRECTED_TYPES and preceding:
            yield _(
                "It is a corrected invoice (type {code}). "
                "If it replaces invoice {invoice_number}, reverse that one first."
            ).format(code=code, invoice_number=quote(preceding))
        elif code in CORRECTED_TYPES:
            yield _(
                "It is a corrected invoice (type {code}). If it replaces an earlier invoice, reverse that one first."
            ).format(code=code)
        if code not in INVOICE_TYPES | CREDIT_TYPES:
            yield _("Its type code {code} is not one that EN 16931 allows, so its meaning is unknown.").format(
                code=quote(code)
            )
        elif self._root.tag == _CREDIT_NOTE and code not in CREDIT_TYPES:
            yield _("It is a credit note with the type code of an invoice ({code}).").format(code=code)

    def _doubts_of_amount(self, gross: Decimal, is_credit: bool) -> Iterator[str]:
        net, tax = self._amount(self._paths.net), self._amount(self._paths.tax)
        if net is not None and tax is not None and net + tax != gross:
            # Translators: "It" is an e-invoice, or the file that should hold one.
            yield _("Its total is {total}, but its net amount and its VAT add up to {sum}.").format(
                total=number(gross), sum=number(net + tax)
            )
        if is_credit and gross < 0:
            yield _("It is a credit note with a negative total, which makes it a charge.")

    def _texts(self, path: str) -> list[str]:
        return [" ".join("".join(element.itertext()).split()) for element in self._elements(path)]

    def _elements(self, path: str) -> list[Element]:
        return self._root.findall("/".join(f"{{*}}{step}" for step in path.split("/")))

    def _text(self, path: str, elements: list[Element] | None = None) -> str:
        found = self._elements(path) if elements is None else elements
        texts = {" ".join("".join(element.itertext()).split()) for element in found}
        if len(texts) > 1:
            raise Refusal(
                _("The invoice has {element} more than once, with different values.").format(
                    element=path.rpartition("/")[2]
                )
            )
        return texts.pop() if texts else ""

    def _required(self, path: str, refusal: str) -> str:
        if not (text := self._text(path)):
            raise Refusal(refusal)
        return text

    def _amount(self, path: str) -> Decimal | None:
        ours = [
            each for each in self._elements(path) if each.get("currencyID", self._currency).upper() == self._currency
        ]
        if (text := self._text(path, ours)) and not _AMOUNT.fullmatch(text):
            raise Refusal(
                _("The invoice's {element} is {text}, which is not an amount.").format(
                    element=path.rpartition("/")[2], text=quote(text)
                )
            )
        return Decimal(text) if text else None

    def _day(self) -> date:
        text = self._required(self._paths.day, _("The invoice has no date (BT-2)."))
        with suppress(ValueError):
            if found := _DAY.fullmatch(text):
                return date.fromisoformat(found[1] or found[2])
        raise Refusal(_("The invoice's date is {text}, which is not a date.").format(text=quote(text)))
