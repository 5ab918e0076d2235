"""Log records that say which job, task and attempt they come from."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[tuple[int, int, int] | None] = ContextVar("batchjobs_attempt", default=None)


@contextmanager
def about(job_id: int, task_id: int, attempt: int) -> Iterator[None]:
    token = _current.set((job_id, task_id, attempt))
    try:
        yield
    finally:
        _current.reset(token)


class TaskFilter(logging.Filter):
    """Gives records `job_id`, `task_id` and `attempt`, and all three in words as `batch`."""

    def filter(self, record: logging.LogRecord) -> bool:
        current = _current.get()
        record.job_id, record.task_id, record.attempt = current or (None, None, None)
        record.batch = " job={} task={} attempt={}".format(*current) if current else ""
        return True
