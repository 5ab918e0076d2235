"""Putting a file into a folder: it is written in a hidden subfolder, and then renamed.

A witness lies beside it. If the file has left the subfolder and the witness has not, the rename has happened. If both
are gone, someone has cleared up, and nothing is known.
"""

import ctypes
import errno
import os
import shutil
from pathlib import Path

_FILE, _WITNESS = "file.part", ".witness.part"
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1


def prepare(scratch: Path, data: bytes) -> None:
    # The destination itself is never created, since it may be a share that is not mounted.
    scratch.mkdir()
    for name, content in ((_WITNESS, b""), (_FILE, data)):
        with (scratch / name).open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    _flush(scratch, scratch.parent)


def publish(scratch: Path, target: Path) -> bool:
    """Give the file its name, unless that has been done. Returns False if there is no telling whether it has."""
    try:
        _rename_without_overwriting(scratch / _FILE, target)
    except FileNotFoundError:
        if not (scratch / _WITNESS).exists() or (scratch / _FILE).exists():
            return False
    _flush(scratch, target.parent)
    return True


def clear_away(folder: Path, prefix: str) -> None:
    for scratch in folder.glob(f"{prefix}*"):
        # The witness goes first, or for a moment it would say that the file had been renamed.
        (scratch / _WITNESS).unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


def _rename_without_overwriting(source: Path, target: Path) -> None:
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if rename and rename(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), _RENAME_NOREPLACE) == 0:
        return
    if rename and (number := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):
        raise OSError(number, os.strerror(number), str(target))
    # NFS lacks that call. The caller's lock keeps other deliveries out between this look and the rename.
    if source.exists() and os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    source.rename(target)


def _flush(*folders: Path) -> None:
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
