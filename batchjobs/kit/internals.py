"""Every use of something that Django, asgiref or psycopg does not document.

tests/project/test_internals.py has a test for each function, which fails when its library changes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
from asgiref.sync import AsyncToSync
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet
from django.db.models.sql import Query

Rows = QuerySet[Any, Any]


class CommitHook(NamedTuple):
    """What was given to `transaction.on_commit`."""

    function: Callable[[], object]
    is_robust: bool


def count_commit_hooks() -> int:
    return len(connection.run_on_commit)


def take_commit_hooks(after: int = 0, *, of: Any = connection) -> list[CommitHook]:
    """Removes the hooks that the transaction has collected, apart from the first `after` of them, and returns them."""
    taken: list[Any] = of.run_on_commit[after:]
    del of.run_on_commit[after:]
    return [CommitHook(function, is_robust) for _, function, is_robust in taken]


def skip_health_check() -> None:
    """Stop Django from checking the connection before its next use, since that check can wait without limit."""
    connection.health_check_done = True


@contextmanager
def before_each_exchange(link: psycopg.Connection[Any], hook: Callable[[], None]) -> Iterator[None]:
    """Call the hook whenever psycopg is about to talk to the server, for whichever cursor and by whichever method."""

    def wait(*args: Any, **kwargs: Any) -> Any:
        hook()
        return type(link).wait(link, *args, **kwargs)

    link.wait = wait  # type: ignore[method-assign]
    try:
        yield
    finally:
        del link.wait


def error_of(result: psycopg.pq.abc.PGresult) -> psycopg.Error:
    error = psycopg.errors.error_from_result(result)
    # An error without a SQLSTATE means that the connection was lost.
    return error if error.sqlstate else psycopg.OperationalError(str(error))


def when_prepared_statements_are_dropped(link: psycopg.Connection[Any], forget: Callable[[], None]) -> None:
    """After a rollback psycopg sends DEALLOCATE ALL, which also drops what others have prepared."""
    clear = link._prepared.clear

    def clear_and_forget() -> bool:
        if will_drop := clear():
            forget()
        return will_drop

    link._prepared.clear = clear_and_forget  # type: ignore[method-assign]


def sql_of_queryset(rows: Rows) -> str:
    """The queryset's SQL with its values quoted in. A queryset that can match nothing still gives a statement."""
    compiler = rows.query.get_compiler(connection=connection, elide_empty=False)
    return str(connection.ops.compose_sql(*compiler.as_sql()))  # type: ignore[attr-defined]


def sql_of_expression(expression: Any) -> str:
    """The SQL of an expression that names no field, with its values quoted in."""
    query = Query(None)
    sql, params = query.get_compiler(connection=connection).compile(expression.resolve_expression(query))
    return str(connection.ops.compose_sql(sql, params))  # type: ignore[attr-defined]


def value_of_expression(expression: Any) -> Any:
    """The database works out an expression that names no field."""
    query = Query(None)
    query.add_annotation(expression, "value")
    return next(query.get_compiler(DEFAULT_DB_ALIAS).results_iter())[0]


def gives_values(rows: Rows) -> bool:
    """Whether `values()` or `values_list()` has been called on it."""
    return rows._fields is not None  # type: ignore[attr-defined]


def chosen_database(rows: Rows) -> str | None:
    """The alias that `using()` was given."""
    return rows._db  # type: ignore[attr-defined,no-any-return]


def is_sliced(rows: Rows) -> bool:
    return rows.query.is_sliced


def combinator_of(rows: Rows) -> str | None:
    """Return "union", "intersection" or "difference" if one of those methods made the queryset, and else None."""
    return rows.query.combinator


def compares_its_rows(rows: Rows) -> bool:
    """Whether it has `distinct()` with fields, or a window function."""
    query = rows.query
    parts: list[Any] = [query.where, *query.annotations.values()]
    return bool(query.distinct_fields) or any(part.contains_over_clause for part in parts)


def loads_more_than_fields(rows: Rows) -> bool:
    """Whether it has annotations, `select_related` or `prefetch_related`."""
    return bool(rows.query.annotations or rows.query.select_related or rows._prefetch_related_lookups)  # type: ignore[attr-defined]


def is_reversed(rows: Rows) -> bool:
    return not rows.query.standard_ordering


def explicit_ordering(rows: Rows) -> tuple[Any, ...]:
    """What `order_by()` was given."""
    return tuple(rows.query.order_by)


def without_lock(rows: Rows) -> Rows:
    """A copy that undoes `select_for_update()`."""
    unlocked = rows.all()
    unlocked.query.select_for_update = False
    return unlocked


def call_in_sync_thread(work: Callable[[], Any]) -> Any:
    """From a coroutine under `async_to_sync`, do what `await sync_to_async(work)()` does, but block meanwhile."""
    return AsyncToSync.executors.current.submit(work).result()
