"""The beginning and the end of a run. The caller holds the job's lock."""

import logging
from datetime import datetime

from django.conf import settings
from django.db import transaction

from batchjobs import db
from batchjobs.engine import alerts, hooks
from batchjobs.models import BatchJob, JobEvent, Run, RunDependency
from batchjobs.states import Status, sql_sources

logger = logging.getLogger("batchjobs")

ENGINE_FIELDS = (
    "status",
    "held",
    "next_occurrence",
    "last_occurrence",
    "requested_at",
    "due_at",
    "scheduled_runs",
    "last_run_id",
    "problem",
)
_JOB_FIELDS = [field.attname for field in BatchJob._meta.concrete_fields]
_LOAD_JOB = f"SELECT {', '.join(_JOB_FIELDS)} FROM batchjobs_batchjob WHERE id = %s FOR NO KEY UPDATE"
_STORE_JOB = f"UPDATE batchjobs_batchjob SET {', '.join(f'{name} = %s' for name in ENGINE_FIELDS)} WHERE id = %s"

_OPEN = """
WITH run AS (
    INSERT INTO batchjobs_run (job_id, status, scheduled_for, time_zone, is_occurrence, serial_key, run_by_id)
    VALUES (%(job)s, 'ready', %(scheduled_for)s, %(zone)s, %(is_occurrence)s, %(serial_key)s, %(run_by)s)
    RETURNING id
), tasks AS (
    INSERT INTO batchjobs_taskrun (run_id, definition_id, name, caption, params, "constraint", ignore_failure, retries,
                                   timeout, group_id, priority, status, ready_at, has_dependants)
    SELECT (SELECT id FROM run), t.id, t.name, t.caption, t.params, t."constraint", t.ignore_failure, t.retries,
           t.timeout, coalesce(t.group_id, %(group)s),
           coalesce(%(priority)s::smallint,
                    (SELECT priority FROM batchjobs_batchgroup WHERE id = coalesce(t.group_id, %(group)s))),
           coalesce((SELECT 'waiting' FROM batchjobs_dependency WHERE task_id = t.id LIMIT 1), 'ready'),
           statement_timestamp(),
           coalesce((SELECT true FROM batchjobs_dependency WHERE depends_on_id = t.id LIMIT 1), false)
    FROM (SELECT * FROM batchjobs_batchtask WHERE job_id = %(job)s OFFSET 0) t ORDER BY t.id
    RETURNING id, definition_id, status
)
SELECT run.id, tasks.definition_id, tasks.id, tasks.status FROM run LEFT JOIN tasks ON true
"""
_EDGES = "SELECT task_id, depends_on_id, condition FROM batchjobs_dependency WHERE task_id = ANY(%s::bigint[])"

COUNTS = """
SELECT coalesce(jsonb_object_agg(key, total), '{}') FROM (
    SELECT key, sum(value::bigint) AS total FROM batchjobs_taskrun t, jsonb_each_text(t.counts)
    WHERE t.run_id = %(run)s AND t.counts IS NOT NULL GROUP BY key) sums
"""
_CLOSE = f"""
UPDATE batchjobs_run r SET ended_at = clock_timestamp(), counts = ({COUNTS}),
    status = CASE WHEN r.status = 'canceling' THEN 'canceled' ELSE (
        SELECT CASE WHEN bool_or(t.status = 'error' AND NOT t.ignore_failure) THEN 'error'
                    WHEN bool_or(t.status = 'canceled') THEN 'canceled' ELSE 'ended' END
        FROM batchjobs_taskrun t WHERE t.run_id = r.id) END
WHERE id = %(run)s AND status IN ({sql_sources("run: finish")})
RETURNING job_id, status, serial_key, ended_at, counts,
    EXISTS (SELECT FROM batchjobs_alertrule WHERE job_id = r.job_id)
"""


