"""What staff do to a job's definition. Each takes the acting user, and checks the permission."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from batchjobs.jobs import store
from batchjobs.jobs.definition import Definition
from batchjobs.kit import db
from batchjobs.kit.actors import require, user_of
from batchjobs.models import CAPTION_LENGTH, BatchJob


@db.operation
def create(definition: Definition, *, by: object, withheld: bool = False) -> BatchJob:
    require(by, "batchjobs.add_batchjob")
    return store.create(definition, by=by, withheld=withheld)


@contextmanager
def changing(job_id: int, *, by: object) -> Iterator[Definition]:
    """Yields the job's definition under its lock, and stores what the block makes of it."""
    require(by, "batchjobs.change_batchjob")
    with transaction.atomic():
        job = BatchJob.locked(job_id)
        before = Definition.of(job)
        yield (after := deepcopy(before))
        if (after.tasks, after.dependencies) != (before.tasks, before.dependencies):
            _take_over_run_by(after, user_of(by))
        store.update(job, before, after, by=by)


def remove_task(job_id: int, task_id: int, *, by: object) -> None:
    with changing(job_id, by=by) as definition:
        if not (task := definition.tasks.pop(task_id, None)):
            raise ValidationError("That task has been removed already.")
        for dependant, parent in definition.dependencies:
            if parent == task_id:
                caption = definition.tasks[dependant]["caption"]
                raise ValidationError(f"“{caption}” runs after “{task['caption']}”. Change that dependency first.")
        definition.set_parents(task_id, {})


@db.operation
def copy(job_id: int, *, by: object = None) -> BatchJob:
    """A withheld copy of the job's definition."""
    require(by, "batchjobs.add_batchjob")
    original = BatchJob.locked(job_id)
    definition = Definition.of(original).with_new_task_ids()
    definition.settings["caption"] = f"Copy of {original.caption}"[:CAPTION_LENGTH]
    job = store.create(definition, by=by, withheld=True, note=f"As a copy of job {original.pk}.")
    original.record("copy", by=by, detail=f"To job {job.pk}.")
    return job


@db.operation
def delete(job_id: int, *, by: object) -> None:
    """Only a job that has never run: the rest is history."""
    require(by, "batchjobs.delete_batchjob")
    job = BatchJob.locked(job_id)
    if job.runs.exists():
        raise PermissionDenied
    job.delete()


def _take_over_run_by(definition: Definition, user: Any) -> None:
    """Tasks act for the run-by user, so only a superuser may choose what they do in another's name."""
    if user and not getattr(user, "is_superuser", False) and definition.settings["run_by_id"] is not None:
        definition.settings["run_by_id"] = user.pk
