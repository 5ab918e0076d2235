"""Telling formats that are not tables by their first bytes."""

import re
from pathlib import Path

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
    "FatturaElettronica(Semplificata)?": "an Italian FatturaPA",
    "Facturae": "a Spanish Facturae",
    "Comprobante": "a Mexican CFDI",
    "nfeProc|NFe": "a Brazilian NF-e",
    "EnvioDTE|DTE": "a Chilean DTE",
    "Finvoice": "a Finnish Finvoice",
    "INVOICE_CENTER": "a Finnish TEAPPS",
    "Faktura": "a Polish KSeF",
    "InvoiceData": "a Hungarian NAV",
    r"Invoice(?=\s[^>]*ebinterface\.at)": "an Austrian ebInterface",
    r"Invoice(?=\s[^>]*isdoc\.cz)": "a Czech ISDOC",
    r"Invoice(?=\s[^>]*rep\.oio\.dk)": "a Danish OIOXML",
    r"Invoice(?=\s[^>]*urn:sfti:)": "a Swedish Svefaktura",
}
_ROOT = r"(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE[^>]*>\s*)*+<(?:[\w.-]+:)?(?:{})[\s>]"
# What a file is, by a pattern for its start.
_KNOWN_FORMATS = {
    r"OFXHEADER:|" + _ROOT.format("OFX"): "a bank statement in OFX",
    r"(?=.{0,300}:20:.*\n:25:.*\n:6[01][FM:])": "a bank statement in MT940",
    _ROOT.format(r"Document(?=\s[^>]*:camt\.)"): "a bank statement in CAMT",
    r"#FLAGGA\s|" + _ROOT.format("Sie|SieEntry"): "a ledger in the Swedish format SIE",
    _ROOT.format("AuditFile|auditfile"): "an audit file in SAF-T or XAF",
    **{_ROOT.format(root): f"{name} invoice" for root, name in _NATIONAL_INVOICES.items()},
}


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def known_format(head: bytes) -> str:
    """Return the name of the file's format if it is well known but no built-in reader can read it, or else ""."""
    opening = opening_of(head)
    return next((name for pattern, name in _KNOWN_FORMATS.items() if re.match(pattern, opening, re.DOTALL)), "")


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
        raise Refusal("The file is a web page or Excel's old XML, whatever its name. Open it and save it as XLSX.")
    if is_pdf(head) or is_xml(head):
        what = "a PDF" if is_pdf(head) else "an XML document"
        raise Refusal(f"The file is {what}, and this kind has no reader for it. Ask for the data as CSV or XLSX.")
