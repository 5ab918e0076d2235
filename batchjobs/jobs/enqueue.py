"""Jobs of one task, written in one statement however many there are."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from batchjobs.jobs.definition import Columns
from batchjobs.jobs.header import BatchHeader, group_id
from batchjobs.kit import db
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.text import checked_key, storable
from batchjobs.models import BatchJob
from batchjobs.models.job import CAPTION_LENGTH, KEY_LENGTH
from batchjobs.scheduling import serial
from batchjobs.scheduling.wakeups import CHANNEL, Topic
from batchjobs.tasks.registry import RegisteredTask

Params = Mapping[str, Any] | None
JOBS_IN_A_STATEMENT = 5000
_DEFAULTS = {field.attname: field.get_default() for field in BatchJob._meta.concrete_fields}

# It adds nothing if there is no such group, or if another job holds the key.
_ADD = f"""
WITH job AS (
    INSERT INTO batchjobs_batchjob (
        caption, group_id, priority, serial_key, start, active_period_id, history, owner_id, run_by_id, unique_key,
        companies, is_enqueued, is_simple, holds_key, is_behind, status, held, scheduled_runs, problem,
        next_occurrence, due_at)
    SELECT %(caption)s, g.id, %(priority)s, %(serial_key)s, %(start)s, %(active_period_id)s, %(history)s,
        %(owner_id)s, %(run_by_id)s, %(unique_key)s, %(companies)s::jsonb, true, %(is_simple)s, %(holds_key)s,
        %(is_behind)s, 'waiting', false, 0, '',
        coalesce(%(start)s, statement_timestamp()), coalesce(%(start)s, statement_timestamp())
    FROM batchjobs_batchgroup g, jsonb_array_elements(%(params)s::jsonb) WHERE g.name = %(group)s
    ON CONFLICT (unique_key) WHERE holds_key DO NOTHING
    RETURNING id, group_id
), task AS (
    INSERT INTO batchjobs_batchtask (job_id, name, caption, params, "constraint", ignore_failure)
    SELECT id, %(task)s, %(task_caption)s, %(params)s::jsonb -> (row_number() OVER ()::int - 1), 'all', false FROM job
)
SELECT array_agg(id), min(group_id), statement_timestamp(), pg_notify('{CHANNEL}', %(topic)s) FROM job
"""
# This lock stops nobody but `engine.execute.prepare`, which waits for it once the job has started.
_KEEP_WAITING = "SELECT id FROM batchjobs_batchjob WHERE unique_key = %s AND holds_key FOR KEY SHARE"


def enqueue(
    task: RegisteredTask, params: Params, unique_key: str | None, settings: dict[str, Any], task_caption: str = ""
) -> BatchJob:
    columns = _columns(task, settings, unique_key, task_caption)
    with blamed_on(f"Task “{task.caption}”"):
        stored = [task.store(params)]
    while True:
        ids, group, now = _add(columns, stored)
        if ids:
            return _as_stored(columns | {"id": ids[0], "group_id": group, "created_at": now})
        if columns["holds_key"] and (holder := _holder_of(columns["unique_key"])):
            return holder
        group_id(columns["group"])


def enqueue_many(task: RegisteredTask, all_params: Iterable[Params], settings: dict[str, Any]) -> list[int]:
    columns, stored = _columns(task, settings, None, ""), []
    for number, params in enumerate(all_params, 1):
        try:
            stored.append(task.store(params))
        except ValidationError:
            with blamed_on(f"Task “{task.caption}”, job {number} of the list"):
                raise
    with transaction.atomic():
        group_id(columns["group"])
        parts = (stored[first : first + JOBS_IN_A_STATEMENT] for first in range(0, len(stored), JOBS_IN_A_STATEMENT))
        return [job_id for part in parts for job_id in _add(columns, part)[0]]


def _columns(task: RegisteredTask, settings: dict[str, Any], unique_key: object, task_caption: str) -> Columns:
    """What all the jobs have in common."""
    header = BatchHeader(settings.pop("caption", task.caption), **settings)
    if header.name:
        raise ValidationError("An enqueued job has no name. Save a BatchHeader for one that runs on request.")
    key = checked_key(unique_key, KEY_LENGTH, "A unique key")
    is_simple = not (header.serial_key or header.active_period)
    return header.checked_settings() | {
        "task": task.name,
        "task_caption": storable(task_caption or task.caption, CAPTION_LENGTH),
        "unique_key": key,
        "holds_key": bool(key),
        "is_simple": is_simple,
        "is_behind": bool(header.serial_key),  # until `line_up` frees the first in line
        "topic": (Topic.SIMPLE_JOBS if is_simple else Topic.JOBS).value,
    }


def _add(columns: Columns, stored: list[dict[str, Any]]) -> tuple[list[int], int, datetime]:
    """Returns the new ids, the group's, and the time."""
    as_json = {"params": db.to_json(stored), "companies": db.to_json(columns["companies"])}
    [(ids, group, now, _)] = db.query_often(_ADD, columns | as_json)
    if ids and columns["serial_key"]:
        serial.line_up(BatchJob(pk=ids[0], serial_key=columns["serial_key"]))
    return ids or [], group, now


def _as_stored(columns: Columns) -> BatchJob:
    due_at = columns["start"] or columns["created_at"]
    values = _DEFAULTS | columns | {"is_enqueued": True, "next_occurrence": due_at, "due_at": due_at}
    return BatchJob.from_db("default", list(_DEFAULTS), [values[name] for name in _DEFAULTS])


def _holder_of(key: str) -> BatchJob | None:
    """Its task will not begin before the caller's transaction has ended, and so sees what that wrote."""
    locked = db.query(_KEEP_WAITING, [key])
    # Asked again, since it may have started between the first statement's snapshot and its lock.
    return BatchJob.objects.filter(pk=locked[0][0], holds_key=True).first() if locked else None
