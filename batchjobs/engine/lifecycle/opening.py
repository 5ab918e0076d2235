"""The beginning of runs. The caller holds their jobs' locks."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import transaction

from batchjobs.kit import business_days, db
from batchjobs.models import BatchJob, RunDependency, Status
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.joins import Join
from batchjobs.scheduling.timetable import Turn
from batchjobs.tasks import named

# Makes the jobs Ready, inserts a run for each, and copies their tasks into the runs. A task with dependencies is
# Waiting, and any other is Ready.
#
# `:turns` has, by a job's id, those columns of its run that the timetable has chosen. A job that is not in it runs for
# the time at which it was due, which is then used up, and has the date of the run that made it or else today's.
# The statement returns the number of ready tasks, the last run's id, and the definition's id and the copy's id of each
# task that waits or is waited for.
_OPEN = """
WITH job AS (
    UPDATE batchjobs_batchjob SET status = 'ready', problem = '', is_behind = false,
        next_occurrence = CASE WHEN :turns::jsonb ? id::text THEN next_occurrence END,
        last_run_id = nextval((SELECT pg_get_serial_sequence('batchjobs_run', 'id')::regclass))
    WHERE id = ANY(:jobs::bigint[])
    RETURNING id, last_run_id, due_at, run_by_id, group_id, priority, lineage, :turns::jsonb -> id::text AS turn
), run AS (
    INSERT INTO batchjobs_run (
        id, job_id, status, run_by_id, scheduled_for, time_zone, is_occurrence, serial_key, params, lineage,
        date, is_dated, follows)
    SELECT last_run_id, id, 'ready', run_by_id, coalesce((turn ->> 'scheduled_for')::timestamptz, due_at),
        coalesce(turn ->> 'time_zone', :zone), coalesce((turn -> 'is_occurrence')::boolean, false),
        coalesce(turn ->> 'serial_key', ''), coalesce(turn -> 'params', '{}'), coalesce(turn -> 'lineage', lineage),
        coalesce((turn ->> 'date')::date, nullif(lineage ->> 'date', '')::date, :today),
        coalesce((turn -> 'is_dated')::boolean, (lineage -> 'is_dated')::boolean, false), turn -> 'follows'
    FROM job
), task AS (
    INSERT INTO batchjobs_taskrun (
        run_id, definition_id, name, caption, params, "constraint", ignore_failure, retries, timeout, group_id,
        priority, status, ready_at, has_dependants, is_only_task, start_by)
    SELECT job.last_run_id, t.id, t.name, t.caption, t.params, t."constraint", t.ignore_failure, t.retries, t.timeout,
        coalesce(t.group_id, job.group_id),
        coalesce(
            job.priority, (SELECT priority FROM batchjobs_batchgroup WHERE id = coalesce(t.group_id, job.group_id))),
        coalesce((SELECT 'waiting' FROM batchjobs_dependency WHERE task_id = t.id AND t.tasks > 1 LIMIT 1), 'ready'),
        statement_timestamp(),
        coalesce((SELECT true FROM batchjobs_dependency WHERE depends_on_id = t.id AND t.tasks > 1 LIMIT 1), false),
        t.tasks = 1, (job.turn ->> 'start_by')::timestamptz
    FROM job, LATERAL (SELECT *, count(*) OVER () AS tasks FROM batchjobs_batchtask WHERE job_id = job.id) t
    ORDER BY job.due_at, job.id, t.id
    RETURNING id, definition_id, status, has_dependants
)
SELECT count(*) FILTER (WHERE status = 'ready'), (SELECT max(last_run_id) FROM job),
    array_agg(ARRAY[definition_id, id]) FILTER (WHERE status = 'waiting' OR has_dependants)
