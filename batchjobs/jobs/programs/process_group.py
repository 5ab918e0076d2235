"""Running a program in a process group of its own, which does not outlive the worker."""

import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import IO

from django.db import connection
from django.utils.translation import gettext as _

from batchjobs.engine.attempts.reporter import OUTPUT_LINE_LIMIT
from batchjobs.kit import db
from batchjobs.tasks.context import Canceled

SECONDS_TO_STOP = 5
# This leads the group, and kills it if its input ends without a line. That happens however the worker dies.
_GUARD = ["/bin/sh", "-c", "trap '' TERM; read line || kill -KILL 0"]


def run_to_its_end(
    arguments: list[str],
    cwd: str | None,
    env: Mapping[str, str],
    take_line: Callable[[str], None],
    is_canceled: Callable[[], bool],
) -> int:
    """Return the exit status. Like cron, this waits until all that the program has started have closed its output."""
    with Popen(_GUARD, stdin=PIPE, process_group=0) as guard:
        program = Popen(
            arguments,
            cwd=cwd,
            env=env,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            errors="backslashreplace",
            process_group=guard.pid,
        )
        (reader := threading.Thread(target=_read, args=(program, take_line), daemon=True)).start()
        try:
            while reader.is_alive():
                reader.join(0.1)
                if reader.is_alive() and _says_yes(is_canceled):
                    _signal(guard.pid, signal.SIGTERM)
                    reader.join(SECONDS_TO_STOP)
                    raise Canceled(_("The program was stopped, because the run was canceled."))
        except BaseException:
            _signal(guard.pid, signal.SIGKILL)
            program.wait()
            raise
        guard.communicate(b"\n")
    return program.returncode


def _read(program: "Popen[str]", take_line: Callable[[str], None]) -> None:
    assert program.stdout
    with program.stdout as output:
        _pass_on(output, take_line)
    program.wait()


def _pass_on(output: IO[str], take_line: Callable[[str], None]) -> None:
    """An overlong line is read in pieces, of which only the first is passed on."""
    is_new_line = True
    for piece in iter(partial(output.readline, OUTPUT_LINE_LIMIT + 1), ""):
        if is_new_line:
            take_line(piece.removesuffix("\n"))
        is_new_line = piece.endswith("\n")


def _says_yes(is_canceled: Callable[[], bool]) -> bool:
    """The program may not need the database, so it goes on through an outage."""
    try:
        return is_canceled()
    except Exception as error:
        if not db.is_transient(error):
            raise
        connection.close()
        time.sleep(1)
        return False


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)
