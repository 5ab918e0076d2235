"""A batch server's background threads. They are apart so that a slow one never holds up the renewal of leases."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection

from batchjobs.alerts import delivery
from batchjobs.conf import setting
from batchjobs.kit import db

logger = logging.getLogger("batchjobs")


class Link:
    """Runs one thread's duties, and rides out the database's absence."""

    def __init__(self, *, reports: bool = False) -> None:
        self._reports = reports
        self._lost_at: float | None = None
        self._limited: object = None

    @property
    def connected_for(self) -> timedelta:
        return timedelta(days=365) if self._lost_at is None else timedelta(seconds=time.monotonic() - self._lost_at)

    def attempt(self, duty: Callable[[], object]) -> bool:
        try:
            connection.ensure_connection()
            if self._limited is not connection.connection:
                self._limit_waits()
            duty()
        except Exception as error:
            if not db.is_transient(error):
                logger.exception("A duty of the batch server failed, and will be tried again")
            if db.is_outage(error) or db.is_lost():
                self._drop(error)
            return False
        if db.is_lost():  # a duty that only reads would stay with a demoted primary
            self._drop("It is read-only.")
        return True

    def _drop(self, cause: object) -> None:
        self._lost_at = time.monotonic()
        connection.close()
        if self._reports:
            db.outage.begins(cause)

    def _limit_waits(self) -> None:
        """Neither wait long for a lock, nor keep one if this process is frozen."""
        db.query(
            "SELECT set_config('lock_timeout', '2s', false),"
            " set_config('idle_in_transaction_session_timeout', %s, false)",
            [f"{max(int(setting('LEASE_SECONDS')), 5)}s"],
        )
        self._limited = connection.connection


class Chores(threading.Thread):
    """Does each duty at its interval in seconds, and the most frequent ones at once when nudged."""

    def __init__(self, name: str, duties: list[tuple[float, Callable[[], object]]]) -> None:
        super().__init__(name=name, daemon=True)
        self.link = Link()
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
                    if not self.link.attempt(duty) and connection.connection is None:
                        break
            if not self._ending:
                self._woken.wait(shortest)
        connection.close()


class SignalSenders:
    """Receivers are other people's code. If alerts still wait while one is at work, a further thread takes them."""

    MOST = 4

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []

    def start_if_needed(self) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < min(delivery.count_signals_due(), self.MOST):
            self._threads.append(threading.Thread(target=self._send, name="signals", daemon=True))
            self._threads[-1].start()

    def end(self, patience: float) -> None:
        """An alert whose receiver is cut off is sent again."""
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _send(self) -> None:
        Link().attempt(delivery.send_signals)
        connection.close()
