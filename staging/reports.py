"""Counts and totals of staged rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, F, IntegerField, Sum, Value
from django.db.models.functions import Cast

from batchjobs import db
from batchjobs.engine.hooks import Measure
from staging import errorlog, money
from staging.kinds import RegisteredKind, Rows, kinds
from staging.models import PENDING, Import, RowStatus

_CAUSES = """
SELECT code, cause, sum(rows)::bigint, min(oldest), min(row_id), min(entry_id), array_agg(currency), array_agg(total)
FROM (
    SELECT e.code, e.cause, {currency} AS currency, count(*) AS rows, sum({amount}) AS total,
           min(r.received_at) AS oldest, min(r.id) AS row_id, min(e.id) AS entry_id
    FROM (SELECT code, cause, row_id, id FROM staging_errorentry
          WHERE kind = %(kind)s AND resolved_at IS NULL AND code <> 'INVALID_VALUE'
          UNION ALL  -- several lines of one row can be unreadable in the same way
          SELECT code, cause, row_id, min(id) FROM staging_errorentry
          WHERE kind = %(kind)s AND resolved_at IS NULL AND code = 'INVALID_VALUE' GROUP BY row_id, code, cause) e
    JOIN {table} r ON r.id = e.row_id AND r.status = 'error' GROUP BY 1, 2, 3) by_currency
GROUP BY code, cause ORDER BY 3 DESC, code, cause LIMIT %(limit)s
"""


@dataclass
class Tally:
    rows: int = 0
    totals: dict[str, Decimal] = field(default_factory=dict)

    @property
    def amounts(self) -> str:
        return money.in_words(self.totals)


class Reconciliation(NamedTuple):
    received: Tally
    corrections: Tally
    by_status: dict[str, Tally]

    @property
    def balances(self) -> bool:
        staged = self.by_status.values()
        gap = money.add(self.received.totals, self.corrections.totals, *(money.negated(part.totals) for part in staged))
        return self.received.rows == sum(part.rows for part in staged) and not any(gap.values())


class Cause(NamedTuple):
    code: str
    cause: str
    tally: Tally
    oldest: datetime
    row_id: int
    entry_id: int


def by_status(kind: RegisteredKind, rows: Rows) -> dict[str, Tally]:
    tallies = {status: Tally() for status in RowStatus.values}
    grouped = rows.order_by().values_list("status", F("currency") if kind.has_currency else Value(""))
    amount = F("amount") if kind.has_money else Cast(Value(None), IntegerField())
    for status, currency, number, total in grouped.annotate(number=Count("*"), total=Sum(amount)):
        tally = tallies.setdefault(status, Tally())
        tally.rows += number
        if total is not None:
            tally.totals = money.add(tally.totals, {currency or "": total})
    return tallies


def reconcile(kind: RegisteredKind, source: Import) -> Reconciliation:
    reading = source.reading or {}
    received = Tally(reading.get("rows", 0), money.from_text(reading.get("totals", {})))
    return Reconciliation(
        received, Tally(0, money.from_text(source.corrections)), by_status(kind, kind.rows_of(source))
    )


def report(kind: RegisteredKind) -> dict[str, Any]:
    counts = dict.fromkeys(RowStatus.values, 0)
    counts.update(kind.rows.values_list("status").annotate(number=Count("*")))
    codes = errorlog.open_entries(kind).values_list("code").annotate(rows=Count("row_id", distinct=True))
    posted = money.as_text(kind.posted_totals())
    return {"received": sum(counts.values()), "status": counts, "errors": dict(sorted(codes)), "posted": posted}


def causes(kind: RegisteredKind, limit: int) -> list[Cause]:
    """Rows in Error, grouped by cause, the largest group first."""
    currency, amount = "''::text", "NULL::numeric"
    if kind.has_money:
        amount = f"r.{db.quoted(kind.fields['amount'].column or '')}"
    if kind.has_currency:
        currency = f"coalesce(r.{db.quoted(kind.fields['currency'].column or '')}, '')"
    statement, found = _CAUSES.format(table=kind.table, currency=currency, amount=amount), []
    for code, cause, rows, *first, currencies, sums in db.fetch(statement, {"kind": kind.name, "limit": limit}):
        totals = {currency: total for currency, total in zip(currencies, sums, strict=True) if total is not None}
        found.append(Cause(code, cause, Tally(rows, totals), *first))
    return found


def measures() -> Iterator[Measure]:
    now = db.now()
    for kind in kinds.values():
        labels = {"kind": kind.name}
        for status in (*PENDING, RowStatus.ERROR.value):
            number = kind.rows.filter(status=status).count()
            yield "staging_rows", "Rows that are not posted or discarded.", labels | {"status": status}, number
        arrivals = kind.rows.order_by("pk").values_list("received_at", flat=True)
        age = now - min(arrivals.filter(status=status).first() or now for status in PENDING)
        yield "staging_oldest_waiting_seconds", "Age of the oldest row to be posted.", labels, age.total_seconds()
