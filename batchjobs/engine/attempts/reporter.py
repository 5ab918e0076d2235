"""An attempt's log and progress. They go over the second connection, so they show at once and survive a rollback."""

import logging
import threading
import time
from typing import Any

import psycopg

from batchjobs.engine.claiming.claimer import Claim
from batchjobs.engine.connections.side import SideConnection
from batchjobs.kit import db
from batchjobs.kit.text import storable

logger = logging.getLogger("batchjobs.task")

LOG_LINE_LIMIT = 10_000
PROGRESS_PAUSE_SECONDS = 0.1

_LOG = "INSERT INTO batchjobs_logline (run_id, task_id, attempt, text) VALUES (:run, :task, :attempt, :text)"
_PROGRESS = """
INSERT INTO batchjobs_progress (task_id, done, total) VALUES (:task, :done, :total)
ON CONFLICT (task_id) DO UPDATE SET done = excluded.done, total = excluded.total
"""


class Reporter:
    def __init__(self, claim: Claim, side: SideConnection) -> None:
        self._claim, self._side = claim, side
        self._lock = threading.RLock()
        self._unwritten: tuple[int, int | None] | None = None
        self._next_write = 0.0
        self._timer: threading.Timer | None = None

    def log(self, text: str) -> None:
        line = storable(text, LOG_LINE_LIMIT)
        logger.info("%s", line)
        self._write(_LOG, run=self._claim.run_id, task=self._claim.id, attempt=self._claim.attempt, text=line)

    def progress(self, done: int, total: int | None) -> None:
        """Note the progress, and write it unless the last write was a moment ago.

        A timer then writes it later, since the task may not report again for hours.
        """
        with self._lock:
            self._unwritten = (done, total)
            if done == total or (pause := self._next_write - time.monotonic()) <= 0:
                self.flush()
            elif self._timer is None:
                self._timer = threading.Timer(pause, self.flush)
                self._timer.start()

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            unwritten, self._unwritten, self._timer = self._unwritten, None, None
            if unwritten:
                self._write(_PROGRESS, task=self._claim.id, done=unwritten[0], total=unwritten[1])
                self._next_write = time.monotonic() + PROGRESS_PAUSE_SECONDS

    def _write(self, sql: str, **params: Any) -> None:
        try:
            with self._lock:
                self._side.execute(sql, **params)
        except psycopg.Error as error:
            # A lost line is no reason to fail the task. An outage is not logged here, since the server logs it.
            if not db.is_outage(error):
                logger.warning("Could not write the task's log or progress: %s", error)
