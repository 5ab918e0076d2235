"""Real commands, batch servers and web servers for the tests."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
from django.db import connection

from batchjobs.kit import db
from batchjobs.models import ACTIVE, BatchJob, BatchServer, Worker

ROOT = Path(__file__).resolve().parent.parent
MANAGE = [sys.executable, str(ROOT / "manage.py")]


def until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still not true after {seconds} s"
        time.sleep(0.02)
    return value


def finished(job, seconds=30):
    return until(lambda: BatchJob.objects.filter(pk=job.pk, status__in=["ended", "error", "canceled"]).first(), seconds)


def manage(*arguments, **env):
    command = [*MANAGE, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120, check=False)


class Servers:
    def __init__(self, folder):
        self.log = folder / "servers.log"
        self.processes = []

    def spawn(self, *arguments, **env):
        with self.log.open("a") as log:
            process = subprocess.Popen([*MANAGE, *map(str, arguments)], env=os.environ | env, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def start(self, *options, threads=2, **env):
        """A batch server, once all its workers are up. Keywords in capitals are environment variables."""
        process = self.spawn("batch_server", "--threads", threads, *options, **env)
        until(lambda: Worker.objects.filter(server__pid=process.pid).count() == threads)
        return process

    def burst(self, *options, threads=2, **env):
        assert self.spawn("batch_server", "--burst", "--threads", threads, *options, **env).wait(120) == 0

    def serve(self, threads=2, **env):
        """The address of a web server with its batch server."""
        self.spawn("serve", "--port", 0, "--threads", threads, **env)
        address = until(lambda: re.search(r"(http://\S+)/admin/", self.log.read_text()))[1]
        until(lambda: Worker.objects.count() >= threads)
        return address

    def close(self):
        family = []
        for process in self.processes:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    family += [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for process in self.processes:
            process.wait()
        if self.log.exists():
            print(self.log.read_text())  # pytest shows it if the test failed


class SharedServer(Servers):
    THREADS = 4

    def make_ready(self):
        if not self.processes:
            self.spawn("batch_server", "--name", "shared", "--threads", self.THREADS, POLL_SECONDS="3600")
        until(lambda: Worker.objects.filter(fate="").count() == Worker.objects.count() == self.THREADS)

    def stop_unless_idle(self):
        """A test that left work behind, as one that fails does, must not trouble the next."""
        if BatchJob.objects.filter(status__in=ACTIVE).exists():
            self.stop()

    def stop(self):
        self.close()
        self.processes.clear()
        BatchServer.objects.filter(name="shared").delete()


def in_thread(function, *arguments, **options):
    """A future of the call, made over a connection of its own."""

    def call():
        with closing(connection):
            return function(*arguments, **options)

    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return future


def until_blocked(connections=1):
    until(lambda: db.fetch("SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted") == [(connections,)])