def lock_job(job_id: int) -> BatchJob:
    """The job, locked until the transaction ends. It has one active run at most, so this is the run's lock too."""
    if not (found := db.query(_LOAD_JOB, [job_id])):
        raise BatchJob.DoesNotExist(f"There is no job {job_id}.")
    return BatchJob.from_db("default", _JOB_FIELDS, found[0])


def store_job(job: BatchJob) -> None:
    values = [getattr(job, name) for name in ENGINE_FIELDS]
    db.query(_STORE_JOB, [str(values[0]), *values[1:], job.pk])


def record(job: BatchJob, action: str, *, by: object = None, detail: str = "") -> None:
    JobEvent.objects.create(job=job, action=action, actor=str(by or "")[:200], detail=detail)


def open_run(job: BatchJob, scheduled_for: datetime, *, zone: str = "", is_occurrence: bool = False) -> tuple[int, int]:
    """Copy the job's definition into a new run. Returns the run's id and the number of tasks that are ready."""
    tasks = db.query(
        _OPEN,
        {
            "job": job.pk,
            "scheduled_for": scheduled_for,
            "zone": zone or settings.TIME_ZONE,
            "is_occurrence": is_occurrence,
            "serial_key": job.serial_key,
            "run_by": job.run_by_id,
            "group": job.group_id,
            "priority": job.priority,
        },
    )
    if waiting := [definition for _, definition, _, status in tasks if status == Status.WAITING]:
        copies = {definition: task for _, definition, task, _ in tasks}
        edges = db.query(_EDGES, [db.id_array(waiting)])
        add_dependencies([(copies[task], copies[parent], condition) for task, parent, condition in edges])
    job.status, job.last_run_id, job.problem = Status.READY, tasks[0][0], ""
    store_job(job)
    return tasks[0][0], sum(status == Status.READY for *_, status in tasks)


def add_dependencies(edges: list[tuple[int, int, str]]) -> None:
    db.copy_rows(RunDependency, ["task_id", "depends_on_id", "condition", "state"], ((*edge, "open") for edge in edges))


def finish_run(job: BatchJob, run_id: int) -> None:
    if not (closed := db.query(_CLOSE, {"run": run_id})):
        return
    _, status, serial_key, ended_at, counts, has_rules = closed[0]
    run = Run(pk=run_id, job=job, status=status, ended_at=ended_at, counts=db.from_json(counts))
    if hooks.run_finishing.has_listeners() and (status != Status.ENDED or run.counts):
        _tell_listeners(run)
    if has_rules:
        alerts.run_finished(job, run)
    if job.next_occurrence and job.next_occurrence <= ended_at:
        _skip_overlapped(job, ended_at)
    rest(job, otherwise=status)
    if serial_key:
        db.notify(db.Topic.JOBS)


def rest(job: BatchJob, *, otherwise: str) -> None:
    """Give a job with no active run the status and due time that follow from what lies ahead of it."""
    job.due_at = job.requested_at or (None if job.held else job.next_occurrence)
    job.status = Status.WAITING if job.due_at else Status.WITHHOLD if job.held and job.next_occurrence else otherwise
    store_job(job)
    if job.due_at:
        db.notify(db.Topic.JOBS)


def _skip_overlapped(job: BatchJob, now: datetime) -> None:
    recurrence = getattr(job, "recurrence", None)
    if job.held or not recurrence or recurrence.missed != "skip":
        return
    try:
        following = next(recurrence.rule().after(now), None)
    except Exception:
        return  # the scheduler meets the broken rule next, and flags the job
    record(job, "missed", detail=f"Skipped what fell due from {job.next_occurrence:%Y-%m-%d %H:%M %Z}: still running.")
    job.next_occurrence = following


def _tell_listeners(run: Run) -> None:
    try:
        with transaction.atomic():
            hooks.run_finishing.send(Run, run=run)
    except Exception as error:
        if db.is_transient(error):
            raise
        logger.exception("Could not tidy up after run %s", run.pk)
