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


_SET_UP = f"""
SELECT pg_backend_pid(), pg_postmaster_start_time(), now(),
       set_config('default_transaction_isolation', 'read committed', false),
       (SELECT count(lifted) FROM ({db.LIFT_TIMEOUTS}) s(lifted))
"""
# No row if the session is gone. It is ended here, since it may hold locks that nobody else will release.
_END_IF_IDLE = """
SELECT CASE WHEN state LIKE 'idle%%' AND state_change < clock_timestamp() - make_interval(secs => %s)
            THEN pg_terminate_backend(pid) ELSE false END
FROM pg_stat_activity WHERE pid = %s AND pg_postmaster_start_time() = %s AND backend_start <= %s
"""


@dataclass
class _Watch:
    session: tuple[Any, ...] = (0, None, None)  # its process, its server's start, and a time at which it was there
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
    watch.session = link.execute(_SET_UP, [False]).fetchall()[0][:3]


def start_watching() -> None:
    threading.Thread(target=_watch, name="sessions", daemon=True).start()


def _watch() -> None:
    patience = max(setting("LEASE_SECONDS") / 5, 1)
    while True:
        time.sleep(patience / 4)
        with _turn:
            watched = list(_watched.items())
        for link, watch in watched:
            if link.closed or link.pgconn.transaction_status != TransactionStatus.ACTIVE or not _is_awaited(link):
                watch.waiting_since = None
            elif watch.waiting_since is None:
                watch.waiting_since = time.monotonic()
            elif time.monotonic() - watch.waiting_since > patience:
                watch.waiting_since = None
                _cut_if_stalled(link, watch.session, patience)


def _is_awaited(link: Link) -> bool:
    """A statement also counts as active while a task takes its time over rows that it streams."""
    return any(
        frame.f_code is db.script.__code__ or (frame.f_code.co_name == "wait" and frame.f_locals.get("self") is link)
        for innermost in sys._current_frames().values()
        for frame in filter(None, [innermost, innermost.f_back])
    )


def _cut_if_stalled(link: Link, session: tuple[Any, ...], patience: float) -> None:
    with suppress(psycopg.Error), closing(connect()) as asker, db.cut_after(asker, 5):
        asker.execute("RESET ROLE")  # an assumed one may not see the session
        if asker.execute(_END_IF_IDLE, [patience, *session]).fetchone() != (False,):
            db.cut(link)
