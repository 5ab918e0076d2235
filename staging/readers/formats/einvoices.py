"""The files that carry e-invoices. They are unpacked in a process of their own."""

import io
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number, storable
from staging.readers.contract import Limits, ReadOptions, Skipped
from staging.readers.formats.einvoice_xml import Invoice, OlderZugferd, invoice_in_xml
from staging.readers.formats.grid import Spool
from staging.readers.formats.isolation import isolated
from staging.readers.formats.records import BuiltInReader, Record
from staging.readers.formats.sniffing import HEAD_BYTES, head_of, is_archive, is_pdf, is_xml
from staging.readers.messages import shorten, size_text

FIELDS = tuple(name for name in Invoice._fields if name not in ("hold", "warning"))
ATTACHMENT_NAMES = ("factur-x.xml", "xrechnung.xml", "zugferd-invoice.xml")
_SYSTEM_FILES = (".ds_store", "thumbs.db", "desktop.ini")


class EInvoices(BuiltInReader):
    """Reads an e-invoice in XML or PDF, or a ZIP of them. Each record has the values that `FIELDS` names."""

    def accepts(self, head: bytes) -> bool:
        return is_xml(head) or is_pdf(head) or is_archive(head)

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        if options.group_lines:  # Grouping would add up two copies of the same invoice.
            raise Refusal(_("An e-invoice is a whole invoice, with no lines to add up. Leave out --group-lines."))
        return isolated(_unpack, options, path)[1]


def member_at(path: Path, line: int) -> bytes:
    """Return the content of the file in a ZIP that the row with this line number came from."""
    with ZipFile(path) as archive:
        return _content(archive, _members_of(archive)[line - 1], Limits())


def _members_of(archive: ZipFile) -> list[ZipInfo]:
    """Return the files in the ZIP. A row's line number is the place of its file in this list, counted from 1."""
    return [member for member in archive.infolist() if not member.is_dir()]


def _unpack(spool: Spool, limits: Limits, path: Path) -> list[Record]:
    if is_archive(head_of(path)):
        return _from_archive(path, limits)
    try:
        _check_size(path.stat().st_size, limits)
        return [_record(1, _invoice_in(path.read_bytes(), limits))]
    except Refusal as refusal:
        raise Refusal(_("The file cannot be read as an e-invoice. {reason}").format(reason=refusal)) from None


def _from_archive(path: Path, limits: Limits) -> list[Record]:
    try:
        archive = ZipFile(path)
    except (BadZipFile, ValueError, NotImplementedError, OSError):
        raise Refusal(_("The ZIP file is damaged or cut off. Save or download it again.")) from None
    with archive:
        members = _members_of(archive)
        if len(members) > limits.members:
            raise Refusal(
                _("The ZIP file holds more than the limit of {limit} files. Split it.").format(
                    limit=number(limits.members)
                )
            )
        if sum(member.file_size for member in members) > limits.unpacked_bytes:
            raise Refusal(
                _("The ZIP file unpacks to more than the limit of {limit}. Split it.").format(
                    limit=size_text(limits.unpacked_bytes)
                )
            )
        records = [_from_member(line, archive, member, limits) for line, member in enumerate(members, start=1)]
    if not any(
        record.member.lower().endswith((".xml", ".pdf")) or not record.fault for record in records if record.member
    ):
        raise Refusal(_("The file is a ZIP archive with no e-invoice in it. To import a table, unpack it first."))
    return records


def _from_member(line: int, archive: ZipFile, member: ZipInfo, limits: Limits) -> Record:
    name = storable(member.filename, 255)
    if name.startswith("__MACOSX/") or name.lower().rpartition("/")[2] in _SYSTEM_FILES:
        return Record(line, skipped=Skipped(line, pgettext("why a line is skipped", "system file"), name))
    try:
        return _record(line, _invoice_in(_content(archive, member, limits), limits), name)
    except Refusal as refusal:
        fault = _("{file} cannot be read as an e-invoice. {reason}").format(file=name, reason=refusal)
        return Record(line, dict.fromkeys(FIELDS) | {"description": name}, fault=fault, member=name)


def _content(archive: ZipFile, member: ZipInfo, limits: Limits) -> bytes:
    _check_size(member.file_size, limits)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python unpacks the others without a bound
        # Translators: "It" is an e-invoice, or the file that should hold one.
        raise Refusal(_("It is packed in a way that is not supported. Pack it as an ordinary ZIP file."))
    if member.flag_bits & 1:
        # Translators: "It" is an e-invoice, or the file that should hold one.
        raise Refusal(_("It is encrypted."))
    try:
        with archive.open(member) as file:
            # Without a limit, a file that understates its size is unpacked whole.
            return file.read(member.file_size + 1)
    except MemoryError:
        raise
    except Exception:  # Each compression method raises its own exceptions.
        # Translators: "It" is an e-invoice, or the file that should hold one.
        raise Refusal(_("It is damaged.")) from None


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.part_bytes:
        raise Refusal(
            # Translators: "It" is an e-invoice, or the file that should hold one.
            _("It is {size}, over the limit of {limit}.").format(
                size=size_text(size), limit=size_text(limits.part_bytes)
            )
        )


def _record(line: int, invoice: Invoice, member: str = "") -> Record:
    # A text that is cut to this length is still too long for its field, so it is rejected.
    values = [shorten(value, 1000) if isinstance(value, str) else value for value in invoice[: len(FIELDS)]]
    warning = f"{member}: {invoice.warning}" if member and invoice.warning else invoice.warning
    return Record(line, dict(zip(FIELDS, values, strict=True)), hold=invoice.hold, warning=warning, member=member)


def _invoice_in(content: bytes, limits: Limits) -> Invoice:
    if is_xml(content[:HEAD_BYTES]):
        return invoice_in_xml(content, limits)
    if not is_pdf(content[:HEAD_BYTES]):
        # Translators: "It" is an e-invoice, or the file that should hold one.
        raise Refusal(_("It is neither XML nor a PDF.") if content else _("It is empty."))
    invoices, older = set(), None
    for attached in _attached_invoices(content, limits):
        try:
            invoices.add(invoice_in_xml(attached, limits))
        except OlderZugferd as refusal:  # Some senders attach both versions.
            older = refusal
    if older and not invoices:
        raise older
    if not invoices:
        raise Refusal(
            _(
                # Translators: "It" is an e-invoice, or the file that should hold one.
                "It is a plain PDF, with no invoice data inside it as Factur-X and ZUGFeRD have. "
                "Ask the vendor for an e-invoice, or enter it in a table."
            )
        )
    if len(invoices) > 1:
        raise Refusal(_("It is a PDF that carries several different invoices."))
    return invoices.pop()


def _attached_invoices(pdf: bytes, limits: Limits) -> list[bytes]:
    from pypdf import PdfReader  # pypdf is slow to import, and only the process that unpacks needs it.

    try:
        attachments = PdfReader(io.BytesIO(pdf)).attachment_list
        contents = [
            each.content
            for each in attachments
            if any(name and name.lower() in ATTACHMENT_NAMES for name in (each.name, each.alternative_name))
        ]
    except MemoryError:
        raise
    except Exception:  # pypdf fails in many ways
        raise Refusal(_("It is a PDF that is damaged or encrypted, or whose attachment is too large.")) from None
    _check_size(sum(map(len, contents)), limits)
    return contents
