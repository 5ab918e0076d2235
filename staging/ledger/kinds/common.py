from collections.abc import Iterator
from datetime import date

from staging.api import RowError
from staging.ledger.models import ClosedPeriod
from staging.ledger.models.periods import period_covering


def closed_on(day: date, periods: list[ClosedPeriod]) -> Iterator[RowError]:
    if period := period_covering(periods, day):
        message = f"The posting date {day} lies in the closed period {period}."
        remedy = "Re-post with another date, or reopen the period."
        yield RowError("PERIOD_CLOSED", f"{message} {remedy}", cause=f"The period {period} is closed")


def names(*lists: str) -> list[str]:
    return ", ".join(lists).split(", ")
