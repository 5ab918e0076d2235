"""A batch server that lives as long as another command needs it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from batchjobs.kit.processes import child_environment

_PROGRAM = """
import sys
from django.conf import settings
from django.core.management import execute_from_command_line
settings.DATABASES["default"]["NAME"] = sys.argv.pop(1)
execute_from_command_line()
"""


@contextmanager
def companion_server(threads: int, *options: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a batch server during the block. It writes to standard error, and stops by itself if this process dies."""
    arguments = ["batch_server", "--skip-checks", f"--threads={threads}", f"--parent={os.getpid()}", *options]
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, connection.settings_dict["NAME"], *arguments],
        env=child_environment(),
        stdin=subprocess.DEVNULL,
        stdout=2,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        stop = signal.SIGTERM
        while process.poll() is None:
            process.send_signal(stop)
            try:
                process.wait()
            except KeyboardInterrupt:
                # A further SIGTERM would not hurry this server, which may also get one from a service manager.
                stop = signal.SIGINT
