"""What the ORM does not offer: prepared statements, advisory locks, wake-ups, and telling lock trouble from faults."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from functools import wraps
from hashlib import blake2b
from typing import Any, ParamSpec, TypeVar

import psycopg
from django.core.exceptions import EmptyResultSet
from django.db import connection, transaction
from django.db.models import BooleanField, F, Func, Model, QuerySet
from django.db.models.expressions import RawSQL
from psycopg.pq import TransactionStatus

P = ParamSpec("P")
T = TypeVar("T")
Params = Sequence[Any] | Mapping[str, Any]

CHANNEL = "batchjobs"
# Serialization failure, deadlock, lock timeout, too many connections; then the classes of a lost or stopping server.
_TRANSIENT_STATES = ("40001", "40P01", "55P03", "53300", "08", "57P")
_PLANNER_SWITCHES = ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit")
_PREFER_INDEXES = "SELECT " + ", ".join(f"set_config('{name}', 'off', true)" for name in _PLANNER_SWITCHES)
_kept = threading.local()


class Topic(StrEnum):
    JOBS = "jobs"
    TASKS = "tasks"
    SOURCES = "sources"
    CONTROL = "control"


def query(sql: str, params: Params = ()) -> list[Any]:
    """Run one statement of the dispatch path. Workers turn preparing on; elsewhere a pooler may be in the way."""
    connection.validate_no_broken_transaction()
    connection.ensure_connection()
    with connection.wrap_database_errors:
        cursor, same_sql = _cursor_for(connection.connection, sql)
        cursor.execute(same_sql, params, prepare=True)
        return cursor.fetchall() if cursor.rownumber is not None else []


def _cursor_for(link: psycopg.Connection[Any], sql: str) -> tuple[psycopg.Cursor[Any], str]:
    """A cursor that is given the very same string again keeps its adapters, which cost more than the statement."""
    if getattr(_kept, "link", None) is not link:
        _kept.link, _kept.cursors = link, {}
    cursors: dict[str, tuple[psycopg.Cursor[Any], str]] = _kept.cursors
    if sql not in cursors:
        cursors[sql] = psycopg.Cursor(link), sql
    return cursors[sql]


def script(sql: str) -> None:
    """Several statements without parameters, in one round trip, in an open transaction."""
    with connection.wrap_database_errors:
        connection.connection.execute(sql, prepare=False)


def now() -> datetime:
    """The database's clock is the one that every server goes by."""
    moment: datetime = query("SELECT clock_timestamp()")[0][0]
    return moment


def copy_rows(into: type[Model] | str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = into if isinstance(into, str) else into._meta.db_table
    statement = f"COPY {quoted(table)} ({', '.join(map(quoted, columns))}) FROM STDIN"
    with connection.wrap_database_errors, connection.cursor() as cursor, cursor.copy(statement) as copy:
        for row in rows:
            copy.write_row(row)


def reserve_ids(model: type[Model], number: int) -> list[int]:
    """Rising ids for rows about to be copied in: COPY cannot return them."""
    reserved = query(
        "SELECT nextval((SELECT pg_get_serial_sequence(%s, 'id')::regclass)) FROM generate_series(1, %s::int)",
        [quoted(model._meta.db_table), number],
    )
    return [row[0] for row in reserved]


def id_array(ids: Iterable[int]) -> str:
    """For a `%s::bigint[]` parameter. Far quicker than adapting a long list."""
    return f"{{{','.join(map(str, ids))}}}"


def with_ids(rows: QuerySet[Any], ids: Sequence[int]) -> QuerySet[Any]:
    """The rows with these rising ids. `pk__in` would take longer to compile than a chunk takes to post."""
    if not ids:
        return rows.none()
    rows = rows.filter(pk__range=(ids[0], ids[-1]))
    if ids[-1] - ids[0] + 1 == len(ids):
        return rows
    array = RawSQL("%s::bigint[]", [id_array(ids)])
    return rows.filter(
        Func(F("pk"), array, template="%(expressions)s)", arg_joiner=" = ANY(", output_field=BooleanField())
    )


def prefer_indexes() -> None:
    """For the rest of the transaction, plan by the indexes: statistics of a queue are always out of date."""
    query(f"{_PREFER_INDEXES}, set_config('plan_cache_mode', 'force_generic_plan', true)")


@contextmanager
def indexes_preferred() -> Iterator[None]:
    """The same for one block, where other people's queries follow in the transaction."""
    query(_PREFER_INDEXES)
    yield
    plan_as_usual()


def plan_as_usual() -> None:
    script("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in _PLANNER_SWITCHES))


def notify(topic: Topic) -> None:
    query("SELECT pg_notify(%s, %s)", [CHANNEL, topic.value])


def lock_key(*name: object) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), signed=True)


def lock(*name: object, shared: bool = False) -> None:
    """Hold an advisory lock until the transaction ends."""
    query(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s::bigint)", [lock_key(*name)])


def try_lock(*name: object) -> bool:
    return bool(query("SELECT pg_try_advisory_xact_lock(%s::bigint)", [lock_key(*name)])[0][0])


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


def from_json(text: str | None) -> Any:
    """Django has the connection hand back jsonb as text."""
    return None if text is None else json.loads(text)


def transaction_is_broken() -> bool:
    return connection.needs_rollback or connection.connection.info.transaction_status == TransactionStatus.INERROR


def quoted(name: str) -> str:
    return connection.ops.quote_name(name)


def execute(sql: str, params: Params = ()) -> int:
    """Run a statement that is planned afresh each time. Returns the number of rows it changed."""
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return int(cursor.rowcount)


def fetch(sql: str, params: Params = ()) -> list[Any]:
    """The same, for its rows."""
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return list(cursor.fetchall())


def literal_sql(queryset: QuerySet[Any, Any]) -> str:
    """The query with its values quoted in, to stand inside a statement that has parameters of its own."""
    try:
        sql, params = queryset.query.sql_with_params()
    except EmptyResultSet:
        sql, params = (
            queryset.model._base_manager.filter(pk=-1).values(*queryset.query.values_select).query.sql_with_params()
        )
    return str(connection.ops.compose_sql(sql, params)).replace("%", "%%")  # type: ignore[attr-defined]
