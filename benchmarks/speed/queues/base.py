"""What is asked of each queue, and the task that they all run."""

import os
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from django.db import connection

from batchjobs.kit.processes import child_environment

STAMP = struct.Struct("qd")  # a job's number, and when it ran


class Queue:
    name: str
    jobs = 3000  # enough for a few seconds
    can_chain = has_bulk = False
    # These many jobs take a few seconds at a round trip of 2 ms, and of 20 ms.
    jobs_at_a_distance = (1000, 200)

    def install(self) -> None:
        """Make its tables."""

    def empty(self) -> None:
        raise NotImplementedError

    def enqueue(self, numbers: Sequence[int]) -> None:
        """A call for each job, all in one transaction."""
        raise NotImplementedError

    def enqueue_one(self, number: int) -> None:
        """As a request would, and committed when it returns."""
        self.enqueue([number])

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        """The quickest way that it has."""
        self.enqueue(numbers)

    def enqueue_chain(self, steps: int) -> None:
        raise NotImplementedError

    def is_busy(self) -> bool:
        """Until it has recorded every job as finished."""
        raise NotImplementedError

    def workers(self) -> AbstractContextManager[list[psutil.Process]]:
        """Two. It gives the processes that take jobs."""
        return _started(type(self), 2)

    def work(self) -> None:
        """What a worker's process does."""
        raise NotImplementedError


def stamps_file() -> Path:
    return Path(os.environ["BATCH_HOME"]) / "stamps"


@cache
def _stamps() -> int:
    return os.open(stamps_file(), os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def stamp(number: int) -> None:
    os.write(_stamps(), STAMP.pack(number, time.monotonic()))


@contextmanager
def _started(queue: type[Queue], number: int) -> Iterator[list[psutil.Process]]:
    program = f"import django; django.setup(); from {queue.__module__} import {queue.__name__} as Q; Q().work()"
    with processes(*[["-c", program]] * number) as started:
        yield started


@contextmanager
def processes(*arguments: list[str]) -> Iterator[list[psutil.Process]]:
    started = [
        subprocess.Popen([sys.executable, *each], env=child_environment(), start_new_session=True) for each in arguments
    ]
    try:
        time.sleep(4)  # for each to start its own processes
        parents = [psutil.Process(process.pid) for process in started]
        yield [member for parent in parents for member in (parent, *parent.children(recursive=True))]
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def is_far() -> bool:
    """Whether this process reaches the database through the proxy, and not by its socket."""
    return bool(connection.settings_dict["HOST"] == "127.0.0.1")


def database_url() -> str:
    """In the one spelling that all the drivers read."""
    known = connection.settings_dict
    if is_far():
        return f"postgresql://{known['USER']}@{known['HOST']}:{known['PORT']}/{known['NAME']}?sslmode=disable"
    return f"postgresql://{known['USER']}@/{known['NAME']}?host={known['HOST']}"
