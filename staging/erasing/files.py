"""Files that hold an erased value. Such a file is dropped whole, and its name, size and hash stay."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from zipfile import ZipFile, is_zipfile

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.translation import gettext as _
from pypdf import PdfReader

from batchjobs.extension import is_copy
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.models import ACTIVE, Run, RunFile
from staging import history
from staging.conf import setting
from staging.erasing.scrubber import Scrubber
from staging.imports import lifecycle, originals
from staging.inboxes.folders import inboxes
from staging.models import FilePart, Import, ImportStatus, InboxFile

logger = logging.getLogger("staging")

# These parts of a reading quote the file's cells, some of them cut short.
_SAMPLES = ("sample", "largest", "skipped_lines", "problems")
_DEEPEST_NESTING = 2


def with_originals() -> QuerySet[Import]:
    return Import.objects.filter(Exists(FilePart.objects.filter(source_import=OuterRef("pk"))))


def holds(content: bytes, scrubber: Scrubber, encoding: str = "") -> bool:
    """A file's encoding is not always known, so it is read in each that an import would try."""
    encodings = filter(None, [encoding, "utf-8", "cp1252", "utf-16-le"])
    parts = list(_unpacked(content, _DEEPEST_NESTING))
    # An old workbook may begin a text at an odd place, and a big-endian file reads like that too.
    parts += [part[1:] for part in parts if b"\0" in part]
    return any(scrubber.finds(part.decode(name, "replace")) for name in encodings for part in parts)


def imports_holding(scrubber: Scrubber, among: QuerySet[Import]) -> Iterator[int]:
    for source in among.only("options").order_by("pk"):
        if holds(b"".join(originals.content(source)), scrubber, source.options.get("encoding") or ""):
            yield source.pk


def drop_original(import_id: int, why: str, *, by: Actor) -> bool:
    """Return whether there was one. An upload that has not been staged is withdrawn, since it never can be."""
    source = Import.objects.select_for_update(no_key=True).get(pk=import_id)
    if not source.parts.all().delete()[0]:
        return False
    source.first_values, source.proposal = [], None
    source.reading = source.reading and source.reading | {part: [] for part in _SAMPLES}
    source.save()
    if source.status in (ImportStatus.UPLOADED, ImportStatus.STAGING):
        with project_language():
            note = _("Withdrawn, because its file was dropped. {reason}").format(reason=why)
        lifecycle.void(source, note, by=by)
    history.of_import(source, "dropped the original", by=by, detail=why)
    return True


def erase_files_of_runs(among: QuerySet[RunFile], scrubber: Scrubber) -> int:
    erased = 0
    for file in among.defer("data").order_by("pk").iterator() if scrubber else ():
        if holds(bytes(file.data), scrubber):
            if Run.objects.filter(pk=file.run_id, status__in=ACTIVE).exists():
                raise ValidationError(
                    _(
                        "A file of run {run} holds these values, and that run may still sign or send it. "
                        "Nothing is erased. Try again once the run is over."
                    ).format(run=file.run_id)
                )
            erased += RunFile.objects.filter(pk=file.pk).update(data=b"")
    return erased


def delete_from_inboxes(import_ids: list[int], scrubber: Scrubber | None) -> list[str]:
    """Delete these imports' files from `done`, and refused files that hold a value. Return those that stay."""
    if is_copy():
        return []
    known, staying = inboxes(), []
    records = InboxFile.objects.filter(source_import__in=import_ids)
    records |= InboxFile.objects.filter(source_import=None) if scrubber else InboxFile.objects.none()
    for record in records.select_related("source_import").order_by("pk"):
        try:
            if record.source_import and (not record.moved_to or record.is_left_behind):
                staying.append(_in_inbox(record.name, record))
            if record.moved_to and _is_doomed(record, known[record.inbox].read_moved(record.moved_to), scrubber):
                known[record.inbox].delete_moved(record.moved_to)
        # Each storage has exceptions of its own, and none may keep the database from being erased.
        except Exception:
            logger.exception("Inbox file %s could not be read or deleted", record.pk)
            staying.append(_in_inbox(record.moved_to, record))
    return staying


def _in_inbox(name: str, record: InboxFile) -> str:
    return _("{file} in the inbox {inbox}").format(file=name, inbox=record.inbox)


def _is_doomed(record: InboxFile, content: bytes, scrubber: Scrubber | None) -> bool:
    """The content decides, because a later file may have been moved to the same name."""
    if record.source_import:
        return sha256(content).hexdigest() == record.source_import.sha256
    return bool(scrubber and holds(content, scrubber))


def _unpacked(content: bytes, depth: int) -> Iterator[bytes]:
    """Yield the file, and what a ZIP, a workbook or a PDF holds inside."""
    yield content
    inner: list[bytes] = []
    # A damaged file was never read by an import either, and its plain bytes have been searched.
    with suppress(Exception):
        if depth and content.startswith(b"%PDF"):
            pdf = PdfReader(BytesIO(content))
            inner += (part for parts in pdf.attachments.values() for part in parts)
            inner += (page.extract_text().encode() for page in pdf.pages)
        elif depth and is_zipfile(BytesIO(content)):
            room = 5 * setting("MAX_FILE_BYTES")
            with ZipFile(BytesIO(content)) as archive:
                for member in archive.infolist():
                    inner.append(archive.open(member).read(room))
                    room -= len(inner[-1])
    for part in inner:
        yield from _unpacked(part, depth - 1)
