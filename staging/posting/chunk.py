"""Posting one chunk of locked rows. Their postings and their statuses commit together."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.utils.translation import gettext_lazy

from batchjobs.extension import SideConnection
from batchjobs.kit import db, internals
from batchjobs.kit.language import own_language
from staging.errors import errorlog
from staging.kinds import RegisteredKind
from staging.kinds.reasons import UNEXPECTED_ERROR, RowError, Verdicts
from staging.models import RowStatus
from staging.posting import senders, suspects, waits
from staging.posting.attempt import Fetches, Results, attempt
from staging.posting.chunk_size import TARGET_SECONDS

logger = logging.getLogger("batchjobs")


# Statements that begin like this are the framework's, and are not counted among those of the kind's code.
_OUR_STATEMENTS = ("SAVEPOINT", "RELEASE", "ROLLBACK", "DISCARD PLANS", "-- mark")
# PostgreSQL keeps the plan of a foreign key's check for the whole session. One that was made while the staging table
# was small scans that table for every posting, until the next ANALYZE. A chunk of this many rows shows that the table
# may have grown, and is worth the cost of planning again.
_ROWS_WORTH_NEW_PLANS = 50
# Checks the deferred constraints, deletes the rows' waits, and marks each row as Processed or in Error. It returns the
# number of rows that it found still pending. `_OUR_STATEMENTS` recognises it by its first line.
#
# For a kind that does not keep its rows, a row that has never failed is deleted instead, because a delete takes a fifth
# of an update's time.
_MARK = """-- mark
SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED;
WITH ended_waits AS (
    DELETE FROM staging_rowwait WHERE kind = :kind AND row_id BETWEEN :first AND :last
      AND (:is_range OR row_id = ANY(:listed::bigint[]))
), marked AS (
    UPDATE :table SET status = CASE WHEN id = ANY(:failed::bigint[]) THEN 'error' ELSE 'processed' END,
        processed_at = CASE WHEN id <> ALL(:failed::bigint[]) THEN statement_timestamp() END
    WHERE id BETWEEN :first AND :last AND (:is_range OR id = ANY(:listed::bigint[]))
      AND status || '' /* hide from index */ IN ('to_be_processed', 'in_processing')
      AND (:keeps_rows OR id = ANY(:failed::bigint[]) OR id IN (
          SELECT row_id FROM staging_errorentry WHERE kind = :kind AND row_id BETWEEN :first AND :last))
    RETURNING 1
), deleted AS (
    DELETE FROM :table
    WHERE id BETWEEN :first AND :last AND (:is_range OR id = ANY(:listed::bigint[]))
      AND status || '' /* hide from index */ IN ('to_be_processed', 'in_processing')
      AND NOT (:keeps_rows OR id = ANY(:failed::bigint[]) OR id IN (
          SELECT row_id FROM staging_errorentry WHERE kind = :kind AND row_id BETWEEN :first AND :last))
    RETURNING 1
)
SELECT (SELECT count(*) FROM marked) + (SELECT count(*) FROM deleted)
"""


class Posted(NamedTuple):
    posted: int
    failed: int
    tried: int
    last_id: int
    # The number of SQL statements that the kind's code ran.
    statements: int


def post_chunk(
    kind: RegisteredKind, ids: Sequence[int], side: SideConnection, run_id: int | None, fetches: Fetches | None = None
) -> Posted:
    """Post as many of these locked rows as may go together, in the caller's transaction.

    `run_id` is None for rows that post on arrival. Raises RateReached if the kind has a rate and must wait for it.
    """
    # The rate of a kind that fetches limits its fetches instead.
    with kind.rate.turn(side.execute) if kind.rate and side.token and not kind.fetches else nullcontext():
        chunk = suspects.take(kind, kind.one_chunk_of(ids), side, on_arrival=run_id is None)
        results, statements = _post_and_mark(kind, chunk, side, fetches or {})
    if kind.rate and side.token:
        kind.rate.pause(side.execute, waits.pause_asked_for(results))
    unposted = {row_id: reasons for row_id, reasons in results.items() if reasons}
    failed: Verdicts = {row_id: reasons for row_id, reasons in unposted.items() if not waits.is_postponed(reasons)}
    if failed:
        errorlog.log(kind, failed := kind.pin_down(failed), run_id)
    senders.tell(kind, RowStatus.PROCESSED, results.keys() - unposted.keys())
    senders.tell(kind, RowStatus.ERROR, failed)
    suspects.clear(chunk)
    for hook in internals.take_commit_hooks():
        transaction.on_commit(_logged(hook.function), robust=True)
    return Posted(len(results) - len(unposted), len(failed), len(results), max(results), statements)


def _post_and_mark(
    kind: RegisteredKind, chunk: suspects.Chunk, side: SideConnection, fetches: Fetches
) -> tuple[Results, int]:
    """Return the rows' results, and the number of statements that the kind's code ran."""
    statements = 0

    def count(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        nonlocal statements
        if not str(sql).startswith(_OUR_STATEMENTS):
            statements += 1
        return execute(sql, *rest)

    if chunk.blame:
        results: Results = {chunk.ids[0]: [chunk.blame]}
        _mark(kind, results)
    else:
        # The kind's code may activate a language, which must not outlast its chunk.
        with own_language(), connection.execute_wrapper(count), _exit_if_out_of_memory(side):
            results = attempt(kind, chunk.ids, partial(_mark, kind), time.monotonic() + 1.5 * TARGET_SECONDS, fetches)
    return results, statements


def _mark(kind: RegisteredKind, results: Results) -> None:
    """Write the rows' new statuses, and postpone the rows that raised Retry.

    If that was a row's last try, the row goes to Error, and its reason in `results` is replaced by a GaveUp.
    """
    rejected = {row_id: reasons for row_id, reasons in results.items() if reasons}
    postponed = {row_id: first for row_id, (first, *_) in rejected.items() if isinstance(first, waits.Postponed)}
    ids = list(results)
    if postponed:
        given_up = waits.postpone(kind, postponed)
        results.update(given_up)
        ids = [row_id for row_id in ids if row_id not in postponed or row_id in given_up]
    if not ids:
        return
    kind.before_marking(ids, rejected)
    is_range = db.is_range(ids)
    bounds = {"first": ids[0], "last": ids[-1], "is_range": is_range, "listed": None if is_range else db.id_array(ids)}
    of_kind = {"table": kind.table, "kind": kind.name, "keeps_rows": kind.keeps_rows}
    mark = f"DISCARD PLANS; {_MARK}" if len(ids) >= _ROWS_WORTH_NEW_PLANS else _MARK
    if db.fetch(mark, failed=db.id_array(rejected), **of_kind, **bounds) != [(len(ids),)]:
        message = gettext_lazy("The posting code changed the status of its row, or deleted it. Tell its programmers.")
        raise RowError(UNEXPECTED_ERROR, message)


@contextmanager
def _exit_if_out_of_memory(side: SideConnection) -> Iterator[None]:
    """End the worker's process on a MemoryError, since the worker has to be replaced in any case.

    The chunk's rows then become suspects, which shows whether one of them was the cause.
    """
    try:
        yield
    except MemoryError:
        if side.token:
            os._exit(1)
        raise


def _logged(hook: Callable[[], object]) -> Callable[[], None]:
    """Wrap a commit hook so that its failure is only logged.

    The rows have been posted by the time it runs, so it must stop neither the other hooks nor the job.
    """

    def run() -> None:
        try:
            hook()
        except Exception:
            logger.exception("A commit hook of the posting code failed")

    return run
