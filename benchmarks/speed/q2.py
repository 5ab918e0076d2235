"""The baseline of dispatch: django-q2 with a message per task, on the ORM broker, tuned in benchmarks.settings."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django_q.tasks import async_chain, async_task

from batchjobs.server.process import child_environment

STAMP = "benchmarks.speed.batch_tasks.stamp"


@contextmanager
def cluster() -> Iterator[None]:
    command = [sys.executable, "-m", "django", "qcluster", "--skip-checks"]
    process = subprocess.Popen(command, env=child_environment(), start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def enqueue(path: str, tasks: int = 1) -> None:
    with transaction.atomic():
        for _ in range(tasks):
            async_task(STAMP, path)


def enqueue_chain(path: str, steps: int) -> None:
    async_chain([(STAMP, (path,), {"save": True}) for _ in range(steps)])  # a chain goes on only from a saved result
