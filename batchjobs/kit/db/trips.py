"""Sending several statements to the database in one round trip."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakSet

import psycopg
from django.db import transaction
from psycopg.pq import TransactionStatus

from batchjobs.kit.db.statements import cursor_for

# The connections that are in the middle of such a trip. Their pipeline, unlike a user's, always awaits an answer.
travelling: WeakSet[psycopg.Connection[Any]] = WeakSet()


class Statement(NamedTuple):
    sql: str
    params: Mapping[str, Any] = {}


_BEGIN = Statement("BEGIN ISOLATION LEVEL READ COMMITTED")


def in_one_trip(*statements: Statement | None) -> list[list[Any]]:
    """Run different statements as `query` would, and return the rows of each. A None is skipped, and gives no rows.

    Call this only inside `atomic`.
    """
    wrapper = transaction.get_connection()
    if not (link := wrapper.connection).closed:
        wrapper.validate_no_broken_transaction()
    with wrapper.wrap_database_errors:
        # psycopg would spend a round trip of its own on BEGIN. In autocommit it sends none, and `atomic` still commits.
        if is_first := link.pgconn.transaction_status == TransactionStatus.IDLE:
            link.autocommit = True
        travelling.add(link)
        try:
            with link.pipeline():
                if is_first:
                    _send(link, _BEGIN)
                cursors = [statement and _send(link, statement) for statement in statements]
        finally:
            travelling.discard(link)
    return [cursor.fetchall() if cursor and cursor.rownumber is not None else [] for cursor in cursors]


def _send(link: psycopg.Connection[Any], statement: Statement) -> psycopg.Cursor[Any]:
    cursor, sql = cursor_for(link, statement.sql)
    return cursor.execute(sql, statement.params, prepare=True)
