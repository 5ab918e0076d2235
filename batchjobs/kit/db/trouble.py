"""Telling lock and connection trouble from faults, and trying again."""

import random
import time
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import psycopg
from django.db import transaction
from psycopg.pq import TransactionStatus

P = ParamSpec("P")
T = TypeVar("T")

_LOCK_STATES = ("40001", "40P01", "55P03")  # serialization failure, deadlock, lock timeout
OUT_OF_MEMORY = "53200"
NOT_PERMITTED = "42501"
CANCELED = "57014"  # by `statement_timeout`, or by an administrator
# The disk is full, memory has run out, I/O is failing, or the database is read-only.
CANNOT_WRITE = ("53100", OUT_OF_MEMORY, "58", "25006")
# An outage is also a lost connection, a stopping server, too many connections, or a timeout that ends the session.
_OUTAGE_STATES = (*CANNOT_WRITE, "08", "57P", "53300", "25P03", "25P04")


class ClosedByTask(Exception):
    """A task closed the connection inside its transaction. The errors that follow only look like an outage."""


def has_state(error: BaseException, *states: str) -> bool:
    """Whether one of these SQLSTATEs, or of these classes, lies behind the error."""
    return any((cause.sqlstate or "").startswith(states) for cause in _database_errors(error))


def is_lock_trouble(error: BaseException) -> bool:
    return has_state(error, *_LOCK_STATES)


def is_outage(error: BaseException) -> bool:
    return any(
        cause.sqlstate.startswith(_OUTAGE_STATES) if cause.sqlstate else isinstance(cause, psycopg.OperationalError)
        for cause in _database_errors(error)
    )


def is_transient(error: BaseException) -> bool:
    """Whether trouble with locks or with the database itself lies behind the error."""
    return is_lock_trouble(error) or is_outage(error)


def explain(error: Exception) -> str:
    """Describe a database error to someone who ran a command, with the remedy if one is known."""
    cause, summary = error.__cause__ or error, str(error).partition("\n")[0].rstrip(".")
    if isinstance(cause, psycopg.errors.UndefinedTable | psycopg.errors.UndefinedColumn):
        return f"The database is not up to date: {summary}. Run the command migrate."
    if isinstance(cause, psycopg.OperationalError) and not cause.sqlstate:
        return f"Cannot reach the database: {summary}. Check DATABASE_URL or DATABASES, and that its server is running."
    return f"{type(error).__name__}: {error}"


def _database_errors(error: BaseException) -> Iterator[psycopg.Error]:
    """Yield each psycopg error in the chain of causes, however it was wrapped."""
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen and not isinstance(cause, ClosedByTask):
        seen.add(id(cause))
        if isinstance(cause, psycopg.Error):
            yield cause
        cause = cause.__cause__ or cause.__context__


def back_off(tries: int, first: float, longest: float) -> float:
    """Seconds before the next try, with jitter so that rivals do not meet again."""
    return min(first * 2.0 ** min(tries - 1, 30), longest) * random.uniform(0.75, 1.25)


def operation(function: Callable[P, T]) -> Callable[P, T]:
    """Run in a transaction, and again if it was a deadlock's victim."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        for tries in range(1, 5):
            try:
                with transaction.atomic():
                    return function(*args, **kwargs)
            except Exception as error:
                if not isinstance(error.__cause__, psycopg.errors.DeadlockDetected):
                    raise
            time.sleep(back_off(tries, 0.05, 1))
        with transaction.atomic():
            return function(*args, **kwargs)

    return run


def refuse_hidden_failure(wrapper: Any = None) -> None:
    """Raise if a database error was swallowed. Django would roll back silently, and the work would count as done."""
    if transaction_is_broken(wrapper):
        raise RuntimeError("A database error was caught and ignored, so the work was rolled back.")


def refuse_if_closed(link: psycopg.Connection[Any]) -> None:
    """Raise ClosedByTask if someone has closed the connection. Call it in a `finally`, to replace any other error."""
    if link.closed and not link.broken:
        raise ClosedByTask(
            "The task closed its database connection, so its work was rolled back. "
            "Do not close it, or use atomic=False and close it outside any checkpoint."
        )


def transaction_is_broken(wrapper: Any = None) -> bool:
    wrapper = wrapper or transaction.get_connection()
    is_marked = wrapper.in_atomic_block and wrapper.get_rollback()
    return bool(is_marked or wrapper.connection.pgconn.transaction_status == TransactionStatus.INERROR)
