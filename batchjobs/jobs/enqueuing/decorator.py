"""The `@batch_task` decorator.

The task that it returns can enqueue jobs, so it cannot live in `tasks/registry.py`, which may not import `jobs/`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Unpack, overload

from batchjobs.jobs.enqueuing.enqueue import enqueue, enqueue_many
from batchjobs.models import BatchJob
from batchjobs.tasks.registry import Options, RegisteredTask, TaskFunction, register


class BatchTaskFunction(RegisteredTask):
    def enqueue(
        self, params: Mapping[str, Any] | None = None, *, unique_key: str | None = None, **settings: Any
    ) -> BatchJob:
        """Enqueue a job of this task alone, in the caller's transaction. `settings` are BatchHeader's arguments."""
        return enqueue(self, params, unique_key, settings)

    def enqueue_many(
        self,
        params: Iterable[Mapping[str, Any] | None],
        *,
        unique_keys: Iterable[str | None] | None = None,
        **settings: Any,
    ) -> list[int]:
        """Enqueue a job for each set of parameters, or no job if any set is wrong. Return their ids, in order."""
        return enqueue_many(self, params, unique_keys, settings)


@overload
def batch_task(function: TaskFunction, /) -> BatchTaskFunction: ...
@overload
def batch_task(**options: Unpack[Options]) -> Callable[[TaskFunction], BatchTaskFunction]: ...
def batch_task(
    function: TaskFunction | None = None, /, **options: Unpack[Options]
) -> BatchTaskFunction | Callable[[TaskFunction], BatchTaskFunction]:
    """Register a function `(ctx, **params)` as a task."""
    decorate = partial(register, BatchTaskFunction, **options)
    return decorate(function) if function else decorate
