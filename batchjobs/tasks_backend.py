"""A backend for `django.tasks` (Django 6 and later): each enqueued task is a batch job."""

import json
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.tasks import TaskContext as DjangoContext
from django.tasks import TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import Task, TaskError
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json
from django.utils.module_loading import import_string

from batchjobs.api import Priority, TaskContext
from batchjobs.jobs.enqueuing.enqueue import enqueue
from batchjobs.kit import db
from batchjobs.kit.text import traceback_of
from batchjobs.models import DJANGO_TASK, RUNNING, Attempt, BatchJob, BatchTask, Outcome, Status, TaskRun
from batchjobs.tasks import registry

_FAILURES = (Outcome.ERROR, Outcome.TIMED_OUT, Outcome.CRASHED, Outcome.ABORTED, Outcome.CANCELED)


class BatchBackend(BaseTaskBackend):
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        params = {
            "path": task.module_path,
            "args": _as_stored(args),
            "kwargs": _as_stored(kwargs),
            "using": {"backend": self.alias, "priority": task.priority, "queue_name": task.queue_name},
        }
        settings = {
            "caption": task.module_path,
            "group": task.queue_name,
            "priority": _job_priority(task.priority),
            "start": task.run_after,
        }
        result = _result(task, enqueue(registry.lookup(DJANGO_TASK), params, None, settings, task.name), params, None)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        job_id = int(result_id) if str(result_id).isdecimal() and len(str(result_id)) < 19 else 0
        if not (stored := BatchTask.objects.select_related("job").filter(job=job_id, name=DJANGO_TASK).first()):
            raise TaskResultDoesNotExist(result_id)
        run = TaskRun.objects.filter(run=stored.job.last_run_id, name=DJANGO_TASK).first()
        try:
            task = _task_of(stored.params, stored.job.start)
        except ImportError:
            task = _stand_in_for(stored.params, stored.job.start)
        return _result(task, stored.job, stored.params, run)


def run(ctx: TaskContext, params: dict[str, Any]) -> None:
    # The function returned in an earlier attempt, and its server was stopped before the task could end.
    if ctx.state is not None:
        return
    backend = _task_of(params, None).get_backend()
    result = backend.get_result(str(ctx.job_id))
    task_started.send(type(backend), task_result=result)
    context: list[Any] = [DjangoContext(task_result=result)] if result.task.takes_context else []
    try:
        value = _as_stored(result.task.call(*context, *result.args, **result.kwargs))
        finished = replace(result, status=TaskResultStatus.SUCCESSFUL, finished_at=timezone.now())
        with ctx.checkpoint({"returned": value}):
            transaction.on_commit(
                lambda: task_finished.send_robust(type(backend), task_result=_with_return_value(finished, value))
            )
    except (Exception, SystemExit) as error:
        # The engine retries after a transient error, so the task has not finished in that case.
        if not db.is_transient(error):
            failure = TaskError(
                exception_class_path=f"{type(error).__module__}.{type(error).__qualname__}",
                traceback=traceback_of(error),
            )
            failed = replace(
                result, status=TaskResultStatus.FAILED, finished_at=timezone.now(), errors=[*result.errors, failure]
            )
            task_finished.send_robust(type(backend), task_result=failed)
        raise


def _as_stored(value: Any) -> Any:
    """Django lets a dict have numbers as keys, which JSON turns into text."""
    return json.loads(json.dumps(normalize_json(value)))


def _job_priority(priority: int) -> Priority | None:
    """Convert Django's priority to a job's priority. None means that the job takes its group's priority."""
    if priority == 0:
        return None
    if priority < 0:
        return Priority.LOW
    return Priority.HIGH if priority <= 50 else Priority.CRITICAL


def _task_of(params: dict[str, Any], run_after: datetime | None) -> Any:
    task = import_string(params["path"])
    if not isinstance(task, Task):
        raise TypeError(f"{params['path']} is not decorated with django.tasks.task.")
    return task.using(run_after=run_after, **params["using"])


def _stand_in_for(params: dict[str, Any], run_after: datetime | None) -> Any:
    """Return a task with the name of one that this process cannot import, so that its result can still be read."""

    def missing(*args: Any, **kwargs: Any) -> None:
        raise ImportError(f"The task {params['path']} is not in this process.")

    missing.__module__, _, missing.__name__ = params["path"].rpartition(".")
    missing.__qualname__ = missing.__name__
    return Task(func=missing, run_after=run_after, takes_context=False, **params["using"])


def _result(task: Any, job: BatchJob, params: dict[str, Any], run: TaskRun | None) -> Any:
    attempts = list(Attempt.objects.filter(task=run).order_by("number")) if run else []
    status = TaskResultStatus.READY
    if run and run.status not in (Status.WAITING, Status.READY):
        ended = TaskResultStatus.SUCCESSFUL if run.status == Status.ENDED else TaskResultStatus.FAILED
        status = TaskResultStatus.RUNNING if run.status in RUNNING else ended
    result: Any = TaskResult(
        task=task,
        id=str(job.pk),
        status=status,
        enqueued_at=job.created_at,
        started_at=run.started_at if run else None,
        finished_at=run.ended_at if run else None,
        last_attempted_at=attempts[-1].started_at if attempts else None,
        args=params["args"],
        kwargs=params["kwargs"],
        backend=params["using"]["backend"],
        errors=[
            TaskError(
                exception_class_path=attempt.error_class or "builtins.RuntimeError",
                traceback=attempt.traceback or attempt.message,
            )
            for attempt in attempts
            if attempt.outcome in _FAILURES
        ],
        worker_ids=[f"{attempt.server}:{attempt.pid}" for attempt in attempts],
    )
    return _with_return_value(result, run.state["returned"]) if run and run.state else result


def _with_return_value(result: Any, value: Any) -> Any:
    # The class is frozen, so the value is set in the way that Django's own backends set it.
    object.__setattr__(result, "_return_value", value)
    return result
