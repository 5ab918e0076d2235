"""The batch servers of a fault run, and their processes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from batchjobs.models import BatchServer, Worker

SERVERS, THREADS, LEASE_SECONDS = 2, 2, 3
_MANAGE = Path(__file__).resolve().parents[2] / "manage.py"


def until(condition: Callable[[], Any], seconds: float = 60, pause: float = 0.05) -> Any:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still not true after {seconds} s")
        time.sleep(pause)
    return value


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Fleet:
    def __init__(self, log: Path, url: str, webhooks: object, prefixes: list[list[str]]) -> None:
        """`prefixes` has, for each server, the words that put a command on its host."""
        self._log, self._url, self._webhooks, self._prefixes = log, url, webhooks, prefixes
        self._leaving: list[subprocess.Popen[bytes]] = []
        self._seen: set[psutil.Process] = set()
        self._servers = [self._start(place) for place in range(SERVERS)]

    def whole_servers(self) -> list[dict[str, list[psutil.Process]]]:
        """The processes, by role, of each server that has them all. A server that has gone is started again."""
        self._servers = [
            server if server.poll() is None else self._start(place) for place, server in enumerate(self._servers)
        ]
        found = []
        for server in self._servers:
            with suppress(psutil.NoSuchProcess, ValueError):
                found.append(self._roles(psutil.Process(server.pid)))
        return found

    def restart_with_overlap(self, pid: int) -> None:
        """Start a server under the name of that one, which is stopped once the new one has taken the name."""
        place = [server.pid for server in self._servers].index(pid)
        self._leaving.append(self._servers[place])
        self._servers[place] = new = self._start(place)
        until(lambda: new.poll() is not None or BatchServer.objects.filter(pid=new.pid).exists())
        self._leaving[-1].terminate()

    def run_on_copy(self, url: str) -> None:
        self._start(0, "--burst", DATABASE_URL=url, BATCH_COPY="1").wait(60)

    def stop(self) -> int:
        """Returns how many processes outlived their server."""
        self.whole_servers()
        for server in self._servers:
            server.terminate()
        with suppress(TimeoutError):
            until(lambda: not any(map(is_alive, self._seen)), 20)
        orphans = list(filter(is_alive, self._seen))
        for process in orphans:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for server in (*self._servers, *self._leaving):
            server.kill()
            server.wait()
        return len(orphans)

    def _roles(self, server: psutil.Process) -> dict[str, list[psutil.Process]]:
        self._seen.update([server, *server.children(recursive=True)])
        (main,) = server.children()
        (sentinel,) = main.children()
        pids = set(Worker.objects.filter(server__pid=server.pid, fate="").values_list("pid", flat=True))
        children = list(filter(is_alive, sentinel.children()))
        workers = [child for child in children if child.pid in pids]
        # Of the other two, the pusher has a second thread, which feeds the queue.
        monitor, pusher = sorted(set(children) - set(workers), key=psutil.Process.num_threads)
        if len(workers) < THREADS:
            raise ValueError("It is short of workers.")
        singles = {"server": server, "main": main, "sentinel": sentinel, "monitor": monitor, "pusher": pusher}
        return {"worker": workers} | {role: [process] for role, process in singles.items()}

    def _start(self, place: int, *options: str, **env: str) -> "subprocess.Popen[bytes]":
        command = [sys.executable, str(_MANAGE), "batch_server", f"--threads={THREADS}", f"--name=server {place}"]
        short = {"BATCH_LEASE_SECONDS": str(LEASE_SECONDS), "BATCH_GRACE_SECONDS": "2", "no_proxy": "*"}
        env = os.environ | short | {"DATABASE_URL": self._url, "WEBHOOKS": json.dumps(self._webhooks)} | env
        with self._log.open("a") as log:
            return subprocess.Popen(
                [*self._prefixes[place], *command, "--skip-checks", *options], env=env, stdout=log, stderr=log
            )
