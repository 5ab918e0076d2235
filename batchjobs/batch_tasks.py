"""The tasks that come with the framework."""

from importlib import import_module
from typing import Any

from batchjobs.jobs.sign_offs import approval
from batchjobs.tasks.clean_up import clean_up
from batchjobs.tasks.context import TaskContext
from batchjobs.tasks.registry import batch_task

__all__ = ["approval", "clean_up", "django_task"]


@batch_task(caption="Django task", atomic=False, listed=False)
def django_task(ctx: TaskContext, **params: Any) -> None:
    import_module("batchjobs.tasks_backend").run(ctx, params)  # it needs Django 6
