"""Calling a kind's code on locked rows, in such a way that one bad row makes no other row fail."""

import time
from collections.abc import Callable, Mapping, Sequence
from math import inf

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.utils.functional import lazy
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.api import Retry
from batchjobs.kit import db, internals
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error, traceback_of
from staging.kinds import RegisteredKind
from staging.kinds.fetches import Fetch
from staging.kinds.reasons import INVALID_VALUE, TIMED_OUT, UNEXPECTED_ERROR, NoRowsFault, RowError, as_reasons
from staging.posting.results import keep
from staging.posting.waits import Postponed, is_postponed

# The reasons of each row, by its id. A row with no reasons was posted, and a row whose reason is a Postponed waits for
# another try. A row that is absent was not tried.
Results = dict[int, Sequence[RowError]]
# What has been fetched for each row, by its id, if the kind fetches.
Fetches = Mapping[int, Fetch]
_NO_FETCHES: Fetches = {}
_lazy_message_of = lazy(message_of, str)
# Django defers foreign keys until the commit, where one bad row would fail the whole chunk. This checks them now.
CHECK_CONSTRAINTS = "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED"


class _PostedPastError(Exception):
    """Rolls back a `post_many` that went past a failed row, although that row holds up its lane."""

    def __init__(self, rows_to_keep: int) -> None:
        self.rows_to_keep = rows_to_keep


def attempt(
    kind: RegisteredKind,
    ids: Sequence[int],
    mark: Callable[[Results], object],
    until: float = inf,
    fetches: Fetches = _NO_FETCHES,
) -> Results:
    """Post the rows in order, and return their results. If a set of rows raises, each half is tried on its own.

    If errors hold up the kind's lanes, posting stops at the first error. A kind that posts row by row also stops once
    the monotonic clock has passed `until`. Only trouble that is no row's fault is raised, such as a deadlock.

    `mark` may be called several times, each time with some of the results and inside the savepoint of their postings.
    It must check the deferred constraints, as CHECK_CONSTRAINTS does.
    """
    try:
        with kind.tentatively(), transaction.atomic():
            results = _post_set(kind, ids) if kind.defines("post_many") else _post_each(kind, ids, until, fetches)
            db.refuse_hidden_failure()
            mark(results)
        return results
    except _PostedPastError as overshoot:
        return attempt(kind, ids[: overshoot.rows_to_keep], mark)
    except (Exception, SystemExit) as error:
        half_may_fit = len(ids) > 1 and db.has_state(error, db.OUT_OF_MEMORY)
        if _is_no_rows_fault(error) and not half_may_fit:
            raise
        # A set that raised Retry is not halved, because that would call a busy service even more often.
        if len(ids) == 1 or isinstance(error, Retry):
            results = dict.fromkeys(ids, _reasons(error))
            mark(results)
            return results
    middle = len(ids) // 2
    results = attempt(kind, ids[:middle], mark, fetches=fetches)
    if any(_holds_lane(kind, reasons) for reasons in results.values()):
        return results
    return results | attempt(kind, ids[middle:], mark, fetches=fetches)


def _post_set(kind: RegisteredKind, ids: Sequence[int]) -> Results:
    verdicts = kind.code.post_many(kind.to_post(ids)) or {}
    results: Results = dict.fromkeys(ids, ())
    returned = {row_id: value for row_id, value in verdicts.items() if kind.has_results and isinstance(value, dict)}
    for row_id, errors in verdicts.items():
        if row_id not in results:
            raise TypeError("post_many must return {id of a row that it was given: [RowError, …]}.")
        results[row_id] = [] if row_id in returned else as_reasons(errors)
    if kind.code.errors_hold_lane:
        rows_to_keep = next((index + 1 for index, row_id in enumerate(ids) if results[row_id]), len(ids))
        if rows_to_keep < len(ids):
            raise _PostedPastError(rows_to_keep)
    keep(kind, returned)
    return results


def _post_each(kind: RegisteredKind, ids: Sequence[int], until: float, fetches: Fetches) -> Results:
    """Post each row under a savepoint of its own, which takes one round trip where `transaction.atomic` takes two."""
    results: Results = {}
    kept = {}
    # This comes before the savepoint because it may lock records, and the first row's failure must not unlock them.
    rows = kind.to_post(ids)
    db.script("SAVEPOINT staged_row")
    for row in rows:
        hooks_before = internals.count_commit_hooks()
        try:
            if isinstance(returned := kind.post_one(row, fetches.get(row.pk)), RowError):
                raise returned
            db.refuse_hidden_failure()
            db.script("RELEASE staged_row; SAVEPOINT staged_row")
            results[row.pk], kept[row.pk] = (), returned
        except (Exception, SystemExit) as error:
            if _is_no_rows_fault(error):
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


def _is_no_rows_fault(error: BaseException) -> bool:
    """Return whether the error must be raised to the caller, and not be recorded against a row.

    A row may be rejected because some other database is down, but never for a deadlock or the loss of our own database.
    """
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
        message = format_lazy(_("The database stopped the posting of this row: {error}"), error=said)
        return [RowError(TIMED_OUT, message)]
    if isinstance(error, ValidationError):
        return [RowError(INVALID_VALUE, _lazy_message_of(error))]
    reason = RowError(
        UNEXPECTED_ERROR,
        format_lazy(
            _("The posting code failed on this row. Tell its programmers: {error}"), error=describe_error(error)
        ),
        cause=format_lazy(_("The posting code failed with {error}."), error=type(error).__name__),
    )
    reason.traceback = traceback_of(error)
    return [reason]
