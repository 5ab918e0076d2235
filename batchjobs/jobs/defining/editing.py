"""What staff do to a job's definition. Each operation takes the acting user, and checks the permission."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.jobs.access.rights import ADD, CHANGE, Rights
from batchjobs.jobs.defining import store, triggers
from batchjobs.jobs.defining.definition import Definition
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.kit.refusals import Refusal
from batchjobs.models import CAPTION_LENGTH, BatchJob, companyless_tasks
from batchjobs.tasks import named
from batchjobs.tasks.registry import is_only_for_code


@db.operation
def create(definition: Definition, *, by: Actor, withheld: bool = False, catch_up: bool = False) -> BatchJob:
    Rights(by, definition.tasks.values()).require(ADD, to_run=True)
    _require_own_company(definition, by)
    _refuse_what_only_code_adds(Definition(), definition)
    return store.create(definition, by=by, withheld=withheld, catch_up=catch_up)


@contextmanager
def changing(job_id: int, *, by: Actor, catch_up: bool = False) -> Iterator[Definition]:
    """Lock the job and yield its definition. Whatever the block changes in the definition is then stored."""
    with transaction.atomic():
        job = BatchJob.locked(job_id)
        before = Definition.of(job)
        Rights(by, before.tasks.values(), job).require(CHANGE)
        yield (after := deepcopy(before))
        # A change to the alerts alone makes no task run, so it does not need the tasks' permissions.
        if replace(after, alerts=before.alerts) != before:
            Rights(by, [*before.tasks.values(), *after.tasks.values()]).require(CHANGE, to_run=True)
        if (after.tasks, after.dependencies) != (before.tasks, before.dependencies):
            _take_over_run_by(after, by.user)
        if _work_of(after) != _work_of(before):
            _refuse_what_only_code_adds(before, after)
            _require_own_company(before, by)
            _require_own_company(after, by)
        if any(cause.event for cause in after.triggers - before.triggers) and not by.sees_all:
            raise ValidationError(_("An event may carry any company's data, so it takes someone who sees them all."))
        store.update(job, before, after, by=by, catch_up=catch_up, revive=False)


def remove_task(job_id: int, task_id: int, *, by: Actor) -> None:
    with changing(job_id, by=by) as definition:
        if not (task := definition.tasks.pop(task_id, None)):
            raise ValidationError(_("That task has been removed already."))
        for dependant, parent in definition.dependencies:
            if parent == task_id:
                message = _("“{later}” runs after “{task}”. Change that dependency first.")
                raise ValidationError(
                    message.format(later=definition.tasks[dependant]["caption"], task=task["caption"])
                )
        definition.set_parents(task_id, {})


def remove_trigger(job_id: int, row_id: int, *, by: Actor) -> None:
    """Remove the trigger whose first row has this id. Ids are never reused, so a stale page cannot remove another."""
    with changing(job_id, by=by) as definition:
        chosen = {cause for cause, rows in triggers.stored(job_id).items() if rows[0].pk == row_id}
        if not chosen:
            raise ValidationError(_("That trigger has been removed already."))
        definition.triggers -= chosen


@db.operation
def copy(job_id: int, *, by: Actor) -> BatchJob:
    """Create and return a withheld copy of the job. The copy belongs to the user who makes it."""
    original = BatchJob.locked(job_id)
    definition = Definition.of(original).with_new_task_ids()
    Rights(by, definition.tasks.values(), original).require(ADD, to_run=True)
    if named.form_of(original.name):
        # Translators: This is why a job cannot be copied. It follows a colon, or stands in brackets.
        why = _("its tasks take their parameters from a form in the code, which a copy would not have")
        raise Refusal(_("Cannot copy “{job}”: {why}.").format(job=original, why=why), why=why)
    _refuse_what_only_code_adds(Definition(), definition)
    if user := by.user:
        definition.settings |= {"owner_id": user.pk, "run_by_id": user.pk}
    with project_language():
        caption = _("Copy of {job}").format(job=original.caption)
        note = _("As a copy of job {id}.").format(id=original.pk)
    definition.settings |= {"caption": caption[:CAPTION_LENGTH], "name": ""}
    # The copy gets no triggers and no deadline. With the same triggers, each event would do the work twice.
    definition.triggers, definition.deadline = set(), None
    job = store.create(definition, by=by, withheld=True, note=note)
    with project_language():
        # Translators: A job was copied, and this names the copy.
        original.record("copy", by=by, detail=_("To job {id}.").format(id=job.pk))
    return job


def is_deletable(job: BatchJob) -> bool:
    """Say whether the job may be deleted. It must not have runs, come from the code, or trigger another job."""
    return not (job.is_from_code or job.runs.exists() or job.followers.exists())


@db.operation
def delete(job_id: int, *, by: Actor) -> None:
    by.require("batchjobs.delete_batchjob")
    job = BatchJob.locked(job_id)
    if not (is_deletable(job) and scopes.is_within_reach(job, by)):
        raise PermissionDenied
    job.record("deleted", by=by)
    job.delete()


def _refuse_what_only_code_adds(before: Definition, after: Definition) -> None:
    for task_id, task in after.tasks.items():
        old = before.tasks.get(task_id, {})
        if is_only_for_code(task["name"]) and any(task[column] != old.get(column) for column in ("name", "params")):
            # Translators: This is why something cannot be done to a job. It follows a colon, or stands in brackets.
            why = _("only code can add the task “{task}”, or change what it does").format(task=task["caption"])
            raise Refusal(_("This cannot be done here: {why}.").format(why=why), why=why)


def _work_of(definition: Definition) -> tuple[object, ...]:
    return definition.tasks, definition.dependencies, definition.settings["companies"]


def _require_own_company(definition: Definition, by: Actor) -> None:
    """Refuse a user who is limited to some companies, unless the job belongs to exactly one of them.

    In a job that is not one company's, a task may work on the data of every company, unless it is known to have none.
    """
    companies = definition.settings["companies"]
    tasks = definition.tasks.values()
    if not companies and all(any(says(one["name"], one["params"]) for says in companyless_tasks) for one in tasks):
        return
    if not (by.sees_all or (len(companies) == 1 and by.may_see(companies))):
        raise ValidationError(
            _("This task may work on any company's data, so its job must belong to one of your companies.")
        )


def _take_over_run_by(definition: Definition, user: Any) -> None:
    """Make the editing user the job's run-by user, if the job has one and the editor is no superuser.

    Tasks act for the run-by user, and only a superuser may choose what they do in another user's name.
    """
    if user and not getattr(user, "is_superuser", False) and definition.settings["run_by_id"] is not None:
        definition.settings["run_by_id"] = user.pk
