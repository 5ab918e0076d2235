"""Running SQL that the ORM cannot write, or is too slow for.

Every statement marks its parameters as `:name`, and takes them as keywords. That is psql's own style, so a statement
can be pasted there after `\\set name value`.

`query` is for small statements that run often. They are prepared once, and their parameters must be values.
`execute` and `fetch` are for bulk work. They are planned afresh for their values, and a parameter may also be a table,
a column or a queryset.
"""

import json
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import connection, transaction
from django.db.models import Model, QuerySet
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.sql import SQL, Composable, Identifier, Literal

from batchjobs.kit import internals

# PostgreSQL caches 64 subtransactions that have written for each backend, and slows everyone down beyond that.
MOST_SAVEPOINTS = 60
_MOST_CURSORS = 500
_cursor_cache = threading.local()
# Whether each connection bypasses any pooler. The value is None if `query_often` has seen the connection only once.
_is_direct: WeakKeyDictionary[psycopg.Connection[Any], bool | None] = WeakKeyDictionary()
# Only the group matches a parameter. The other branches step over quoted text, comments and casts.
PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|::|:([a-z_][a-z0-9_]*)""")
_STRING_OR_LARGE_FLOAT = re.compile(r'"(?:[^"\\]|\\.)*"|([\d.]+e\+\d+)')


def query(sql: str, /, **params: Any) -> list[Any]:
    """Run a small statement and return its rows.

    The statement is prepared only if the connection allows that. Workers do, but other processes may be behind a
    pooler.
    """
    # Fetch the connection once, because each use of Django's `connection` proxy costs microseconds.
    wrapper = transaction.get_connection()
    # If a rollback lost the connection, Django reports only a broken transaction. Skip its check to get the real error.
    if not (wrapper.connection and wrapper.connection.closed):
        wrapper.validate_no_broken_transaction()
    wrapper.ensure_connection()
    with wrapper.wrap_database_errors:
        cursor, same_sql = _cursor_for(wrapper.connection, sql)
        cursor.execute(same_sql, params, prepare=True)
        return cursor.fetchall() if cursor.rownumber is not None else []


def query_often(sql: str, /, **params: Any) -> list[Any]:
    """Like `query`, for a statement of the web process that takes longer to plan than to run.

    Django turns preparing off for the sake of poolers. This function turns it on for a connection without a pooler,
    from the second call on that connection.
    """
    (wrapper := transaction.get_connection()).close_if_health_check_failed()  # as the ORM would
    link = wrapper.connection
    if link is None or link.prepare_threshold is not None:
        return query(sql, **params)
    if _is_direct.get(link) is None:
        _is_direct[link] = is_direct() if link in _is_direct else None
    link.prepare_threshold = 0 if _is_direct[link] else None
    try:
        return query(sql, **params)
    finally:
        link.prepare_threshold = None


def is_direct() -> bool:
    """Whether the connection bypasses any pooler. A pooler gives itself away by reporting a made-up process id."""
    return bool(query("SELECT pg_backend_pid()")[0][0] == connection.connection.info.backend_pid)


def _cursor_for(link: psycopg.Connection[Any], sql: str) -> tuple[psycopg.Cursor[Any], str]:
    """Return a cached cursor for the statement, and the statement in psycopg's style.

    A cursor that is given the same string object again keeps its adapters, which cost more to set up than the statement
    costs to run.
    """
    if getattr(_cursor_cache, "link", None) is not link or len(_cursor_cache.cursors) > _MOST_CURSORS:
        _cursor_cache.link, _cursor_cache.cursors = link, {}
    cursors: dict[str, tuple[psycopg.Cursor[Any], str]] = _cursor_cache.cursors
    if sql not in cursors:
        cursors[sql] = psycopg.Cursor(link), for_psycopg(sql)
    return cursors[sql]


@lru_cache(maxsize=_MOST_CURSORS)
def for_psycopg(sql: str) -> str:
    """The statement with its parameters as psycopg writes them."""
    return PARAMETER.sub(lambda found: f"%({found[1]})s" if found[1] else found[0], sql.replace("%", "%%"))


def query_over(link: psycopg.Connection[Any], sql: str, /, **params: Any) -> list[Any]:
    """As `query`, over a connection that is not Django's."""
    cursor = link.execute(for_psycopg(sql), params)
    return cursor.fetchall() if cursor.rownumber is not None else []


def execute(sql: str, /, **parts: Any) -> int:
    """Returns the number of rows that the statement changed."""
    with connection.cursor() as cursor:
        cursor.execute(compose(sql, **parts))
        return int(cursor.rowcount)


