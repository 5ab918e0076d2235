"""Telling lock and connection trouble from faults, and trying again."""

import random
import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import psycopg
from django.db import connection, transaction
from psycopg.pq import TransactionStatus

P = ParamSpec("P")
T = TypeVar("T")

# Serialization failure, deadlock, lock timeout, too many connections; then the classes of a lost or stopping server.
_TRANSIENT_STATES = ("40001", "40P01", "55P03", "53300", "08", "57P")


def is_transient(error: BaseException) -> bool:
    """Whether lock or connection trouble lies behind the error, however it was wrapped."""
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        if isinstance(cause, psycopg.Error) and cause.sqlstate:
            if cause.sqlstate.startswith(_TRANSIENT_STATES):
                return True
        elif isinstance(cause, psycopg.OperationalError):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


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


def transaction_is_broken() -> bool:
    return connection.needs_rollback or connection.connection.info.transaction_status == TransactionStatus.INERROR
