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
            self.close()  # it may have died long ago, unnoticed while idle
            return query_over(self._connected(), sql, **params)

    def listen(self) -> set[str]:
        """The topics heard so far. Callers discard a topic before they look for its work, never after."""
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
            # Queued behind a migration that waits for our own task, it would be a deadlock that nothing detects.
            link.execute("SET lock_timeout = '1s'")
            link.execute(f"LISTEN {CHANNEL}")
            self._link = link
            self.heard.update(Topic)  # whatever was said while nobody listened
        return self._link
