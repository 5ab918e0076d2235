"""Writing enqueued jobs. One statement inserts up to thousands of jobs, each with its one task."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, cast

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.jobs.causes import lineage_of_new_work
from batchjobs.jobs.defining.definition import Columns, caption_to_store
from batchjobs.jobs.defining.header import BatchHeader, group_id
from batchjobs.jobs.enqueuing import unique_keys
from batchjobs.kit import db
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.text import checked_key
from batchjobs.models import BatchJob
from batchjobs.models.job import KEY_LENGTH
from batchjobs.scheduling import serial
from batchjobs.scheduling.wakeups import CHANNEL, Topic
from batchjobs.tasks.registry import RegisteredTask

Params = Mapping[str, Any] | None
JOBS_IN_A_STATEMENT = 5000

# Inserts jobs and their tasks, and notifies the servers. `:jobs` holds an [id, unique key] pair for each job, where a
# null id means the sequence's next value. `:params` holds each job's parameters, in the same order.
#
# Nothing is inserted if the group does not exist. A job is left out if another job holds its unique key. Parameters
# are matched to the inserted jobs by position, so the caller must roll back if only some of the jobs were inserted.
_INSERT_JOBS = """
WITH job AS (
    INSERT INTO batchjobs_batchjob (
        id, caption, group_id, priority, serial_key, start, active_period_id, history, owner_id, run_by_id, unique_key,
        key_task, holds_key, companies, is_enqueued, is_behind, status, held, scheduled_runs, problem,
        next_occurrence, due_at, lineage, on_error, keep_days)
    SELECT coalesce(
            (new ->> 0)::bigint, nextval((SELECT pg_get_serial_sequence('batchjobs_batchjob', 'id')::regclass))),
        :caption, g.id, :priority, :serial_key, :start, :active_period_id, :history,
        :owner_id, :run_by_id, new ->> 1, CASE WHEN new ->> 1 = '' THEN '' ELSE :key_space END,
        new ->> 1 <> '', :companies::jsonb, true, :is_behind, 'waiting', false, 0, '',
        coalesce(:start, statement_timestamp()), coalesce(:start, statement_timestamp()), :lineage::jsonb, :on_error,
        :keep_days
    FROM batchjobs_batchgroup g, jsonb_array_elements(:jobs::jsonb) new WHERE g.name = :group
    ON CONFLICT (unique_key, key_task) WHERE holds_key DO NOTHING
    RETURNING id, group_id
), task AS (
    INSERT INTO batchjobs_batchtask (job_id, name, caption, params, "constraint", ignore_failure)
    SELECT id, :task, :task_caption, :params::jsonb -> (row_number() OVER ()::int - 1), 'all', false FROM job
)
SELECT array_agg(id), min(group_id), statement_timestamp(), pg_notify(:channel, :topic) FROM job
"""


class NewJob(NamedTuple):
    params: dict[str, Any]
    key: str = ""
    id: int | None = None


_BAD_KEY = gettext_lazy("A unique key is plain text of at most {limit} characters.")


def enqueue(
    task: RegisteredTask, params: Params, unique_key: str | None, settings: dict[str, Any], task_caption: str = ""
) -> BatchJob:
    columns, key = _shared_columns(task, settings, task_caption), _checked_unique_key(unique_key)
    with blamed_on(_("Task “{task}”").format(task=task.caption)):
        new = NewJob(task.store(params), key)
    while True:
        ids, group, now = _insert(columns, [new])
        if ids:
            of_key = {"unique_key": key, "key_task": key and columns["key_space"], "holds_key": bool(key)}
            return _as_stored(columns | of_key | {"id": ids[0], "group_id": group, "created_at": now})
        if key and (holders := unique_keys.hold(columns["key_space"], [key])):
            unique_keys.bring_forward(holders.values(), columns)
            return BatchJob.objects.get(pk=holders[key])
        # Either the group does not exist yet, or the key's holder has just released it. Create the group and try again.
        group_id(columns["group"])


def enqueue_many(
    task: RegisteredTask, all_params: Iterable[Params], keys: Iterable[str | None] | None, settings: dict[str, Any]
) -> list[int]:
    columns, stored = _shared_columns(task, settings, ""), []
    for position, params in enumerate(all_params, 1):
        try:
            stored.append(task.store(params))
        except ValidationError:
            with blamed_on(_("Task “{task}”, job {position} of the list").format(task=task.caption, position=position)):
                raise
    checked = None if keys is None else [_checked_unique_key(key) for key in keys]
    if checked is not None and (len(checked) != len(stored) or isinstance(keys, str)):
        raise ValidationError(f"unique_keys needs a key or None for each of the {len(stored):,} sets of parameters.")
    with transaction.atomic():
        group_id(columns["group"])  # This creates the group if it does not exist.
        if checked is None:
            return _insert_all(columns, list(map(NewJob, stored)))
        return _insert_with_keys(columns, list(map(NewJob, stored, checked)))


def _insert_with_keys(columns: Columns, wanted: list[NewJob]) -> list[int]:
    """Insert the jobs whose keys are free. Return an id for each wanted job: its own, or that of its key's holder.

    Keys are taken in sorted order, so that callers with some of the same keys wait in turn and do not deadlock. Ids are
    reserved beforehand in the order of the list, because jobs start in the order of their ids.
    """
    wanted = [job._replace(id=pk) for job, pk in zip(wanted, db.reserve_ids(BatchJob, len(wanted)), strict=True)]
    first_by_key = {job.key: job for job in reversed(wanted) if job.key}
    holders: dict[str, int] = {}
    while True:
        holders |= unique_keys.hold(columns["key_space"], first_by_key.keys() - holders.keys())
        new = [job for job in wanted if not job.key] + [
            first_by_key[key] for key in sorted(first_by_key.keys() - holders)
        ]
        with transaction.atomic():
            if len(_insert_all(columns, new)) == len(new):
                break
            # Another caller has taken a key meanwhile, so start again. Locking just that key now would break the sorted
            # order in which keys are taken.
            transaction.set_rollback(True)
        group_id(columns["group"])
    unique_keys.bring_forward(holders.values(), columns)
    ids = {key: job.id for key, job in first_by_key.items()} | holders
    return [cast(int, ids.get(job.key, job.id)) for job in wanted]


def _insert_all(columns: Columns, jobs: list[NewJob]) -> list[int]:
    parts = (jobs[first : first + JOBS_IN_A_STATEMENT] for first in range(0, len(jobs), JOBS_IN_A_STATEMENT))
    return [job_id for part in parts for job_id in _insert(columns, part)[0]]


def _checked_unique_key(unique_key: object) -> str:
    return checked_key(unique_key, KEY_LENGTH, _BAD_KEY)


def _shared_columns(task: RegisteredTask, settings: dict[str, Any], task_caption: str) -> Columns:
    """Check the settings, and return the values that all the new jobs have in common."""
    header = BatchHeader(settings.pop("caption", task.caption), **settings)
    if header.name:
        raise ValidationError("An enqueued job has no name. Save a BatchHeader for one that runs on request.")
    checked = header.checked_settings()
    return checked | {
        "task": task.name,
        "key_space": unique_keys.space_of(task.name, checked["companies"]),
        "lineage": lineage_of_new_work(checked["start"]),
        "task_caption": caption_to_store(task_caption or task.caption),
        # A job with a serial key is marked as behind another until `serial.line_up` finds it first in line.
        "is_behind": bool(header.serial_key),
    }


def _insert(columns: Columns, jobs: list[NewJob]) -> tuple[list[int], int, datetime]:
    """Insert the jobs in one statement. Return their ids, their group's id, and the time of the statement."""
    as_json = {
        "params": db.to_json([job.params for job in jobs]),
        "jobs": json.dumps([(job.id, job.key) for job in jobs]),
        "companies": db.to_json(columns["companies"]),
        "lineage": columns["lineage"] and db.to_json(columns["lineage"]),
    }
    [(ids, group, now, _notified)] = db.query_often(
        _INSERT_JOBS, channel=CHANNEL, topic=Topic.JOBS.value, **columns | as_json
    )
    if ids and columns["serial_key"]:
        serial.line_up(BatchJob(pk=min(ids), serial_key=columns["serial_key"]))
    return ids or [], group, now


def _as_stored(columns: Columns) -> BatchJob:
    """Build the instance of a job that has just been inserted, without reading it back."""
    due_at = columns["start"] or columns["created_at"]
    values = _defaults() | columns | {"is_enqueued": True, "next_occurrence": due_at, "due_at": due_at}
    return BatchJob.from_db("default", list(_defaults()), [values[name] for name in _defaults()])


@cache
def _defaults() -> Columns:
    """A project's models may import this module before its user model exists, so this cannot be a constant."""
    return {field.attname: field.get_default() for field in BatchJob._meta.concrete_fields}
