"""Tasks that are coroutines.

The event loop has a thread of its own. Django's async ORM comes back to the worker's thread, and so works in the task's
transaction. The members of `ctx` are sent there too.
"""

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async

from batchjobs.engine.attempts.running import RunningTask, current_task
from batchjobs.kit import internals

_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)
_is_coroutine = lru_cache(maxsize=None)(inspect.iscoroutinefunction)


def call(function: Callable[..., Any], ctx: RunningTask, arguments: Mapping[str, Any]) -> Any:
    if _is_coroutine(function):
        return async_to_sync(function)(_ContextInLoop(ctx), **arguments)
    result = function(ctx, **arguments)
    # A plain decorator around a coroutine function hides what it is, and its body must not go unrun.
    if inspect.iscoroutine(result):
        result.close()
        return async_to_sync(_awaiting)(function, _ContextInLoop(ctx), arguments)
    return result


async def _awaiting(function: Callable[..., Any], ctx: object, arguments: Mapping[str, Any]) -> Any:
    return await function(ctx, **arguments)


def _in_workers_thread(work: Callable[[], Any]) -> Any:
    """Do the work where the task's connection is, and wait for it without `await`."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return work()
    return internals.call_in_sync_thread(work)


class _ContextInLoop:
    def __init__(self, ctx: RunningTask) -> None:
        self._ctx = ctx

    def __getattr__(self, name: str) -> Any:
        if callable(getattr(RunningTask, name, None)):
            return lambda *args, **kwargs: _in_workers_thread(partial(getattr(self._ctx, name), *args, **kwargs))
        return _in_workers_thread(partial(getattr, self._ctx, name))

    def checkpoint(self, state: Any) -> "_BlockInLoop":
        return _BlockInLoop(self._ctx.checkpoint(state))


class _BlockInLoop:
    """Works with both `with` and `async with`."""

    def __init__(self, block: AbstractContextManager[None]) -> None:
        self._block = block

    def __enter__(self) -> None:
        _in_workers_thread(self._block.__enter__)

    def __exit__(self, *error: Any) -> Any:
        return _in_workers_thread(partial(self._block.__exit__, *error))

    async def __aenter__(self) -> None:
        await sync_to_async(self._block.__enter__)()

    async def __aexit__(self, *error: Any) -> Any:
        return await sync_to_async(self._block.__exit__)(*error)


def guard_new_connection(connection: Any, **kwargs: Any) -> None:
    """Under `asyncio.run`, the async ORM uses another connection, whose writes would outlive the task's rollback."""
    task = current_task.get()
    is_elsewhere = task and task.thread != threading.get_ident() and connection.alias == "default"
    if is_elsewhere and _refuse_stray_writes not in connection.execute_wrappers:
        connection.execute_wrappers.append(_refuse_stray_writes)


def _refuse_stray_writes(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
    if (task := current_task.get()) and task.is_fenced and _WRITE.match(sql):
        raise RuntimeError(
            "This write comes from another thread, and so would not be a part of the task's transaction. "
            "Make the task `async def` in place of calling asyncio.run."
        )
    return execute(sql, *rest)
