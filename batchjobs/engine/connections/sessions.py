"""The sessions of a batch server and its workers, and the watch over those that stop answering.

A proxy or a firewall can keep a connection open and pass nothing on, which TCP's own timeouts never notice. A slow
statement looks the same from here. So after a long wait we ask, over a new connection, what that session is doing.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import psycopg
from django.db import connection
from psycopg.pq import TransactionStatus

from batchjobs.conf import setting
from batchjobs.kit import db

Link = psycopg.Connection[Any]


_SET_UP = """
SELECT pg_backend_pid() AS pid, pg_postmaster_start_time() AS server_started, now() AS seen_at,
       set_config('default_transaction_isolation', 'read committed', false)
"""
# Ends the session if it has long been idle, since it may hold locks that nobody else will release. Returns true if it
# was ended, false if it was left alone, and no row if it is already gone.
_END_IF_IDLE = """
SELECT CASE WHEN state LIKE 'idle%' AND state_change < clock_timestamp() - make_interval(secs => :patience)
            THEN pg_terminate_backend(pid) ELSE false END
FROM pg_stat_activity WHERE pid = :pid AND pg_postmaster_start_time() = :server_started AND backend_start <= :seen_at
"""


class _Session(NamedTuple):
    """Identifies one database session. The process id alone would not, because process ids are reused."""

    pid: int = 0
    server_started: datetime | None = None
    seen_at: datetime | None = None


@dataclass
class _Watch:
    session: _Session = _Session()
    waiting_since: float | None = None
    open_streams: int = 0


class _NotesStreams(psycopg.Cursor[Any]):
    """While a task takes its time over rows that it streams, its statement is unfinished and the session is idle.

    That looks just like a stall, so a connection is left alone for as long as it has a stream open.
    """

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with self._noted():
            yield from super().stream(*args, **kwargs)

    @contextmanager
    def copy(self, *args: Any, **kwargs: Any) -> Iterator[psycopg.Copy]:
        with self._noted(), super().copy(*args, **kwargs) as copy:
            yield copy

    @contextmanager
    def _noted(self) -> Iterator[None]:
        watch = _watched[self.connection]
        watch.open_streams += 1
        try:
            yield
        finally:
            watch.open_streams -= 1


@cache
def _noting_streams(cursor_class: type) -> Any:
    if cursor_class is psycopg.Cursor:
        return _NotesStreams
    return (
        cursor_class if issubclass(cursor_class, _NotesStreams) else type("Cursor", (_NotesStreams, cursor_class), {})
    )


_watched: WeakKeyDictionary[Link, _Watch] = WeakKeyDictionary()
_watched_lock = threading.Lock()


def connect() -> Link:
    """Open a further connection, in autocommit, with the default connection's parameters."""
    ours: dict[str, Any] = {"autocommit": True, "cursor_factory": psycopg.Cursor}
    link = psycopg.connect(**connection.get_connection_params() | ours)
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        db.query_over(link, "SELECT set_config('role', :role, false)", role=role)
    return link


def adopt(link: Link) -> None:
    """Give a new connection our settings, and watch it."""
    with _watched_lock:
        watch = _watched[link] = _Watch()
    link.cursor_factory = _noting_streams(cast(type, link.cursor_factory))
    watch.session = _Session(*db.query_over(link, _SET_UP)[0][:3])
    db.query_over(link, db.LIFT_TIMEOUTS, is_local=False)


def start_watching() -> None:
    threading.Thread(target=_watch, name="sessions", daemon=True).start()


def _watch() -> None:
    patience = max(setting("LEASE_SECONDS") / 5, 1)
    while True:
        time.sleep(patience / 4)
        with _watched_lock:
            watched = list(_watched.items())
        for link, watch in watched:
            if link.closed or watch.open_streams or not _awaits_answer(link):
                watch.waiting_since = None
            elif watch.waiting_since is None:
                watch.waiting_since = time.monotonic()
            elif time.monotonic() - watch.waiting_since > patience:
                watch.waiting_since = None
                _cut_if_stalled(link, watch.session, patience)


def _awaits_answer(link: Link) -> bool:
    """Return whether a statement is in flight. A user's pipeline is active between statements too."""
    is_active = link.info.transaction_status == TransactionStatus.ACTIVE
    return db.is_on_a_trip(link) or (is_active and not link.info.pipeline_status)


def _cut_if_stalled(link: Link, session: _Session, patience: float) -> None:
    with suppress(psycopg.Error), closing(connect()) as asker, db.cut_after(asker, 5):
        # An assumed role may not be allowed to see the other session.
        asker.execute("RESET ROLE")
        if db.query_over(asker, _END_IF_IDLE, patience=patience, **session._asdict()) != [(False,)]:
            db.cut(link)
