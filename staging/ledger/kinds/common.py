from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from staging.api import RowError
from staging.ledger.models import ClosedPeriod
from staging.ledger.models.periods import period_covering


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


def closed_on(day: date, periods: list[ClosedPeriod]) -> Iterator[RowError]:
    if period := period_covering(periods, day):
        message = f"The posting date {day} lies in the closed period {period}."
        remedy = "Re-post with another date, or reopen the period."
        yield RowError("PERIOD_CLOSED", f"{message} {remedy}", cause=f"The period {period} is closed")
