"""Posting one chunk of locked rows. Their postings and their statuses commit together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.db import connection

from batchjobs import db
from batchjobs.engine.side import SideConnection
from staging import errorlog
from staging.errors import WORKER_CRASHED, RowError
from staging.kinds import RegisteredKind
from staging.posting import suspects
from staging.posting.attempt import MOST_SAVEPOINTS, Results, attempt

TARGET_SECONDS = 0.5
MOST_ROWS = 5000

_MARK = """
UPDATE {table} SET status = CASE WHEN id = ANY(%(failed)s::bigint[]) THEN 'error' ELSE 'processed' END,
    processed_at = CASE WHEN id <> ALL(%(failed)s::bigint[]) THEN statement_timestamp() END
WHERE id BETWEEN %(first)s AND %(last)s {listed} AND status || '' IN ('to_be_processed', 'in_processing')
"""


class Posted(NamedTuple):
    posted: int
    failed: int
    last_id: int
    statements: int  # that the kind's code ran


class ChunkSize:
    """Grows or shrinks toward a fraction of a second for each chunk."""

    def __init__(self, kind: RegisteredKind, most: int = MOST_ROWS) -> None:
        self._most = most if kind.defines("post_many") else MOST_SAVEPOINTS
        self.rows, self.rate = 1, 0.0

    def took(self, rows: int, seconds: float) -> None:
        self.rate = rows / max(seconds, 1e-6)
        if rows >= self.rows or seconds > TARGET_SECONDS:  # a short chunk that was quick proves nothing
            self.rows = max(1, min(int(self.rate * TARGET_SECONDS), self.rows * 8, self._most))


def post_chunk(kind: RegisteredKind, ids: Sequence[int], side: SideConnection, run_id: int | None) -> Posted:
    chunk, statements = suspects.take(kind, ids, side), 0

    def count(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        nonlocal statements
        statements += not str(sql).startswith(("SAVEPOINT", "RELEASE", "ROLLBACK", "SET CONSTRAINTS"))
        return execute(sql, *rest)

    results: Results
    if chunk.is_killer:
        message = "Posting this row killed the worker each time it was tried. Tell its programmers."
        results = {chunk.ids[0]: [RowError(WORKER_CRASHED, message)]}
    else:
        with connection.execute_wrapper(count):
            results = attempt(kind, chunk.ids)
    failed = {row_id: reasons for row_id, reasons in results.items() if reasons}
    reached = list(results)
    _mark(kind, reached, list(failed))
    if failed:
        errorlog.log(kind, failed, run_id)
    suspects.clear(chunk)
    return Posted(len(reached) - len(failed), len(failed), reached[-1], statements)


def _mark(kind: RegisteredKind, ids: list[int], failed: list[int]) -> None:
    has_gaps = ids[-1] - ids[0] + 1 != len(ids)
    statement = _MARK.format(table=kind.table, listed="AND id = ANY(%(ids)s::bigint[])" if has_gaps else "")
    params = {"first": ids[0], "last": ids[-1], "failed": db.id_array(failed), "ids": db.id_array(ids * has_gaps)}
    if db.execute(statement, params) != len(ids):
        raise RuntimeError(f"The posting code of {kind} changed the status of its rows, or deleted them.")
