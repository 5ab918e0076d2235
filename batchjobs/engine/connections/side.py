"""A process's second connection: it hears wake-ups, and writes what must survive a task's rollback."""

import select
from contextlib import suppress
from typing import Any

import psycopg

from batchjobs.engine.connections import sessions
from batchjobs.kit.db import is_outage, query_over
from batchjobs.scheduling.wakeups import CHANNEL, Topic


class SideConnection:
    def __init__(self, token: str) -> None:
        self.token = token
        self.heard: set[str] = set()

        self._link: psycopg.Connection[Any] | None = None

    def execute(self, sql: str, /, **params: Any) -> list[Any]:
        try:
            return query_over(self._connected(), sql, **params)
        except psycopg.Error as error:
            if not is_outage(error):
                raise
            # The connection may have died unnoticed while it was idle, so try once more on a new one.
            self.close()
            return query_over(self._connected(), sql, **params)

    def listen(self) -> set[str]:
        """Return the set of topics heard so far.

        A caller discards a topic before it looks for that work. Discarding it afterwards could lose a wake-up.
        """
        pgconn = self._connected().pgconn
        pgconn.consume_input()
        while notice := pgconn.notifies():
            self.heard.add(notice.extra.decode())
        return self.heard

    def wait(self, seconds: float, *wakers: int) -> None:
        """Sleep until something is heard, one of the file descriptors is readable, or the time is up."""
        if not self.listen():
            select.select([self._connected().fileno(), *wakers], [], [], max(seconds, 0))

    def close(self) -> None:
        if self._link is not None:
            with suppress(psycopg.Error):
                self._link.close()
            self._link = None

    def _connected(self) -> psycopg.Connection[Any]:
        if self._link is None or self._link.closed:
            sessions.adopt(link := sessions.connect())
            link.add_notify_handler(lambda notice: self.heard.add(notice.payload))

            # Nothing written here needs to outlive a crash of the database itself.
            link.execute("SET synchronous_commit = off")
            # A write here could queue behind a migration that waits for our own task's transaction. PostgreSQL cannot
            # detect that deadlock, so a timeout breaks it.
            link.execute("SET lock_timeout = '1s'")
            link.execute(f"LISTEN {CHANNEL}")
            self._link = link
            # Any wake-up may have been missed while there was no connection.
            self.heard.update(Topic)
        return self._link
