"""An attempt's log and progress. They go over the second connection, so they show at once and survive a rollback."""

import logging
import threading
import time
from collections import deque
from typing import Any

import psycopg
from django.utils.translation import ngettext

from batchjobs.engine.claiming.claimer import Claim
from batchjobs.engine.connections.side import SideConnection
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.kit.text import number, storable

logger = logging.getLogger("batchjobs.task")

LOG_LINE_LIMIT = 10_000
PROGRESS_PAUSE_SECONDS = 0.1
# Of what an attempt prints, the log keeps this many lines from the beginning, and as many from the end.
LINES_KEPT = 500
OUTPUT_LINE_LIMIT = 2000

_LOG = "INSERT INTO batchjobs_logline (run_id, task_id, attempt, text) VALUES (:run, :task, :attempt, :text)"
_OUTPUT = """
INSERT INTO batchjobs_logline (run_id, task_id, attempt, text, is_tail)
SELECT :run, :task, :attempt, line, :is_tail FROM unnest(:lines::text[]) line
"""
# Keeps the last lines of the output, and turns the line before them into a note of how many are left out.
_TRIM = """
WITH older AS (
    SELECT id FROM batchjobs_logline WHERE task_id = :task AND attempt = :attempt AND is_tail
    ORDER BY id DESC OFFSET :kept
), note AS (UPDATE batchjobs_logline SET text = :note WHERE id = (SELECT max(id) FROM older))
DELETE FROM batchjobs_logline WHERE id = ANY(ARRAY(SELECT id FROM older)) AND id < (SELECT max(id) FROM older)
"""
_PROGRESS = """
INSERT INTO batchjobs_progress (task_id, done, total) VALUES (:task, :done, :total)
ON CONFLICT (task_id) DO UPDATE SET done = excluded.done, total = excluded.total
"""


@project_language()
def _note_of(left_out: int) -> str:
    return ngettext("[{count} line left out]", "[{count} lines left out]", left_out).format(count=number(left_out))


class Reporter:
    def __init__(self, claim: Claim, side: SideConnection) -> None:
        self._claim, self._side = claim, side
        self._lock = threading.RLock()
        self._unwritten: tuple[int, int | None] | None = None
        self._next_write = 0.0
        self._printed = 0
        # These lines of output have yet to be written.
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=LINES_KEPT + 1)
        self._timer: threading.Timer | None = None

    def log(self, text: str) -> None:
        line = storable(text, LOG_LINE_LIMIT)
        logger.info("%s", line)
        with self._lock:
            self._write_output()
        self._write(_LOG, run=self._claim.run_id, task=self._claim.id, attempt=self._claim.attempt, text=line)

    def output(self, line: str) -> None:
        """Add a line that the task or its program has printed."""
        with self._lock:
            self._printed += 1
            (self._head if self._printed <= LINES_KEPT else self._tail).append(line[: OUTPUT_LINE_LIMIT + 1])
            self._flush_soon()

    def progress(self, done: int, total: int | None) -> None:
        with self._lock:
            self._unwritten = (done, total)
            if done == total:
                self.flush()
            else:
                self._flush_soon()

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            unwritten, self._unwritten, self._timer = self._unwritten, None, None
            if unwritten:
                self._write(_PROGRESS, task=self._claim.id, done=unwritten[0], total=unwritten[1])
            self._write_output()
            self._next_write = time.monotonic() + PROGRESS_PAUSE_SECONDS

    def _flush_soon(self) -> None:
        """Write now, unless the last write was a moment ago. A timer then does it, since the task may fall silent."""
        if (pause := self._next_write - time.monotonic()) <= 0:
            self.flush()
        elif self._timer is None:
            self._timer = threading.Timer(pause, self.flush)
            self._timer.start()

    def _write_output(self) -> None:
        for waiting in filter(None, (self._head, self._tail)):
            attempt = {"task": self._claim.id, "attempt": self._claim.attempt}
            lines, is_tail = [storable(line, OUTPUT_LINE_LIMIT) for line in waiting], waiting is self._tail
            waiting.clear()
            self._write(_OUTPUT, run=self._claim.run_id, lines=lines, is_tail=is_tail, **attempt)
            if (left_out := self._printed - 2 * LINES_KEPT) > 0 and is_tail:
                self._write(_TRIM, kept=LINES_KEPT, note=_note_of(left_out), **attempt)

    def _write(self, sql: str, **params: Any) -> None:
        try:
            with self._lock:
                self._side.execute(sql, **params)
        except psycopg.Error as error:
            # A lost line is no reason to fail the task. An outage is not logged here, since the server logs it.
            if not db.is_outage(error):
                logger.warning("Could not write the task's log or progress: %s", error)
