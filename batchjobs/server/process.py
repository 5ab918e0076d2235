"""The cluster's process group, as its batch server sees it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
from django.db import connection

from batchjobs.kit.processes import child_environment
from batchjobs.models import BatchServer


class ClusterProcess:
    """The django-q2 cluster. It has a session of its own, so that a signal to the server's group kills no task."""

    def __init__(self, server: BatchServer) -> None:
        stop_fd, stop_end = os.pipe()
        life_fd, life_end = os.pipe()
        self._stop_end, self._life_end = os.fdopen(stop_end, "wb"), os.fdopen(life_end, "wb")
        launch = {
            "server": server.pk,
            "threads": server.threads,
            "database": connection.settings_dict["NAME"],
            "stop_fd": stop_fd,
            "life_fd": life_fd,
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "batchjobs.server", json.dumps(launch)],
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            pass_fds=(stop_fd, life_fd),
            start_new_session=True,
        )
        os.close(stop_fd)
        os.close(life_fd)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def owns(self, pid: int) -> bool:
        try:
            return os.getpgid(pid) == self._process.pid
        except ProcessLookupError:
            return False

    def kill_worker(self, pid: int) -> None:
        """Kill the worker, and any programs that its task started, since those would go on with the work."""
        processes = []
        if self.owns(pid):
            with suppress(psutil.Error):
                processes = [worker := psutil.Process(pid), *worker.children(recursive=True)]
        for process in processes:
            with suppress(psutil.Error, OSError):
                # A program's own group also holds the processes whose parents have gone.
                if not self.owns(process.pid):
                    os.killpg(os.getpgid(process.pid), signal.SIGKILL)
                process.kill()

    def drain(self) -> None:
        """Ask the workers to stop. A pipe reaches them even while the database is down."""
        self._stop_end.close()

    def kill(self) -> None:
        if not self._life_end.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._stop_end.close()
            self._life_end.close()
