"""Counts and totals of staged rows."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from django.db.models import Count, Sum

from staging.errors import errorlog
from staging.kinds import RegisteredKind, Rows, kinds, money
from staging.kinds.money import Sums
from staging.models import PENDING, Import, Reading, RowStatus


class Reconciliation(NamedTuple):
    received: Sums
    corrections: Sums
    by_status: dict[str, Sums]

    @property
    def balances(self) -> bool:
        staged = self.by_status.values()
        gap = money.add(self.received.totals, self.corrections.totals, *(money.negated(part.totals) for part in staged))
        return self.received.rows == sum(part.rows for part in staged) and not any(gap.values())


def by_status(kind: RegisteredKind, rows: Rows) -> dict[str, Sums]:
    found = {status: Sums() for status in RowStatus.values}
    currency_of_row, amount_of_row = kind.money_columns
    grouped = rows.order_by().values_list("status", currency_of_row)
    with kind.adding_up():
        groups = list(grouped.annotate(number=Count("*"), total=Sum(amount_of_row)))
    for status, currency, number, total in groups:
        sums = found.setdefault(status, Sums())
        sums.rows += number
        if total is not None:
            sums.totals = money.add(sums.totals, {currency or "": total})
    return found


def count_by_status(sources: Iterable[Import]) -> dict[int, Counter[str]]:
    """For each staged import by its id, how many of its rows have each status.

    Processed rows have no index and can be millions, so they are worked out from the others.
    """
    staged = [source for source in sources if source.last_row_id and source.found and source.kind in kinds]
    counts: dict[int, Counter[str]] = {source.pk: Counter() for source in staged}
    for kind in {kinds[source.kind] for source in staged}:
        rows = reduce(or_, (kind.rows_of(source) for source in staged if source.kind == kind.name))
        unposted = rows.filter(status__in=[*PENDING, RowStatus.ERROR, RowStatus.DISCARDED])
        for import_id, status, number in unposted.values_list("source_import_id", "status").annotate(Count("pk")):
            counts[import_id][status] = number
    for source in staged:
        counts[source.pk][RowStatus.PROCESSED] = (source.found or Reading()).rows - counts[source.pk].total()
    return counts


def reconcile(kind: RegisteredKind, source: Import) -> Reconciliation:
    reading = source.found or Reading()
    received = Sums(reading.rows, money.from_text(reading.totals))
    return Reconciliation(received, Sums(0, money.from_text(source.corrections)), by_status(kind, kind.rows_of(source)))


def report(kind: RegisteredKind) -> dict[str, Any]:
    counts = dict.fromkeys(RowStatus.values, 0)
    counts.update(kind.rows.values_list("status").annotate(number=Count("*")))
    codes = errorlog.open_entries(kind).values_list("code").annotate(rows=Count("row_id", distinct=True))
    posted = money.as_text(kind.posted_totals())
    return {"received": sum(counts.values()), "status": counts, "errors": dict(sorted(codes)), "posted": posted}
