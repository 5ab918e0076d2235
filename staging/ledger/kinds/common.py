from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from staging.api import RowError
from staging.ledger.models import ClosedPeriod


def fetch(statement: str, rows: QuerySet[Any, Any], *params: Any) -> list[Any]:
    """Run a statement in which the queryset stands for `{rows}`, ahead of all other parameters."""
    sql, own = rows.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(statement.replace("{rows}", sql), [*own, *params])
        return list(cursor.fetchall())


@contextmanager
def by_index() -> Iterator[None]:
    """For a lookup that is made once a row, the planner would scan a table of a few hundred vendors each time."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        yield
        cursor.execute("SET LOCAL enable_seqscan TO DEFAULT")


def period_closed(day: date, period: ClosedPeriod) -> RowError:
    return RowError(
        "PERIOD_CLOSED",
        f"The posting date {day} lies in the closed period {period}. Re-post with another date, or reopen the period.",
        cause=f"The period {period} is closed",
    )