def fetch(sql: str, /, **parts: Any) -> list[Any]:
    """Return the rows of the statement. If `sql` holds several, return those of the first that has a result set."""
    with connection.cursor() as cursor:
        cursor.execute(compose(sql, **parts))
        while cursor.description is None and cursor.nextset():
            continue
        return list(cursor.fetchall())


def compose(sql: str, /, **parts: Any) -> str:
    """The statement with each part quoted in, so that it also suits a host that binds parameters on the server."""
    connection.ensure_connection()
    quoted = {name: _quoted(part) for name, part in parts.items()}
    return PARAMETER.sub(lambda found: quoted[found[1]] if found[1] else found[0], sql)


def _quoted(part: Any) -> str:
    if isinstance(part, QuerySet):
        return internals.sql_of_queryset(part)
    return (part if isinstance(part, Composable) else Literal(part)).as_string(connection.connection)


def table(model: type[Model]) -> Composable:
    # Quote the name as Django does, so that `db_table` may include a schema.
    return SQL(connection.ops.quote_name(model._meta.db_table))


def column(field: Any) -> Composable:
    return Identifier(field.column)


def expression(of_no_model: Any) -> Composable:
    """A Django expression that names no field, as a part of a statement."""
    return SQL(internals.sql_of_expression(of_no_model))


def script(sql: str) -> None:
    """Run statements without parameters in one round trip, bypassing the cost of a cursor.

    Call this only inside `atomic`, and only for statements that return at once.
    """
    pgconn = transaction.get_connection().connection.pgconn
    # psycopg sends BEGIN before a transaction's first statement, but this call bypasses psycopg.
    if pgconn.transaction_status == TransactionStatus.IDLE:
        sql = f"BEGIN ISOLATION LEVEL READ COMMITTED;{sql}"
    result = pgconn.exec_(sql.encode())
    if result.status == ExecStatus.FATAL_ERROR:
        with connection.wrap_database_errors:
            raise internals.error_of(result)


def any_row(model: type[Model], condition: str = "true") -> bool:
    """Whether any row meets the SQL condition. An idle server polls with this, to avoid compiling a queryset."""
    return bool(query(f'SELECT 1 FROM "{model._meta.db_table}" WHERE {condition} LIMIT 1'))


def now() -> datetime:
    """The database's clock is the one that every server goes by."""
    moment: datetime = query("SELECT clock_timestamp()")[0][0]
    return moment


def copy_rows(into: type[Model] | str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert the rows with COPY.

    The code that yields the rows may use the ORM. The COPY is ended before each such query, and begun again after it.
    """
    target = Identifier(into) if isinstance(into, str) else table(into)
    statement = compose(
        "COPY :target (:names) FROM STDIN", target=target, names=SQL(", ").join(map(Identifier, columns))
    )
    copy, copying = None, ExitStack()

    def interrupt(execute: Callable[..., Any], *arguments: Any) -> Any:
        nonlocal copy
        copy = None
        with connection.wrap_database_errors:
            copying.close()
        return execute(*arguments)

    with connection.wrap_database_errors, connection.cursor() as cursor, copying, connection.execute_wrapper(interrupt):
        for row in rows:
            copy = copy or copying.enter_context(cursor.copy(statement))
            copy.write_row(row)


_RESERVE_IDS = """
SELECT nextval((SELECT pg_get_serial_sequence(:table, 'id')::regclass)) FROM generate_series(1, :number::int)
"""


def reserve_ids(model: type[Model], number: int) -> list[int]:
    """Rising ids for rows about to be copied in: COPY cannot return them."""
    reserved = query(_RESERVE_IDS, table=table(model).as_string(), number=number)
    return [row[0] for row in reserved]


def id_array(ids: Iterable[int]) -> str:
    """Format the ids for a `:ids::bigint[]` parameter. This is far quicker than letting psycopg adapt a long list."""
    return f"{{{','.join(map(str, ids))}}}"


def to_json(value: Any) -> str:
    """Serialise a value for a jsonb column.

    Large floats are written in full, as 10000000000000000.0, because jsonb would turn 1e+16 into an integer.
    """
    text = json.dumps(value)
    if "e+" not in text:
        return text
    return _STRING_OR_LARGE_FLOAT.sub(lambda found: f"{Decimal(found[1]):.1f}" if found[1] else found[0], text)


def from_json(text: str | None) -> Any:
    """Parse a jsonb value from raw SQL, which Django's connection returns as text."""
    return None if text is None else json.loads(text)
