"""One call of a kind's `fetch`, made in the background: in a thread of its own, or on this process's event loop."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar, copy_context
from copy import deepcopy
from decimal import Decimal
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.signals import connection_created
from django.db.models.fields.files import FieldFile
from django.dispatch import receiver
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.api import Retry
from batchjobs.kit.text import lazy_number
from staging.kinds.reasons import TIMED_OUT, RowError
from staging.models.row import OWN_FIELDS, StagedRow

_is_fetching = ContextVar("staging_is_fetching", default=False)


class Fetch:
    """`subject` is a staged row or a record. It is None for a record that no longer matches, and nothing is fetched."""

    def __init__(self, subject: Any, function: Callable[[Any], Any]) -> None:
        self._subject, self._function = subject, function
        self._values = deepcopy(_values_of(subject))
        # The context is taken now, because `dedupe_key` depends on it.
        self._context = copy_context()
        self._context.run(_is_fetching.set, True)
        self.future: Future[Any] = Future()
        self._deadline = self._timeout = 0.0

    def start(self, timeout: float) -> None:
        self._deadline, self._timeout = time.monotonic() + timeout, timeout
        if self._subject is None:
            self.future.set_result(None)
        elif inspect.iscoroutinefunction(self._function):
            self.future = self._context.run(asyncio.run_coroutine_threadsafe, self._await(), _event_loop())
        else:
            threading.Thread(target=self._context.run, args=[self._call], name="fetch", daemon=True).start()

    def abandon_if_late(self) -> None:
        if time.monotonic() > self._deadline:
            self.abandon()

    def abandon(self) -> None:
        """A coroutine is canceled. A thread cannot be, and is left to itself."""
        self.future.cancel()

    def result_for(self, subject: Any) -> Any:
        """Return or raise what the call did. `subject` is the row or record as it is now, under its lock."""
        if self.future.cancelled():
            seconds = lazy_number(Decimal(f"{self._timeout:g}"))
            raise RowError(TIMED_OUT, format_lazy(_("Fetching for it took longer than {seconds} s."), seconds=seconds))
        if _values_of(subject) != self._values:
            raise Retry(_("It was changed while it was being fetched for."), after=0)
        return self.future.result()

    async def _await(self) -> Any:
        try:
            return await self._function(self._subject)
        # This would stop the event loop, and with it every other fetch.
        except SystemExit as error:
            raise RuntimeError("fetch called sys.exit.") from error

    def _call(self) -> None:
        # The future refuses an outcome if the call has timed out meanwhile.
        with suppress(InvalidStateError):
            try:
                result = self._function(self._subject)
            except BaseException as error:
                self.future.set_exception(error)
            else:
                self.future.set_result(result)
        connections.close_all()


def _values_of(subject: Any) -> dict[str, Any] | None:
    if subject is None:
        return None
    ours = OWN_FIELDS if isinstance(subject, StagedRow) else ()
    names = (field.attname for field in subject._meta.concrete_fields if field.name not in ours)
    return {name: _comparable(vars(subject)[name]) for name in names if name in vars(subject)}


def _comparable(value: Any) -> Any:
    return str(value) if isinstance(value, FieldFile) else bytes(value) if isinstance(value, memoryview) else value


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="fetches", daemon=True).start()
    return loop


@receiver(connection_created)
def _refuse_database(connection: Any, **kwargs: Any) -> None:
    """Each fetch would take a connection of its own, and write outside the transaction."""
    if _is_fetching.get() and connection.alias == DEFAULT_DB_ALIAS:
        connection.close()
        raise RuntimeError("fetch cannot use the database. Load what it needs beforehand, as with select_related.")
