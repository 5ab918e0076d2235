"""A batch server's background threads. They are separate, so that a slow duty never delays the renewal of leases."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection

from batchjobs.conf import setting
from batchjobs.kit import db

logger = logging.getLogger("batchjobs")

_LIMIT_WAITS = """
SELECT set_config('lock_timeout', '2s', false), set_config('idle_in_transaction_session_timeout', :idle, false)
"""


class DutyRunner:
    """Runs one thread's duties. It logs their errors, and reconnects after the database has been away."""

    def __init__(self, *, logs_outages: bool = False) -> None:
        self._logs_outages = logs_outages
        self._lost_at: float | None = None
        self._connection_with_limits: object = None

    @property
    def connected_for(self) -> timedelta:
        return timedelta(days=365) if self._lost_at is None else timedelta(seconds=time.monotonic() - self._lost_at)

    def attempt(self, duty: Callable[[], object]) -> bool:
        """Call the duty, and return whether it finished without an error."""
        try:
            connection.ensure_connection()
            if self._connection_with_limits is not connection.connection:
                self._limit_waits()
            duty()
        except Exception as error:
            if not db.is_transient(error):
                logger.exception("A duty of the batch server failed, and will be tried again")
            if db.is_outage(error) or db.is_lost():
                self._drop(error)
            return False
        # A duty that only reads raises no error on a demoted primary, and would keep its connection there for ever.
        if db.is_lost():
            self._drop("It is read-only.")
        return True

    def _drop(self, cause: object) -> None:
        self._lost_at = time.monotonic()
        connection.close()
        if self._logs_outages:
            db.outage.begins(cause)

    def _limit_waits(self) -> None:
        """Set timeouts, so that this session neither waits long for a lock nor keeps one if the process freezes."""
        db.query(_LIMIT_WAITS, idle=f"{max(int(setting('LEASE_SECONDS')), 5)}s")
        self._connection_with_limits = connection.connection


class Chores(threading.Thread):
    """Does each duty at its interval in seconds, and the most frequent ones at once when nudged."""

    def __init__(self, name: str, duties: list[tuple[float, Callable[[], object]]]) -> None:
        super().__init__(name=name, daemon=True)
        self.runner = DutyRunner()
        self._duties = duties
        self._woken = threading.Event()
        self._ending = False

    def nudge(self) -> None:
        self._woken.set()

    def end(self, patience: float) -> None:
        self._ending = True
        self.nudge()
        self.join(patience)

    def run(self) -> None:
        shortest = min(interval for interval, _ in self._duties)
        due = [0.0] * len(self._duties)
        while not self._ending:
            self._woken.clear()
            for index, (interval, duty) in enumerate(self._duties):
                if interval == shortest or time.monotonic() >= due[index]:
                    due[index] = time.monotonic() + interval
                    if not self.runner.attempt(duty) and connection.connection is None:
                        break
            if not self._ending:
                self._woken.wait(shortest)
        connection.close()
