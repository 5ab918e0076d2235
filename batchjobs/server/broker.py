"""Keeps every worker of the cluster supplied with the one function that it runs."""

import logging
import os
import signal
import threading
import time
from uuid import uuid4

from django_q.brokers import Broker
from django_q.tasks import async_task

from batchjobs.engine.connections import sessions
from batchjobs.server import sigterm
from batchjobs.server.connections import prepare_connections
from batchjobs.server.worker import WorkerLoop

logger = logging.getLogger("batchjobs")


class WorkerSupply(Broker):  # type: ignore[misc]
    """A broker that answers every request with the same message, which calls `work`.

    A message for each task cannot work: django-q2 never renews a message's lock, and acknowledges it after the commit.
    """

    def __init__(self, *worker_arguments: int) -> None:
        super().__init__(list_key="batchjobs")
        async_task(f"{__name__}.work", *worker_arguments, broker=self, save=False, cached=False, timeout=-1)

    def enqueue(self, task: str) -> None:
        self.package = task

    def dequeue(self) -> list[tuple[None, str]]:
        return [(None, self.package)]  # with no id, there is nothing to acknowledge

    def ping(self) -> bool:
        """django-q2's sentinel calls this after it has set its signal handlers, and before it starts any process."""
        sigterm.outlive()
        return True

    @staticmethod
    def get_cache() -> None:
        """Give no cache, or django-q2's sentinel would write its statistics to the host's cache twice a second."""


def work(server_id: int, stop_fd: int, life_fd: int) -> None:
    threading.Thread(target=die_with_server, args=[life_fd], daemon=True).start()
    token = f"batchjobs worker {uuid4().hex}"
    prepare_connections(token)
    sessions.start_watching()
    loop = WorkerLoop(server_id, token, stop_fd)
    sigterm.note_in_worker(loop.note_sigterm)
    loop.run()
    # After a SIGTERM the server is probably about to stop too, and a replacement would only start new work.
    if not loop.is_server_stopping(within=2 if loop.is_terminated else 0):
        if not loop.is_terminated:
            logger.warning("A worker has run out of memory, or passed its ceiling, and is replaced.")
        # django-q2's sentinel process starts another worker in place of this one.
        os._exit(0)
    # Wait to be killed. If this function returned, django-q2 would call it again.
    while True:
        time.sleep(60)


def die_with_server(life_fd: int) -> None:
    """Wait until the batch server's process has gone, and then kill the cluster's process group.

    The server holds the pipe's other end, which closes however the server ends.
    """
    os.read(life_fd, 1)
    os.killpg(0, signal.SIGKILL)
