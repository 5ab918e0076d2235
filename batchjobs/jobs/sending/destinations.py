"""The entries of BATCHJOBS["DESTINATIONS"]."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.storage import FileSystemStorage, Storage, storages

from batchjobs.conf import setting

# A receiver could collect a file while these are still writing it.
_WRITE_IN_PLACE = ("storages.backends.ftp", "storages.backends.sftpstorage")


@dataclass(frozen=True)
class Destination:
    name: str
    path: str | os.PathLike[str] = ""
    storage: str = ""

    @property
    def store(self) -> Storage:
        return storages[self.storage]

    @property
    def folder(self) -> Path | None:
        """Its folder on this machine, if it has one."""
        if not self.storage:
            return Path(self.path)
        return Path(self.store.path(self.name_for(""))) if isinstance(self.store, FileSystemStorage) else None

    def name_for(self, file_name: str) -> str:
        return f"{str(self.path).strip('/')}/{file_name}".lstrip("/")


def destination_named(name: str) -> Destination:
    return Destination(name, **setting("DESTINATIONS")[name])


def fix_for_destination(name: str, options: Any) -> str:
    try:
        destination = Destination(name, **options)
    except TypeError:
        return "Give it a dict with path, storage or both."
    if not destination.storage:
        return "" if os.path.isabs(destination.path) else "Give it an absolute path, or a storage."
    if destination.storage not in settings.STORAGES:
        return f"Its storage is one of STORAGES: {', '.join(settings.STORAGES)}."
    if any(base.__module__ in _WRITE_IN_PLACE for base in type(destination.store).__mro__):
        return "This storage shows a file before it is whole. Mount the server's folder, and give its path."
    return ""
