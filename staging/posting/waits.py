"""Rows that raised Retry. They keep their status and their place in a lane, and are passed over until their time."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL

from batchjobs.api import Retry
from batchjobs.extension import pause_before_retry
from batchjobs.kit import db
from batchjobs.kit.text import moment
from staging.kinds import RegisteredKind
from staging.kinds.reasons import GAVE_UP, RowError
from staging.models import RowWait

# The first test is made once, so a kind that never waits pays nothing for each row.
_IS_DUE = """(NOT (SELECT EXISTS (SELECT FROM staging_rowwait WHERE kind = %s)) OR NOT EXISTS (
    SELECT FROM staging_rowwait WHERE kind = %s AND row_id = {table}.id AND until > statement_timestamp() OFFSET 0))"""
_WAITING = """
SELECT row_id, extract(epoch FROM until - clock_timestamp())::float8 FROM staging_rowwait
WHERE kind = :kind AND row_id BETWEEN :first AND :last AND until > clock_timestamp()
"""


class Postponed(RowError):
    """Among the results of an attempt: the row is neither posted nor in Error."""

    def __init__(self, retry: Retry) -> None:
        super().__init__(GAVE_UP, retry.cause)
        self.after = retry.after


class GaveUp(RowError):
    def __init__(self, tries: int, last: Postponed) -> None:
        super().__init__(GAVE_UP, f"It gave up after try {tries}: {last.message}")
        self.after = last.after


def pause_asked_for(results: Mapping[int, Sequence[RowError]]) -> float:
    """The longest `after` of any Retry that these rows raised, in seconds."""
    retries = (reason for reasons in results.values() for reason in reasons if isinstance(reason, Postponed | GaveUp))
    return max((retry.after or 0 for retry in retries), default=0)


def is_postponed(reasons: Sequence[RowError]) -> bool:
    return bool(reasons) and isinstance(reasons[0], Postponed)


def is_due(kind: RegisteredKind) -> RawSQL:
    """A filter for the kind's rows."""
    return RawSQL(_IS_DUE.format(table=kind.table.as_string()), [kind.name] * 2, BooleanField())


def among(kind: RegisteredKind, ids: Sequence[int]) -> dict[int, float]:
    """Seconds to wait, for those that do. Ask once the rows are locked: their last holder may have postponed them."""
    return dict(db.query(_WAITING, kind=kind.name, first=ids[0], last=ids[-1]))


def of(kind: RegisteredKind) -> QuerySet[RowWait]:
    return RowWait.objects.filter(kind=kind.name)


def postpone(kind: RegisteredKind, asked: Mapping[int, Postponed]) -> dict[int, Sequence[RowError]]:
    """Returns the reasons of those that have had their last try."""
    tried = dict(db.with_ids(of(kind), sorted(asked), "row_id").values_list("row_id", "tries"))
    now, waits = db.now(), []
    given_up: dict[int, Sequence[RowError]] = {}
    for row_id, retry in asked.items():
        if (tries := tried.get(row_id, 0) + 1) < kind.max_tries:
            until = now + timedelta(seconds=pause_before_retry(tries, retry.after))
            waits.append(RowWait(kind=kind.name, row_id=row_id, until=until, tries=tries, cause=retry.message))
        else:
            given_up[row_id] = [GaveUp(tries, retry)]
    RowWait.objects.bulk_create(
        waits, 1000, update_conflicts=True, unique_fields=["kind", "row_id"], update_fields=["until", "tries", "cause"]
    )
    return given_up


def in_words(kind: RegisteredKind, wait: RowWait) -> str:
    return f"It waits until {moment(wait.until)} for try {wait.tries + 1} of {kind.max_tries}: {wait.cause}"
