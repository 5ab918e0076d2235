"""`@batch_task`. It is here, above the registry, because the task that it returns can make jobs of itself."""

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
        """A job of this task alone, in the caller's transaction. `settings` are the arguments of BatchHeader."""
        return enqueue(self, params, unique_key, settings)

    def enqueue_many(
        self,
        params: Iterable[Mapping[str, Any] | None],
        *,
        unique_keys: Iterable[str | None] | None = None,
        **settings: Any,
    ) -> list[int]:
        """A job for each set of parameters, or none if any is wrong. Returns their ids, in order."""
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
