"""Savepoints that cost no round trip of their own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.db import transaction
from psycopg.pq import TransactionStatus

from batchjobs.kit import internals
from batchjobs.kit.db.statements import script


class LazySavepoints:
    """Gives each of a series of steps in one transaction a savepoint, but only if the step uses the database.

    The savepoint is sent together with the step's first statement where that comes through a plain cursor of Django's,
    and otherwise just before it. `prelude` is a statement to send with the very first.
    """

    def __init__(self, prelude: str) -> None:
        self._wrapper = transaction.get_connection()
        self._link = self._wrapper.connection
        self._prelude = prelude
        self.made = 0
        self._is_due = self._step_has_one = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._wrapper.execute_wrapper(self._execute), internals.before_each_exchange(self._link, self._make):
            yield

    def begin_step(self) -> None:
        self._is_due, self._step_has_one = True, False

    def undo_step(self) -> None:
        if self._step_has_one:
            script(f"ROLLBACK TO step_{self.made}")
        transaction.set_rollback(False)

    def _make(self) -> None:
        if self._is_due:
            script(self._next_sql())

    def _next_sql(self) -> str:
        """Each savepoint has its own name. If one was never made, a rollback to it fails, and undoes no other step."""
        before = f"RELEASE step_{self.made}" if self.made else self._prelude
        self.made += 1
        self._is_due, self._step_has_one = False, True
        return f"{before}; SAVEPOINT step_{self.made}"

    def _execute(self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: dict[str, Any]) -> Any:
        cursor = context["cursor"].cursor
        takes_several = isinstance(cursor, psycopg.ClientCursor) and not getattr(cursor, "name", None)
        if not (self._is_due and takes_several and isinstance(sql, str)) or many or self._link.pgconn.pipeline_status:
            return execute(sql, params, many, context)
        try:
            result = execute(f"{self._next_sql()}; {sql}", params, many, context)
        except BaseException:
            if self._link.pgconn.transaction_status != TransactionStatus.INERROR:
                # The statement was refused before it was sent.
                self.made -= 1
                self.begin_step()
            raise
        for _ in ("the statement before the savepoint", "the savepoint"):
            cursor.nextset()
        return result
