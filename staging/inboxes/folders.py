"""An inbox's files, in a folder or in any Django storage."""

import os
import posixpath
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage, storages
from django.utils import timezone
from django.utils.translation import gettext as _

from batchjobs.kit.scopes import UNKNOWN
from staging.conf import setting
from staging.kinds import kinds

DONE, FAILED = "done", "failed"
# Programs give a file such a name until they have finished writing it.
_UNFINISHED = (".*", "~$*", "*.tmp", "*.part", "*.partial", "*.filepart", "*.crdownload")
NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class Seen(NamedTuple):
    """A file as it was at one moment."""

    name: str
    size: int
    modified_at: datetime
    # Where a storage keeps no times, a digest of the content tells the file from a later one of the same size.
    digest: str = ""


@dataclass(frozen=True)
class Inbox:
    """An entry of STAGING["INBOXES"]."""

    name: str
    kind: str
    path: str | os.PathLike[str] = ""
    storage: str = ""
    pattern: str = "*"
    options: Mapping[str, Any] = field(default_factory=dict)
    event: str = ""
    settle_seconds: float = 10
    scope: str = ""

    @property
    def companies(self) -> list[str]:
        """The companies that a user must have in order to see everything that the inbox takes in."""
        return [self.scope or UNKNOWN] if self.scope or kinds[self.kind].scope_field else []

    def settled_files(self) -> list[Seen]:
        """Return the files that have not changed for `settle_seconds`, the oldest first."""
        before = timezone.now() - timedelta(seconds=self.settle_seconds)
        seen = filter(None, map(self.look_at, filter(self._takes, self._names())))
        settled = [file for file in seen if file.modified_at <= before or not self.settle_seconds]
        if any(file.digest for file in settled):
            # The storage keeps no times, so the only way to know is to wait and look again.
            time.sleep(self.settle_seconds)
            settled = list(filter(self.is_unchanged, settled))
        return sorted(settled, key=lambda file: (file.modified_at, file.name))

    def look_at(self, name: str) -> Seen | None:
        """Return the file as it is now, or None if the file is gone."""
        try:
            size = self._storage.size(place := self._place(name))
            try:
                return Seen(name, size, self._storage.get_modified_time(place))
            except NotImplementedError:
                # FTP gives the size 0 for a file that is gone, and loses its place if that file is opened.
                return (
                    Seen(name, size, NO_TIME, self._digest_of(place)) if size or self._storage.exists(place) else None
                )
        # Each storage raises a different exception for a file that is gone.
        except Exception:
            if self._storage.exists(self._place(name)):
                raise
            return None

    def is_unchanged(self, file: Seen) -> bool:
        return self.look_at(file.name) == file

    def copy(self, file: Seen, folder: Path) -> Path:
        with self._storage.open(self._place(file.name)) as source, (path := folder / file.name).open("wb") as target:
            target.writelines(source.chunks())
        return path

    def copy_into(self, file: Seen, folder: str) -> str:
        """Copy the file into a subfolder and return the copy's name, or "" if the file has gone or changed.

        This is the first half of a move, and `remove` the second. A crash may leave two copies but never none.
        """
        if not self.is_unchanged(file):
            return ""
        free = next(name for name in _names_for(file.name, folder) if not self._storage.exists(self._place(name)))
        # The copy is made by way of a local file, because FTP would save one of its own open files as empty.
        with TemporaryDirectory() as scratch, self.copy(file, Path(scratch)).open("rb") as source:
            saved = self._storage.save(self._place(free), File(source))
        if isinstance(self._storage, FileSystemStorage):
            _make_lasting(self._storage.path(saved), like=self._storage.path(self._place(file.name)))
        return saved

    def remove(self, file: Seen) -> bool:
        """Delete the file unless it has changed. Returns False if it is still there."""
        if self.is_unchanged(file):
            # Some storages raise if they may not delete a file and others say nothing, so only a second look tells.
            with suppress(Exception):
                self._storage.delete(self._place(file.name))
        return not self.is_unchanged(file)

    def read_moved(self, moved_to: str) -> bytes:
        """Return a file in `done` or `failed`, or nothing if someone has taken it away."""
        if not self._storage.exists(moved_to):
            return b""
        with self._storage.open(moved_to) as file:
            return bytes(file.read())

    def delete_moved(self, moved_to: str) -> None:
        self._storage.delete(moved_to)
        if self._storage.exists(moved_to):
            raise PermissionError(moved_to)

    def _names(self) -> set[str]:
        try:
            listed = self._storage.listdir(self._folder)[1]
        except OSError as error:
            raise ValidationError(
                _("The inbox {inbox} cannot be read: {error}").format(inbox=self.name, error=error)
            ) from None
        # Azure lists whole paths, and those in subfolders too. Google lists the folder itself, with an empty name.
        whole_folder = f"{getattr(self._storage, 'location', '')}/{self._folder}".strip("/")
        return {name for folder, name in map(posixpath.split, listed) if name and folder in ("", whole_folder)}

    def _digest_of(self, place: str) -> str:
        digest = sha256()
        with self._storage.open(place) as source:
            for chunk in source.chunks():
                digest.update(chunk)
        return digest.hexdigest()

    @cached_property
    def _storage(self) -> Storage:
        return storages[self.storage] if self.storage else FileSystemStorage(self.path)

    @property
    def _folder(self) -> str:
        return str(self.path).strip("/") if self.storage else ""

    def _place(self, name: str) -> str:
        return f"{self._folder}/{name}" if self._folder else name

    def _takes(self, name: str) -> bool:
        # Only regular files are taken: a link could lead anywhere, and reading a pipe might never end.
        if isinstance(self._storage, FileSystemStorage):
            path = Path(self._storage.path(self._place(name)))
            if path.is_symlink() or not path.is_file():
                return False
        return _matches(name, self.pattern) and not any(_matches(name, pattern) for pattern in _UNFINISHED)


def inboxes() -> dict[str, Inbox]:
    return {name: Inbox(name, **options) for name, options in setting("INBOXES").items()}


def inbox_named(name: str) -> Inbox:
    if name not in (known := inboxes()):
        refusal = (
            _("There is no inbox {inbox}. STAGING['INBOXES'] has: {inboxes}.")
            if known
            else _("There is no inbox {inbox}. STAGING['INBOXES'] has: none.")
        )
        raise ValidationError(refusal.format(inbox=name, inboxes=", ".join(known)))
    return known[name]


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())


def _names_for(name: str, folder: str) -> Iterator[str]:
    """Yield the names to try for a moved file. A free name is chosen here, because some storages overwrite files."""
    stem, extension = os.path.splitext(name)
    return chain([f"{folder}/{name}"], (f"{folder}/{stem[:100]} ({number}){extension}" for number in count(2)))


def _make_lasting(copy: str, like: str) -> None:
    """Flush the copy to disk before the original is deleted, and give it the original's permissions."""
    with open(copy, "rb") as file:
        os.fsync(file.fileno())
    # A Windows share has no file modes.
    with suppress(PermissionError):
        shutil.copymode(like, copy)
