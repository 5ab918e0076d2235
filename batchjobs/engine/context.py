"""`ctx`: what a running task is given."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from django.contrib.auth import get_user_model
from django.db import transaction

from batchjobs import db
from batchjobs.engine import finish
from batchjobs.engine.claim import Claim
from batchjobs.engine.reporter import Reporter
from batchjobs.engine.runtime import RunHeader
from batchjobs.engine.side import SideConnection
from batchjobs.params import plain_json
from batchjobs.text import storable

_CANCEL_CHECK_SECONDS = 0.1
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
        self._reporter = Reporter(claim, host.side)
        self._next_cancel_check = 0.0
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
            self._next_cancel_check = time.monotonic() + _CANCEL_CHECK_SECONDS
        return self._cancel_requested

    def log(self, text: object) -> None:
        self._reporter.log(str(text))

    def progress(self, done: int, total: int | None = None) -> None:
        self._reporter.progress(int(done), None if total is None else int(total))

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

    def _pass_fence(self, state: Any) -> None:
        self.header.save()
        children = bool(self.header.tasks)
        finish.fence(self._claim, state=state, counts=self._counts, children=children, forgiven=self._forgiven)
        if children:
            self.header._write()

    def _commit_leftovers(self) -> None:
        if self._counts or "header" in self.__dict__:
            self._pass_fence(db.from_json(self._claim.state) if self._atomic else self.state)


class Underside:
    """What the workers of staging need of their task, and no other task is offered."""

    def __init__(self, ctx: TaskContext) -> None:
        self._ctx = ctx
        self.side, self.counts = ctx._host.side, ctx._counts

    def forgive_crashes(self) -> None:
        """From now on each checkpoint wipes out the count of this task's lost workers."""
        self._ctx._forgiven = True

    def give_way(self) -> None:
        """Between checkpoints."""
        self._ctx._heed_stop()
        self._ctx._host.give_way(self._ctx._claim)
