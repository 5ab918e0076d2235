"""Telling formats that are not tables by their first bytes."""

import re

from batchjobs.kit.refusals import Refusal

from .decoding import opening_of

HEAD_BYTES = 8192
_FOR_EXCEL = re.compile(
    r"(<\?xml[^>]*>\s*)?(<(!doctype html|html|table|meta|head)\b|MIME-Version:)|<.*office:spreadsheet",
    re.IGNORECASE | re.DOTALL,
)
_XML = re.compile(r"<\?xml|<!--|<!DOCTYPE|<[\w:.-]+(\s+[\w:]+=|>\s*<|/>)")
_OFFICE_PARTS = (b"[content_types]", b"[trash]", b"_rels", b"customxml", b"docmetadata", b"docprops", b"mimetype")


def is_pdf(head: bytes) -> bool:
    return opening_of(head).startswith("%PDF-")


def is_xml(head: bytes) -> bool:
    """Other than what programs pass off as a workbook."""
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
