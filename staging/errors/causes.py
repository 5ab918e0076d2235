"""Rows in Error, grouped by cause."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import within_reach
from staging.kinds import RegisteredKind
from staging.kinds.money import Sums
from staging.models import ErrorEntry, RowStatus

# Groups a kind's open errors by code and cause. For each group it returns the number of rows, the oldest row's arrival,
# the newest entry, and the totals by currency. The errors that a row can have several times are first reduced to one.
_CAUSES = """
WITH failed(id, received_at, currency, amount) AS MATERIALIZED (:failed)
SELECT code, cause, sum(rows)::bigint, min(oldest), max(entry_id), array_agg(currency), array_agg(total)
FROM (
    SELECT e.code, e.cause, r.currency, count(*) AS rows, sum(r.amount) AS total,
           min(r.received_at) AS oldest, max(e.id) AS entry_id
    FROM (SELECT code, cause, row_id, id FROM staging_errorentry
          WHERE kind = :kind AND resolved_at IS NULL AND code <> 'INVALID_VALUE' AND line_id IS NULL
          UNION ALL  -- several lines of one row can fail in the same way
          SELECT code, cause, row_id, min(id) FROM staging_errorentry
          WHERE kind = :kind AND resolved_at IS NULL AND (code = 'INVALID_VALUE' OR line_id IS NOT NULL)
          GROUP BY row_id, code, cause) e
    JOIN failed r ON r.id = e.row_id GROUP BY 1, 2, 3) by_currency
GROUP BY code, cause ORDER BY 3 DESC, code, cause LIMIT :limit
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
    return entries.filter(resolved_at=None, code=like.code, cause=like.cause) if like else entries.none()
