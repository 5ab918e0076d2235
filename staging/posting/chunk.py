"""Posting one chunk of locked rows. Their postings and their statuses commit together."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from django.db import connection, transaction

from batchjobs.extension import SideConnection
from batchjobs.kit import db, internals
from staging.errors import errorlog
from staging.kinds import RegisteredKind
from staging.kinds.reasons import UNEXPECTED_ERROR, RowError, Verdicts
from staging.models import RowStatus
from staging.posting import senders, suspects, waits
from staging.posting.attempt import CHECK_CONSTRAINTS, Results, attempt
from staging.posting.chunk_size import TARGET_SECONDS

logger = logging.getLogger("batchjobs")


_OUR_STATEMENTS = ("SAVEPOINT", "RELEASE", "ROLLBACK", "-- mark")
_CHUNK = """id BETWEEN :first AND :last AND (:is_range OR id = ANY(:listed::bigint[]))
      AND status || '' IN ('to_be_processed', 'in_processing')"""
# A kind that does not keep its rows loses those that never failed: a delete takes a fifth of an update's time.
_IS_KEPT = """(:keeps OR id = ANY(:failed::bigint[]) OR id IN (
        SELECT row_id FROM staging_errorentry WHERE kind = :kind AND row_id BETWEEN :first AND :last))"""
_MARK = f"""-- mark
{CHECK_CONSTRAINTS};
WITH waited AS (
    DELETE FROM staging_rowwait WHERE kind = :kind AND row_id BETWEEN :first AND :last
      AND (:is_range OR row_id = ANY(:listed::bigint[]))
), marked AS (
    UPDATE :table SET status = CASE WHEN id = ANY(:failed::bigint[]) THEN 'error' ELSE 'processed' END,
        processed_at = CASE WHEN id <> ALL(:failed::bigint[]) THEN statement_timestamp() END
    WHERE {_CHUNK} AND {_IS_KEPT} RETURNING 1
), spent AS (
    DELETE FROM :table WHERE {_CHUNK} AND NOT {_IS_KEPT} RETURNING 1
)
SELECT (SELECT count(*) FROM marked) + (SELECT count(*) FROM spent)
"""


class Posted(NamedTuple):
    posted: int
    failed: int
    tried: int
    last_id: int
    statements: int  # that the kind's code ran


def post_chunk(kind: RegisteredKind, ids: Sequence[int], side: SideConnection, run_id: int | None) -> Posted:
    """Raises RateReached if the kind has a rate, and must wait for it."""
    with kind.rate.turn(side.execute) if kind.rate and side.token else nullcontext():
        chunk = suspects.take(kind, kind.one_chunk_of(ids), side, on_arrival=run_id is None)
        results, statements = _results(kind, chunk, side)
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


def _results(kind: RegisteredKind, chunk: suspects.Chunk, side: SideConnection) -> tuple[Results, int]:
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
        with connection.execute_wrapper(count), _dying_without_memory(side):
            results = attempt(kind, chunk.ids, partial(_mark, kind), until=time.monotonic() + 1.5 * TARGET_SECONDS)
    return results, statements


def _mark(kind: RegisteredKind, results: Results) -> None:
    """A row that has had its last try gets its final reason in `results`."""
    rejected = {row_id: reasons for row_id, reasons in results.items() if reasons}
    if asked := {row_id: each[0] for row_id, each in rejected.items() if isinstance(each[0], waits.Postponed)}:
        given_up = waits.postpone(kind, asked)
        results.update(given_up)
        asked = {row_id: retry for row_id, retry in asked.items() if row_id not in given_up}
    if not (ids := [row_id for row_id in results if row_id not in asked] if asked else list(results)):
        return
    kind.before_marking(ids, rejected)
    is_range = db.is_range(ids)
    bounds = {"first": ids[0], "last": ids[-1], "is_range": is_range, "listed": None if is_range else db.id_array(ids)}
    of_kind = {"table": kind.table, "kind": kind.name, "keeps": kind.keeps_rows}
    if db.fetch(_MARK, failed=db.id_array(rejected), **of_kind, **bounds) != [(len(ids),)]:
        message = "The posting code changed the status of its row, or deleted it. Tell its programmers."
        raise RowError(UNEXPECTED_ERROR, message)


@contextmanager
def _dying_without_memory(side: SideConnection) -> Iterator[None]:
    """The worker may be to blame, or a row. Suspects tell which, and the worker has to be replaced in any case."""
    try:
        yield
    except MemoryError:
        if side.token:
            os._exit(1)
        raise


def _logged(hook: Callable[[], object]) -> Callable[[], None]:
    """The rows have been posted by then, so a commit hook that fails stops neither the other hooks nor the job."""

    def run() -> None:
        try:
            hook()
        except Exception:
            logger.exception("A commit hook of the posting code failed")

    return run
