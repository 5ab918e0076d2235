"""The server's main process: recognising it, and ending it."""

import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from batchproject.private_db.errors import PrivateDatabaseError

PATIENCE_SECONDS = 600  # recovery after a crash, or the last checkpoint, can be long
SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}


def named_in(lock_file: Path, *marks: str) -> psutil.Process | None:
    """After a crash the file stays and its process id may go to another program, so an argument must match too."""
    with suppress(IndexError, ValueError, psutil.Error):
        process = psutil.Process(int(_lines(lock_file)[0]))
        if _is_alive(process) and set(marks) & set(process.cmdline()):
            return process
    return None


def is_ready(pid_file: Path) -> bool:
    return _lines(pid_file)[7:8] == ["ready"]


def end(process: psutil.Process, mode: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(psutil.NoSuchProcess):
        process.send_signal(SIGNALS[mode])
        while _is_alive(process):
            if time.monotonic() > deadline:
                raise PrivateDatabaseError(f"The private database, process {process.pid}, is not stopping.")
            time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE  # a container may never reap it


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(errors="replace").splitlines()]
    except FileNotFoundError:
        return []
