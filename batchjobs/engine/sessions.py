"""The sessions of a batch server and its workers, and the watch over those that stop answering.

A proxy or a firewall can keep a connection open and pass nothing on, which TCP's own timeouts never notice. A slow
statement looks the same from here. So after a long wait we ask, over a new connection, what that session is doing.
"""

import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import connection
from psycopg.pq import TransactionStatus

from batchjobs.conf import setting
from batchjobs.kit import db

Link = psycopg.Connection[Any]

_WAITING_MODULES = ("psycopg.connection", "psycopg.waiting", db.script.__module__)
_SET_UP = f"""
SELECT pg_backend_pid(), set_config('default_transaction_isolation', 'read committed', false),
       (SELECT count(lifted) FROM ({db.LIFT_TIMEOUTS}) s(lifted))
"""
# No row if the session is gone. It is ended here, since it may hold locks that nobody else will release.
_END_IF_IDLE = """
SELECT CASE WHEN state LIKE 'idle%%' AND state_change < clock_timestamp() - make_interval(secs => %(seconds)s)
            THEN pg_terminate_backend(pid) ELSE false END
FROM pg_stat_activity WHERE pid = %(pid)s AND application_name = current_setting('application_name')
"""


@dataclass
class _Watch:
    pid: int = 0
    waiting_since: float | None = None


_watched: WeakKeyDictionary[Link, _Watch] = WeakKeyDictionary()
_turn = threading.Lock()


def connect() -> Link:
    """A further connection with the default one's parameters, in autocommit."""
    ours: dict[str, Any] = {"autocommit": True, "cursor_factory": psycopg.Cursor}
    link = psycopg.connect(**connection.get_connection_params() | ours)
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        link.execute("SELECT set_config('role', %s, false)", [role])
    return link


def adopt(link: Link) -> None:
    """Give a new connection our settings, and watch it."""
    with _turn:
        watch = _watched[link] = _Watch()
    [(watch.pid, *_)] = link.execute(_SET_UP, [False]).fetchall()


def start_watching() -> None:
    threading.Thread(target=_watch, name="sessions", daemon=True).start()


def _watch() -> None:
    patience = max(setting("LEASE_SECONDS") / 5, 1)
    while True:
        time.sleep(patience / 4)
        with _turn:
            watched = list(_watched.items())
        for link, watch in watched:
            if link.closed or link.pgconn.transaction_status != TransactionStatus.ACTIVE or not _someone_waits():
                watch.waiting_since = None
            elif watch.waiting_since is None:
                watch.waiting_since = time.monotonic()
            elif time.monotonic() - watch.waiting_since > patience:
                watch.waiting_since = None
                _cut_if_stalled(link, watch.pid, patience)


def _someone_waits() -> bool:
    """A statement also counts as active while a task takes its time over rows that it streams."""
    return any(frame.f_globals.get("__name__") in _WAITING_MODULES for frame in sys._current_frames().values())


def _cut_if_stalled(link: Link, pid: int, patience: float) -> None:
    with suppress(psycopg.Error), closing(connect()) as asker, db.cut_after(asker, 5):
        if asker.execute(_END_IF_IDLE, {"pid": pid, "seconds": patience}).fetchone() != (False,):
            db.cut(link)
