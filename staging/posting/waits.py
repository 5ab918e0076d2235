"""Rows that raised Retry. They keep their status and their place in a lane, and are skipped until their next try."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from operator import attrgetter

from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL
from django.utils.functional import lazy
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.api import Retry
from batchjobs.extension import pause_before_retry
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.kit.text import moment
from staging.kinds import RegisteredKind
from staging.kinds.reasons import GAVE_UP, RowError
from staging.models import RowWait

# A condition on a staged row, which holds unless the row waits for a later try. PostgreSQL evaluates the first half
# only once, so a kind with no waits pays nothing for each row.
_IS_DUE = """(
    NOT (SELECT EXISTS (SELECT FROM staging_rowwait WHERE kind = :kind))
    OR NOT EXISTS (
        SELECT FROM staging_rowwait WHERE kind = :kind AND row_id = :table.id AND until > statement_timestamp()
        OFFSET 0 /* do not flatten */)
)"""
_WAITING = """
SELECT row_id, extract(epoch FROM until - clock_timestamp())::float8 FROM staging_rowwait
WHERE kind = :kind AND row_id BETWEEN :first AND :last AND until > clock_timestamp()
"""
_lazy_cause_of = lazy(attrgetter("cause"), str)


class Postponed(RowError):
    """Stands for a Retry among the results of an attempt. The row is neither posted nor in Error."""

    def __init__(self, retry: Retry) -> None:
        super().__init__(GAVE_UP, _lazy_cause_of(retry))
        self.after = retry.after


class GaveUp(RowError):
    """The reason of a row that raised Retry on its last try."""

    def __init__(self, tries: int, last: Postponed) -> None:
        words = gettext_lazy("It gave up after try {number}: {reason}")
        super().__init__(GAVE_UP, format_lazy(words, number=tries, reason=last.message))
        self.after = last.after


def pause_asked_for(results: Mapping[int, Sequence[RowError]]) -> float:
    """The longest `after` of any Retry that these rows raised, in seconds."""
    retries = (reason for reasons in results.values() for reason in reasons if isinstance(reason, Postponed | GaveUp))
    return max((retry.after or 0 for retry in retries), default=0)


def is_postponed(reasons: Sequence[RowError]) -> bool:
    return bool(reasons) and isinstance(reasons[0], Postponed)


def is_due(kind: RegisteredKind) -> RawSQL:
    """Return a filter that leaves out those of the kind's rows that wait for a later try."""
    condition = db.compose(_IS_DUE, table=kind.table, kind=kind.name)
    return RawSQL(condition.replace("%", "%%"), [], BooleanField())


def among(kind: RegisteredKind, ids: Sequence[int]) -> dict[int, float]:
    """Return the seconds left to wait, by id, for the rows that wait between the first and the last of these ids.

    Call it after locking the rows, because the worker that had them before may have postponed them.
    """
    return dict(db.query(_WAITING, kind=kind.name, first=ids[0], last=ids[-1]))


def of(kind: RegisteredKind) -> QuerySet[RowWait]:
    return RowWait.objects.filter(kind=kind.name)


@project_language()
def postpone(kind: RegisteredKind, asked: Mapping[int, Postponed]) -> dict[int, Sequence[RowError]]:
    """Store when each row is to be tried next. Return the reasons of the rows that have had their last try."""
    tried = dict(db.with_ids(of(kind), sorted(asked), "row_id").values_list("row_id", "tries"))
    now, waits = db.now(), []
    given_up: dict[int, Sequence[RowError]] = {}
    for row_id, retry in asked.items():
        if (tries := tried.get(row_id, 0) + 1) < kind.max_tries:
            until = now + timedelta(seconds=pause_before_retry(tries, retry.after))
            waits.append(RowWait(kind=kind.name, row_id=row_id, until=until, tries=tries, cause=str(retry.message)))
        else:
            given_up[row_id] = [GaveUp(tries, retry)]
    RowWait.objects.bulk_create(
        waits, 1000, update_conflicts=True, unique_fields=["kind", "row_id"], update_fields=["until", "tries", "cause"]
    )
    return given_up


def in_words(kind: RegisteredKind, wait: RowWait) -> str:
    words = _("It waits until {time} for try {number} of {total}: {cause}")
    return words.format(time=moment(wait.until), number=wait.tries + 1, total=kind.max_tries, cause=wait.cause)
