"""Sending several statements to the database in one message.

This drives libpq's pipeline itself. psycopg's sends each statement separately, spends a round trip on BEGIN, and took
half of a worker's time for an empty job.
"""

import select
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from django.db import transaction
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult

from batchjobs.kit import internals
from batchjobs.kit.db.statements import PARAMETER

Link = psycopg.Connection[Any]


class Statement(NamedTuple):
    """The parameters are sent as text, so each must be None or a value whose `str` PostgreSQL can read."""

    sql: str
    params: Mapping[str, Any] = {}


_BEGIN = Statement("BEGIN ISOLATION LEVEL READ COMMITTED")


class _Session:
    """What has been prepared over one connection."""

    def __init__(self, link: Link) -> None:
        self.names: dict[str, bytes] = {}
        self.readers: dict[str, psycopg.abc.Transformer] = {}
        self.names_given = 0
        self.is_on_a_trip = False
        internals.when_prepared_statements_are_dropped(link, self.names.clear)


_sessions: WeakKeyDictionary[Link, _Session] = WeakKeyDictionary()


def is_on_a_trip(link: Link) -> bool:
    return (session := _sessions.get(link)) is not None and session.is_on_a_trip


def in_one_trip(*statements: Statement | None) -> list[list[Any]]:
    """Run different statements as `query` would, and return the rows of each. A None is skipped, and gives no rows.

    Call this only inside `atomic`.
    """
    wrapper = transaction.get_connection()
    assert wrapper.in_atomic_block
    if not (link := wrapper.connection).closed:
        wrapper.validate_no_broken_transaction()
    session = _sessions.get(link) or _sessions.setdefault(link, _Session(link))
    to_send = [statement for statement in statements if statement]
    with wrapper.wrap_database_errors, link.lock:
        if link.pgconn.transaction_status == TransactionStatus.IDLE:
            to_send.insert(0, _BEGIN)
        results = _exchange(link, session, to_send)
    return [
        [row for part in results[one.sql] for row in _rows(link, session, one.sql, part)] if one else []
        for one in statements
    ]


def _exchange(link: Link, session: _Session, statements: list[Statement]) -> dict[str, list[PGresult]]:
    """Return each statement's result by its text, or raise the first error."""
    pgconn = link.pgconn
    # Each message that is sent gets a result. It is noted with the name that it prepares, if it does.
    sent: list[tuple[str, bytes | None]] = []
    session.is_on_a_trip = True
    try:
        pgconn.enter_pipeline_mode()
        for sql, params in statements:
            command, names = _numbered(sql)
            values = [None if (value := params[name]) is None else str(value).encode() for name in names]
            if link.prepare_threshold is None:
                pgconn.send_query_params(command, values)
            elif prepared := session.names.get(sql):
                pgconn.send_query_prepared(prepared, values)
            else:
                session.names_given += 1
                pgconn.send_prepare(prepared := b"trip_%d" % session.names_given, command)
                sent.append((sql, prepared))
                pgconn.send_query_prepared(prepared, values)
            sent.append((sql, None))
        pgconn.pipeline_sync()
        results = _receive(pgconn)
        pgconn.exit_pipeline_mode()
    except BaseException:
        # The connection is of no use halfway through a pipeline. Finishing it this way marks it as broken.
        pgconn.finish()
        raise
    finally:
        session.is_on_a_trip = False
    by_statement = {}
    for (sql, prepared), parts in zip(sent, results, strict=False):
        if parts[-1].status == ExecStatus.FATAL_ERROR:
            raise internals.error_of(parts[-1])
        if prepared:
            session.names[sql] = prepared
        by_statement[sql] = parts
    return by_statement


def _receive(pgconn: PGconn) -> list[list[PGresult]]:
    """Return each message's result. After a task has streamed rows, libpq gives the first one in several parts."""
    results: list[list[PGresult]] = []
    parts: list[PGresult] = []
    (socket := select.poll()).register(pgconn.socket, select.POLLIN | select.POLLOUT)
    while pgconn.flush():
        socket.poll()
        pgconn.consume_input()
    socket.modify(pgconn.socket, select.POLLIN)
    while True:
        while pgconn.is_busy():
            socket.poll()
            pgconn.consume_input()
        if (result := pgconn.get_result()) is None:
            # libpq gives a None after each result, and nothing else once the connection is lost.
            if pgconn.transaction_status == TransactionStatus.UNKNOWN:
                raise psycopg.OperationalError("The connection was lost.")
        elif result.status == ExecStatus.PIPELINE_SYNC:
            return results
        elif result.status in (ExecStatus.SINGLE_TUPLE, ExecStatus.TUPLES_CHUNK):
            parts.append(result)
        else:
            results.append([*parts, result])
            parts = []


def _rows(link: Link, session: _Session, sql: str, result: PGresult) -> list[Any]:
    if not result.ntuples:
        return []
    if is_new := (reader := session.readers.get(sql)) is None:
        # A reader that referred to the connection would keep it alive.
        reader = session.readers[sql] = Transformer(link.adapters)
    assert reader
    reader.set_pgresult(result, set_loaders=is_new)
    return reader.load_rows(0, result.ntuples, tuple)


@cache
def _numbered(sql: str) -> tuple[bytes, Sequence[str]]:
    """Return the statement with its parameters numbered, as the server wants them, and their names in that order."""
    names = list(dict.fromkeys(name for name in PARAMETER.findall(sql) if name))
    return PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}" if found[1] else found[0], sql).encode(), names
