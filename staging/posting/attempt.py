"""Calling a kind's code on locked rows, so that a bad row takes no other with it."""

import time
from collections.abc import Callable, Sequence
from math import inf

from django.core.exceptions import ValidationError
from django.db import connection, transaction

from batchjobs.api import Retry
from batchjobs.kit import db, internals
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error, traceback_of
from staging.kinds import RegisteredKind
from staging.kinds.reasons import INVALID_VALUE, TIMED_OUT, UNEXPECTED_ERROR, NoRowsFault, RowError, as_reasons
from staging.posting.results import keep
from staging.posting.waits import Postponed, is_postponed

# A row that is absent was not reached. One with no reasons was posted, and one whose reason is Postponed waits.
Results = dict[int, Sequence[RowError]]
# Django defers foreign keys, and one bad row would fail the commit.
CHECK_CONSTRAINTS = "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED"


class _PostedPastError(Exception):
    def __init__(self, reach: int) -> None:
        self.reach = reach


def attempt(kind: RegisteredKind, ids: Sequence[int], mark: Callable[[Results], object], until: float = inf) -> Results:
    """Post the rows in order. Where errors hold up a lane, stop at the first. Only the database's trouble is raised.

    `mark` is given the results in parts, under the savepoint of their postings, and must CHECK_CONSTRAINTS. Row by
    row, posting also stops once the monotonic clock has passed `until`.
    """
    try:
        with kind.tentatively(), transaction.atomic():
            results = _post_set(kind, ids) if kind.defines("post_many") else _post_each(kind, ids, until)
            db.refuse_hidden_failure()
            mark(results)
        return results
    except _PostedPastError as overshoot:
        return attempt(kind, ids[: overshoot.reach], mark)
    except (Exception, SystemExit) as error:
        half_may_fit = len(ids) > 1 and db.has_state(error, db.OUT_OF_MEMORY)
        if _is_retried(error) and not half_may_fit:
            raise
        if len(ids) == 1 or isinstance(error, Retry):  # halving would call a busy service all the more
            results = dict.fromkeys(ids, _reasons(error))
            mark(results)
            return results
    middle = len(ids) // 2
    results = attempt(kind, ids[:middle], mark)
    if any(_holds_lane(kind, reasons) for reasons in results.values()):
        return results
    return results | attempt(kind, ids[middle:], mark)


def _post_set(kind: RegisteredKind, ids: Sequence[int]) -> Results:
    verdicts = kind.code.post_many(kind.to_post(ids)) or {}
    results: Results = dict.fromkeys(ids, ())
    returned = {row_id: value for row_id, value in verdicts.items() if kind.has_results and isinstance(value, dict)}
    for row_id, errors in verdicts.items():
        if row_id not in results:
            raise TypeError("post_many must return {id of a row that it was given: [RowError, …]}.")
        results[row_id] = [] if row_id in returned else as_reasons(errors)
    if kind.code.errors_hold_lane:
        reach = next((index + 1 for index, row_id in enumerate(ids) if results[row_id]), len(ids))
        if reach < len(ids):
            raise _PostedPastError(reach)
    keep(kind, returned)
    return results


def _post_each(kind: RegisteredKind, ids: Sequence[int], until: float) -> Results:
    """A savepoint for each row, at one round trip where `transaction.atomic` takes two."""
    results: Results = {}
    kept = {}
    db.script("SAVEPOINT staged_row")
    for row in kind.to_post(ids):
        hooks_before = internals.count_commit_hooks()
        try:
            if isinstance(returned := kind.code.post(row), RowError):
                raise returned
            db.refuse_hidden_failure()
            db.script("RELEASE staged_row; SAVEPOINT staged_row")
            results[row.pk], kept[row.pk] = (), returned
        except (Exception, SystemExit) as error:
            if _is_retried(error):
                raise
            db.script("ROLLBACK TO staged_row")
            transaction.set_rollback(False)
            internals.take_commit_hooks(after=hooks_before)
            results[row.pk] = _reasons(error)
            if _holds_lane(kind, results[row.pk]):
                break
        if time.monotonic() > until:
            break
    keep(kind, kept)
    return results


def _holds_lane(kind: RegisteredKind, reasons: Sequence[RowError]) -> bool:
    return bool(reasons) and (kind.code.errors_hold_lane or (kind.defines("lane") and is_postponed(reasons)))


def _is_retried(error: BaseException) -> bool:
    """A row may be rejected because some other database is down, but never for a deadlock or the loss of ours."""
    if isinstance(error, RowError | Retry) and connection.connection and not connection.connection.closed:
        return db.is_lock_trouble(error) or db.has_state(error, *db.CANNOT_WRITE)
    return db.is_transient(error) or isinstance(error, MemoryError | NoRowsFault)


def _reasons(error: BaseException) -> list[RowError]:
    if isinstance(error, RowError):
        return [error]
    if isinstance(error, Retry):
        return [Postponed(error)]
    if isinstance(error, BaseExceptionGroup):
        reasons = [reason for member in error.exceptions for reason in _reasons(member)]
        return [reason for reason in reasons if not isinstance(reason, Postponed)] or reasons[:1]
    if db.has_state(error, db.CANCELED):
        said = str(error).partition("\n")[0]
        return [RowError(TIMED_OUT, f"The database stopped the posting of this row: {said}")]
    if isinstance(error, ValidationError):
        return [RowError(INVALID_VALUE, message_of(error))]
    reason = RowError(
        UNEXPECTED_ERROR,
        f"The posting code failed on this row. Tell its programmers: {describe_error(error)}",
        cause=f"The posting code failed with {type(error).__name__}.",
    )
    reason.traceback = traceback_of(error)
    return [reason]
