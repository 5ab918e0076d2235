"""Keeping the original file."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import number, storable
from staging.conf import setting
from staging.kinds import RegisteredKind
from staging.models import Import, ImportStatus, SourceFile
from staging.readers.formats import workbook
from staging.readers.formats.einvoices import member_at

PART_BYTES = 4 * 1024 * 1024
_INSERT_PART = "INSERT INTO staging_filepart (source_import_id, deflated) VALUES (:source_id, :deflated)"


def check_size(size: int) -> None:
    if size > (limit := setting("MAX_FILE_BYTES")):
        raise ValidationError(
            _("The file has {size} bytes, and the limit is {limit}. Split it.").format(
                size=number(size), limit=number(limit)
            )
        )


def describe(kind: RegisteredKind, path: Path, name: str, by: Actor) -> Import:
    """Return an unsaved import that has the file's name, size and digest."""
    digest = digest_of(path)
    return Import(
        kind=kind.name,
        file_name=storable(name, 255),
        size=path.stat().st_size,
        sha256=digest,
        status=ImportStatus.UPLOADED,
        created_by=by.name,
        created_by_id=by.user_id,
    )


def keep(source: Import, path: Path) -> None:
    with path.open("rb") as file:
        while part := file.read(PART_BYTES):
            db.query(_INSERT_PART, source_id=source.pk, deflated=zlib.compress(part, 1))


def refuse_if_changed(source: Import, path: Path) -> None:
    if digest_of(path) != source.sha256:
        raise ValidationError(_("The file changed while it was being read. Import it once it is complete."))


def content(source: Import) -> Iterator[bytes]:
    for part_id in source.parts.order_by("id").values_list("pk", flat=True):
        yield zlib.decompress(source.parts.get(pk=part_id).deflated)


@contextmanager
def on_disk(source: Import) -> Iterator[Path]:
    with NamedTemporaryFile() as file:
        file.writelines(content(source))
        file.flush()
        yield Path(file.name)


def has_several_sheets(source: Import) -> bool:
    """Whether the file is a workbook that holds more than the one sheet that an import reads."""
    if not workbook.is_workbook(next(content(source), b"")) or source.members.exists():
        return False
    with on_disk(source) as path:
        return workbook.count_sheets(path) != 1


def digest_of(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise ValidationError(_("{file} is not a regular file.").format(file=path))
        check_size(path.stat().st_size)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ValidationError(_("Cannot read {file}: {error}.").format(file=path, error=error.strerror)) from None


def member_content(member: SourceFile) -> bytes:
    with on_disk(member.source_import) as path:
        return member_at(path, member.line)