FROM task
"""
_EDGES = "SELECT task_id, depends_on_id, condition FROM batchjobs_dependency WHERE task_id = ANY(:ids::bigint[])"


def open_runs(job_ids: list[int]) -> int:
    """Give each of these one-off jobs its run. Returns the number of tasks that are ready."""
    return _open(job_ids, {})[0] if job_ids else 0


def open_run(job: BatchJob, turn: Turn) -> int:
    """Store the job, and give it a run for the turn. Returns the number of tasks that are ready."""
    job.status, job.problem = Status.READY, ""
    job.store_state()
    columns: dict[str, Any] = {
        "scheduled_for": _due_time(job, turn).isoformat(),
        "time_zone": turn.time_zone,
        "is_occurrence": turn.is_occurrence,
        "serial_key": job.serial_key,
        "params": params_for(job, turn),
    }
    # A one-off job that is started early, with no date named, keeps the date and the people of the task that made it.
    is_own_run = job.lineage and not (turn.day or job.on_request or hasattr(job, "recurrence"))
    if (turn.request or turn.is_occurrence) and not is_own_run:
        columns |= {"date": str(turn.day or business_days.today()), "is_dated": turn.is_dated}
    if turn.is_occurrence and job.lineage:
        # A task made this job. Its people count for every run, but each occurrence has a date of its own.
        columns["lineage"] = job.lineage | {"date": "", "is_backfill": False}
    if turn.request and not is_own_run:
        columns["lineage"] = db.from_json(turn.request.lineage) or {}
        if follows := db.from_json(turn.request.follows) or _inputs_for_named_date(job, turn, columns):
            columns["follows"] = follows
    if start_by := timetable.closing_of_period(job, turn):
        columns["start_by"] = start_by.isoformat()
    ready, job.last_run_id = _open([job.pk], {job.pk: columns})
    if turn.request:
        requests.take(turn.request, job.last_run_id)
    return ready


def add_dependencies(edges: Iterable[tuple[int | None, int | None, str]]) -> None:
    db.copy_rows(RunDependency, ["task_id", "depends_on_id", "condition", "state"], ((*edge, "open") for edge in edges))


def _open(job_ids: list[int], turns: Mapping[int, Any]) -> tuple[int, int]:
    """Return the number of tasks that are ready, and the id of the last run."""
    params = {"jobs": db.id_array(job_ids), "turns": db.to_json(turns), "zone": settings.TIME_ZONE}
    [(ready, run_id, linked)] = db.query(_OPEN, today=business_days.today(), **params)
    if copies := dict(linked or ()):
        edges = db.query(_EDGES, ids=db.id_array(copies))
        add_dependencies([(copies[task], copies[parent], condition) for task, parent, condition in edges])
    return ready, run_id


def _due_time(job: BatchJob, turn: Turn) -> datetime:
    """A run that makes up a date stands for that date's occurrence, which is what its tasks see as `scheduled_for`."""
    if turn.request and turn.day and turn.is_dated and not turn.request.follows:
        timetables = Timetables()
        return (timetables.dated_rule(job.pk) and timetables.occurrence_on(job.pk, turn.day)) or turn.moment
    return turn.moment


def _inputs_for_named_date(job: BatchJob, turn: Turn, columns: Mapping[str, Any]) -> list[int]:
    """A follower that someone runs for a date works from that date's runs, as if they had fired it."""
    if not (turn.day and turn.is_dated) or columns["lineage"].get("date"):
        return []
    timetables = Timetables()
    values = named.comparable(job.name, columns["params"])
    joins = (Join(rows, timetables) for rows in timetables.triggers(job.pk) if not rows[0].event)
    return next(filter(None, (join.runs_for(turn.day, values) for join in joins)), [])


def params_for(job: BatchJob, turn: Turn) -> Any:
    given = db.from_json(turn.request.params) if turn.request else {}
    if not named.form_of(job.name):
        return given
    try:
        with transaction.atomic():
            return named.with_defaults(job.name, given)
    except Exception as error:
        if db.is_transient(error):
            raise
        # The form is the user's code, and must not keep the run from opening. It fails again in a task that reads the
        # parameters, where the error is recorded.
        return given
