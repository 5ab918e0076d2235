"""What we need of a session, whatever a managed host's defaults are, and telling when one is no longer of use."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import psycopg
from django.db import Error, connection

from batchjobs.kit import internals
from batchjobs.kit.db.statements import query
from batchjobs.kit.db.trouble import operation

P = ParamSpec("P")
T = TypeVar("T")
Link = psycopg.Connection[Any]

PING_SECONDS = 2
# This turns off the timeouts that a host sets for web requests. `lock_timeout` stays, because we recognise its error
# and retry.
# The WHERE skips `transaction_timeout` before PostgreSQL 17, which added that setting.
LIFT_TIMEOUTS = """
SELECT set_config(name, '0', :is_local) FROM unnest(ARRAY[
    'statement_timeout', 'idle_in_transaction_session_timeout', 'idle_session_timeout', 'transaction_timeout']) name
WHERE current_setting(name, true) IS NOT NULL
"""


def lift_timeouts() -> None:
    """Turn off the host's timeouts. The change ends with the transaction, so it is safe behind a pooler."""
    query(LIFT_TIMEOUTS, is_local=True)


def bulk_operation(function: Callable[P, T]) -> Callable[P, T]:
    """Like `operation`, but with the host's timeouts lifted, for a function whose time grows with its input."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        lift_timeouts()
        return function(*args, **kwargs)

    return operation(run)


def is_read_only(link: Link) -> bool:
    """Whether the database took no writes when it last answered on this connection.

    The server reports these settings unasked. A ping would not tell, since a demoted primary still answers `SELECT 1`.
    """
    return "on" in map(link.info.parameter_status, ("default_transaction_read_only", "in_hot_standby"))


def is_lost() -> bool:
    """Whether the default connection is closed, broken, or to a database that takes no writes."""
    return connection.connection is None or connection.connection.closed or is_read_only(connection.connection)


def cut(link: Link) -> None:
    """Shut the connection's socket from another thread. A thread that waits on it gets an OperationalError."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(link.fileno())) as end:
        end.shutdown(socket.SHUT_RDWR)


@contextmanager
def cut_after(link: Link, seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, cut, [link])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def drop_if_unfit() -> bool:
    """Close the default connection unless it answers soon and takes writes. Returns whether it is fit."""
    if connection.connection is None:
        return False
    with suppress(Error), cut_after(connection.connection, PING_SECONDS):
        internals.skip_health_check()
        query("SELECT 1")
        if not is_lost():
            return True
    if not connection.in_atomic_block:
        connection.close()
    return False
