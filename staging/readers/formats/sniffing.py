"""Telling formats that are not tables by their first bytes."""

import re
from pathlib import Path

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.refusals import Refusal
from staging.readers.formats.decoding import opening_of

HEAD_BYTES = 8192
_FOR_EXCEL = re.compile(
    r"(<\?xml[^>]*>\s*)?(<(!doctype html|html|table|meta|head)\b|MIME-Version:)|<.*office:spreadsheet",
    re.IGNORECASE | re.DOTALL,
)
_XML = re.compile(r"<\?xml|<!--|<!DOCTYPE|<[\w:.-]+(\s+[\w:]+=|>\s*<|/>)")
_OFFICE_PARTS = (b"[content_types]", b"[trash]", b"_rels", b"customxml", b"docmetadata", b"docprops", b"mimetype")
_NATIONAL_INVOICES = {
    "FatturaElettronica(Semplificata)?": gettext_lazy(
        "The file is an Italian FatturaPA invoice, and this kind has no reader for it."
    ),
    "Facturae": gettext_lazy("The file is a Spanish Facturae invoice, and this kind has no reader for it."),
    "Comprobante": gettext_lazy("The file is a Mexican CFDI invoice, and this kind has no reader for it."),
    "nfeProc|NFe": gettext_lazy("The file is a Brazilian NF-e invoice, and this kind has no reader for it."),
    "EnvioDTE|DTE": gettext_lazy("The file is a Chilean DTE invoice, and this kind has no reader for it."),
    "Finvoice": gettext_lazy("The file is a Finnish Finvoice invoice, and this kind has no reader for it."),
    "INVOICE_CENTER": gettext_lazy("The file is a Finnish TEAPPS invoice, and this kind has no reader for it."),
    "Faktura": gettext_lazy("The file is a Polish KSeF invoice, and this kind has no reader for it."),
    "InvoiceData": gettext_lazy("The file is a Hungarian NAV invoice, and this kind has no reader for it."),
    r"Invoice(?=\s[^>]*ebinterface\.at)": gettext_lazy(
        "The file is an Austrian ebInterface invoice, and this kind has no reader for it."
    ),
    r"Invoice(?=\s[^>]*isdoc\.cz)": gettext_lazy(
        "The file is a Czech ISDOC invoice, and this kind has no reader for it."
    ),
    r"Invoice(?=\s[^>]*rep\.oio\.dk)": gettext_lazy(
        "The file is a Danish OIOXML invoice, and this kind has no reader for it."
    ),
    r"Invoice(?=\s[^>]*urn:sfti:)": gettext_lazy(
        "The file is a Swedish Svefaktura invoice, and this kind has no reader for it."
    ),
}
_ROOT = r"(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE[^>]*>\s*)*+<(?:[\w.-]+:)?(?:{})[\s>]"
# The refusal that says what a file is, by a pattern for its start.
_KNOWN_FORMATS = {
    r"OFXHEADER:|" + _ROOT.format("OFX"): gettext_lazy(
        "The file is a bank statement in OFX, and this kind has no reader for it."
    ),
    r"(?=.{0,300}:20:.*\n:25:.*\n:6[01][FM:])": gettext_lazy(
        "The file is a bank statement in MT940, and this kind has no reader for it."
    ),
    _ROOT.format(r"Document(?=\s[^>]*:camt\.)"): gettext_lazy(
        "The file is a bank statement in CAMT, and this kind has no reader for it."
    ),
    r"#FLAGGA\s|" + _ROOT.format("Sie|SieEntry"): gettext_lazy(
        "The file is a ledger in the Swedish format SIE, and this kind has no reader for it."
    ),
    _ROOT.format("AuditFile|auditfile"): gettext_lazy(
        "The file is an audit file in SAF-T or XAF, and this kind has no reader for it."
    ),
    **{_ROOT.format(root): refusal for root, refusal in _NATIONAL_INVOICES.items()},
}


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def refusal_of_known_format(head: bytes) -> str:
    """Return a refusal that names the file's format if it is well known but has no built-in reader, or else ""."""
    opening = opening_of(head)
    return next((str(text) for pattern, text in _KNOWN_FORMATS.items() if re.match(pattern, opening, re.DOTALL)), "")


def is_pdf(head: bytes) -> bool:
    return opening_of(head).startswith("%PDF-")


def is_xml(head: bytes) -> bool:
    """Return whether the file is XML, other than the HTML or XML that some programs pass off as a workbook."""
    return bool(_XML.match(opening := opening_of(head))) and not _FOR_EXCEL.match(opening)


def is_archive(head: bytes) -> bool:
    """A ZIP that is no office document, going by the name of its first member."""
    is_office = head[30:].lower().startswith((*_OFFICE_PARTS, b"xl/", b"xl\\", b"word/"))
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not is_office


def refuse_other_formats(head: bytes) -> None:
    if _FOR_EXCEL.match(opening_of(head)):
        raise Refusal(_("The file is a web page or Excel's old XML, whatever its name. Open it and save it as XLSX."))
    if is_pdf(head):
        raise Refusal(_("The file is a PDF, and this kind has no reader for it. Ask for the data as CSV or XLSX."))
    if is_xml(head):
        raise Refusal(
            _("The file is an XML document, and this kind has no reader for it. Ask for the data as CSV or XLSX.")
        )
