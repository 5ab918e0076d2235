"""`ctx`: what a running task is given."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol
from zoneinfo import ZoneInfo

import psycopg
from django.contrib.auth import get_user_model
from django.db import transaction

from batchjobs import db
from batchjobs.engine import finish
from batchjobs.engine.claim import Claim
from batchjobs.engine.runtime import RunHeader
from batchjobs.engine.side import SideConnection
from batchjobs.params import plain_json
from batchjobs.text import storable

logger = logging.getLogger("batchjobs.task")

LOG_LINE_LIMIT = 10_000
_PAUSE_SECONDS = 0.1  # between writes of progress, and between looks for a cancel

_LOG = "INSERT INTO batchjobs_logline (run_id, task_id, attempt, text) VALUES (%s, %s, %s, %s)"
_PROGRESS = """
INSERT INTO batchjobs_progress (task_id, done, total) VALUES (%s, %s, %s)
ON CONFLICT (task_id) DO UPDATE SET done = excluded.done, total = excluded.total
"""
_CANCEL_REQUESTED = """
SELECT t.status <> 'executing' OR t.attempt <> %s OR r.status = 'canceling'
FROM batchjobs_taskrun t JOIN batchjobs_run r ON r.id = t.run_id WHERE t.id = %s
"""


class Canceled(Exception):
    """Raise it to roll back and end as Canceled."""


class HandBack(BaseException):
    """Gives up the thread at no cost. The task goes on from its last checkpoint."""

    def __init__(self, reason: str, delay: float = 0) -> None:
        super().__init__(reason)
        self.delay = delay


class Host(Protocol):
    """Whatever runs tasks: a worker, or the test kit."""

    side: SideConnection

    def is_stopping(self) -> bool: ...

    def give_way(self, claim: Claim) -> None:
        """Let more urgent work use the thread, raising HandBack if need be."""

    def claim_sibling(self, finished: Claim) -> Claim | None: ...

    def claim_next(self) -> Claim | None: ...


class TaskContext:
    def __init__(self, claim: Claim, host: Host, *, atomic: bool) -> None:
        self._claim, self._host, self._atomic = claim, host, atomic
        self.attempt = claim.attempt
        self.job_id, self.run_id = claim.job_id, claim.run_id
        self.state = db.from_json(claim.state)
        self._counts: Counter[str] = Counter(db.from_json(claim.counts))
        self._forgiven = False
        self._unwritten_progress: tuple[int, int | None] | None = None
        self._next_progress = self._next_cancel_check = 0.0
        self._cancel_requested = False

    @property
    def key(self) -> str:
        return f"{self._claim.run_key}-{self._claim.id}"

    @property
    def scheduled_for(self) -> datetime:
        return self._claim.scheduled_for.astimezone(ZoneInfo(self._claim.time_zone))

    @cached_property
    def run_by(self) -> Any:
        """The job's run-by user, or None."""
        return get_user_model()._default_manager.filter(pk=self._claim.run_by_id).first()  # type: ignore[misc]

    @cached_property
    def header(self) -> RunHeader:
        return RunHeader(self._claim)

    @property
    def cancel_requested(self) -> bool:
        if not self._cancel_requested and time.monotonic() >= self._next_cancel_check:
            self._cancel_requested = db.query(_CANCEL_REQUESTED, [self.attempt, self._claim.id])[0][0]
            self._next_cancel_check = time.monotonic() + _PAUSE_SECONDS
        return self._cancel_requested

    def log(self, text: object) -> None:
        line = storable(str(text), LOG_LINE_LIMIT)
        logger.info("%s", line)
        self._write_aside(_LOG, [self.run_id, self._claim.id, self.attempt, line])

    def progress(self, done: int, total: int | None = None) -> None:
        self._unwritten_progress = (int(done), None if total is None else int(total))
        if done == total or time.monotonic() >= self._next_progress:
            self._flush_progress()

    def count(self, name: str, number: int = 1) -> None:
        """Add to a count that the job shows. It commits with the task's writes."""
        self._counts[storable(name, 60)] += int(number)

    @contextmanager
    def checkpoint(self, state: Any) -> Iterator[None]:
        if self._atomic:
            raise RuntimeError(
                "An atomic task commits once, at its end. Use @batch_task(atomic=False) for checkpoints."
            )
        counts_before, tasks_before = self._counts.copy(), len(self.header.tasks)
        committed: list[bool] = []
        try:
            with transaction.atomic(durable=True):
                transaction.on_commit(lambda: committed.append(True))  # ahead of the task's hooks, which may raise
                yield
                stored = plain_json(state, "A checkpoint's state")
                self._pass_fence(stored)
            committed.append(True)  # inside a test's transaction no hook runs
        finally:
            if committed:
                self.state = stored
            else:
                self._counts = counts_before
            self.header._close_batch(committed=bool(committed), keep=tasks_before)
        self._heed_stop()

    def _heed_stop(self) -> None:
        if self._host.is_stopping():
            raise HandBack("The server was stopped.")

    def _give_way(self) -> None:
        """Between the chunks of a posting worker."""
        self._heed_stop()
        self._host.give_way(self._claim)

    def _pass_fence(self, state: Any) -> None:
        self.header.save()
        children = bool(self.header.tasks)
        finish.fence(self._claim, state=state, counts=self._counts, children=children, forgiven=self._forgiven)
        if children:
            self.header._write()

    def _commit_leftovers(self) -> None:
        if self._counts or "header" in self.__dict__:
            self._pass_fence(db.from_json(self._claim.state) if self._atomic else self.state)

    def _flush_progress(self) -> None:
        if self._unwritten_progress:
            self._write_aside(_PROGRESS, [self._claim.id, *self._unwritten_progress])
            self._unwritten_progress, self._next_progress = None, time.monotonic() + _PAUSE_SECONDS

    def _write_aside(self, sql: str, params: list[Any]) -> None:
        try:
            self._host.side.execute(sql, params)
        except psycopg.OperationalError as error:  # a lost line is no reason to fail the task
            logger.warning("Could not write the task's log or progress: %s", error)
