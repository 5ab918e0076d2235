"""Rows in Error, grouped by cause."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Max, QuerySet, TextField
from django.db.models.expressions import RawSQL

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import within_reach
from staging.kinds import RegisteredKind
from staging.kinds.money import Sums
from staging.models import ErrorEntry, RowStatus

# Entries are grouped by this text, which is the same whatever language the project had when they were written.
_KEY_SQL = "coalesce(nullif(english_cause, ''), cause)"
_KEY = RawSQL(_KEY_SQL, [], TextField())

# Groups a kind's open errors by code and cause. For each group it returns the number of rows, the oldest row's arrival,
# the newest entry, and the totals by currency. The errors that a row can have several times are first reduced to one.
# The cause that it returns is the newest entry's.
_CAUSES = f"""
WITH failed(id, received_at, currency, amount) AS MATERIALIZED (:failed),
grouped(code, key, rows, oldest, entry_id, currencies, totals) AS (
    SELECT code, key, sum(rows)::bigint, min(oldest), max(entry_id), array_agg(currency), array_agg(total)
    FROM (
        SELECT e.code, e.key, r.currency, count(*) AS rows, sum(r.amount) AS total,
               min(r.received_at) AS oldest, max(e.id) AS entry_id
        FROM (SELECT code, {_KEY_SQL} AS key, row_id, id FROM staging_errorentry
              WHERE kind = :kind AND resolved_at IS NULL AND code <> 'INVALID_VALUE' AND line_id IS NULL
              UNION ALL  -- several lines of one row can fail in the same way
              SELECT code, {_KEY_SQL} AS key, row_id, min(id) FROM staging_errorentry
              WHERE kind = :kind AND resolved_at IS NULL AND (code = 'INVALID_VALUE' OR line_id IS NOT NULL)
              GROUP BY row_id, code, key) e
        JOIN failed r ON r.id = e.row_id GROUP BY 1, 2, 3) by_currency
    GROUP BY code, key ORDER BY 3 DESC, code, key LIMIT :limit)
SELECT code, (SELECT cause FROM staging_errorentry WHERE id = entry_id), rows, oldest, entry_id, currencies, totals
FROM grouped ORDER BY rows DESC, code, key
"""


class Cause(NamedTuple):
    code: str
    cause: str
    tally: Sums
    oldest: datetime
    # The id of the group's newest error entry.
    entry_id: int


@transaction.atomic
def causes_of(kind: RegisteredKind, limit: int, by: Actor) -> list[Cause]:
    """Return the kind's rows in Error grouped by cause, the largest group first."""
    failed = within_reach(kind.rows.filter(status=RowStatus.ERROR), by).values_list(
        "pk", "received_at", *kind.money_columns
    )
    found = []
    with db.hash_joins_preferred(), kind.adding_up():
        groups = db.fetch(_CAUSES, kind=kind.name, failed=failed, limit=limit)
    for code, cause, rows, oldest, entry_id, currencies, sums in groups:
        totals = {currency or "": total for currency, total in zip(currencies, sums, strict=True) if total is not None}
        found.append(Cause(code, cause, Sums(rows, totals), oldest, entry_id))
    return found


def same_cause(kind: RegisteredKind, entry_id: int, by: Actor) -> QuerySet[ErrorEntry]:
    """Return the open entries that have the same code and cause as this entry."""
    entries = within_reach(ErrorEntry.objects.filter(kind=kind.name), by)
    like = entries.filter(pk=entry_id).first()
    return alike(entries.filter(resolved_at=None), like) if like else entries.none()


def alike(entries: QuerySet[ErrorEntry], like: ErrorEntry) -> QuerySet[ErrorEntry]:
    """Return those of the entries that have this entry's kind, code and cause."""
    return entries.alias(key=_KEY).filter(kind=like.kind, code=like.code, key=like.english_cause or like.cause)


def commonest(entries: QuerySet[ErrorEntry], limit: int) -> list[tuple[str, int]]:
    """Return the commonest causes among the entries, each as its newest entry has it and with its number of entries."""
    groups = entries.values(key=_KEY).annotate(rows=Count("*"), newest=Max("pk")).order_by("-rows")[:limit]
    sizes = {group["newest"]: group["rows"] for group in groups}
    causes = dict(ErrorEntry.objects.filter(pk__in=sizes).values_list("pk", "cause"))
    return [(causes[newest], rows) for newest, rows in sizes.items() if newest in causes]
