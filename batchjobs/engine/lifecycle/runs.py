"""The beginning and the end of a run. The caller holds the job's lock."""

import logging
from collections.abc import Iterable

from django.db import transaction

from batchjobs.alerts import raising
from batchjobs.engine import hooks
from batchjobs.engine.lifecycle import deadlines
from batchjobs.kit import db
from batchjobs.models import BatchJob, Run, RunDependency, Status
from batchjobs.scheduling import requests, timetable, triggers
from batchjobs.scheduling.timetable import Turn
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import clean_up, graph, named

logger = logging.getLogger("batchjobs")


# Inserts a run, and copies the job's tasks into it. A task with dependencies is Waiting, and any other is Ready.
_OPEN = """
WITH run AS (
    INSERT INTO batchjobs_run (
        job_id, status, scheduled_for, time_zone, is_occurrence, serial_key, run_by_id, params, lineage)
    VALUES (:job, 'ready', :scheduled_for, :zone, :is_occurrence, :serial_key, :run_by, :params::jsonb, :lineage::jsonb)
    RETURNING id
), tasks AS (
    INSERT INTO batchjobs_taskrun (run_id, definition_id, name, caption, params, "constraint", ignore_failure, retries,
                                   timeout, group_id, priority, status, ready_at, has_dependants)
    SELECT (SELECT id FROM run), t.id, t.name, t.caption, t.params, t."constraint", t.ignore_failure, t.retries,
           t.timeout, coalesce(t.group_id, :group),
           coalesce(:priority::smallint,
                    (SELECT priority FROM batchjobs_batchgroup WHERE id = coalesce(t.group_id, :group))),
           coalesce((SELECT 'waiting' FROM batchjobs_dependency WHERE task_id = t.id LIMIT 1), 'ready'),
           statement_timestamp(),
           coalesce((SELECT true FROM batchjobs_dependency WHERE depends_on_id = t.id LIMIT 1), false)
    FROM (SELECT * FROM batchjobs_batchtask WHERE job_id = :job OFFSET 0 /* do not flatten */) t ORDER BY t.id
    RETURNING id, definition_id, status
)
SELECT run.id, tasks.definition_id, tasks.id, tasks.status FROM run LEFT JOIN tasks ON true
"""
_EDGES = "SELECT task_id, depends_on_id, condition FROM batchjobs_dependency WHERE task_id = ANY(:ids::bigint[])"

# Ends an active run, with the sum of its tasks' counts and the status that follows from theirs. It also returns whether
# the job has alert rules, triggers that wait for it, and a deadline.
_CLOSE = """
UPDATE batchjobs_run r SET ended_at = clock_timestamp(),
    counts = (
        SELECT coalesce(jsonb_object_agg(key, total), '{}') FROM (
            SELECT key, sum(value::bigint) AS total FROM batchjobs_taskrun t, jsonb_each_text(t.counts)
            WHERE t.run_id = :run AND t.counts IS NOT NULL GROUP BY key) sums),
    status = CASE WHEN r.status = 'canceling' THEN 'canceled' ELSE (
        SELECT CASE WHEN bool_or(t.status = 'error' AND NOT t.ignore_failure) THEN 'error'
                    WHEN bool_or(t.status = 'canceled') THEN 'canceled' ELSE 'ended' END
        FROM batchjobs_taskrun t WHERE t.run_id = r.id AND NOT t.replaced) END
WHERE id = :run AND status IN ('ready', 'executing', 'canceling')
RETURNING status, serial_key, ended_at, counts, EXISTS (SELECT FROM batchjobs_alertrule WHERE job_id = r.job_id),
    EXISTS (SELECT FROM batchjobs_trigger WHERE after_id = r.job_id),
    EXISTS (SELECT FROM batchjobs_jobdeadline WHERE job_id = r.job_id)
"""


def open_run(job: BatchJob, turn: Turn) -> tuple[int, int]:
    """Copy the job's definition into a new run. Returns the run's id and the number of tasks that are ready."""
    tasks = db.query(
        _OPEN,
        job=job.pk,
        scheduled_for=turn.moment,
        zone=turn.time_zone,
        is_occurrence=turn.is_occurrence,
        serial_key=job.serial_key,
        run_by=job.run_by_id,
        group=job.group_id,
        priority=job.priority,
        params=_params_for(job, turn),
        lineage=turn.request.lineage if turn.request else job.lineage and db.to_json(job.lineage),
    )
    run_id = tasks[0][0]
    if turn.request:
        requests.take(turn.request, run_id)
    if waiting := [definition for _, definition, _, status in tasks if status == Status.WAITING]:
        copies = {definition: task for _, definition, task, _ in tasks}
        edges = db.query(_EDGES, ids=db.id_array(waiting))
        add_dependencies([(copies[task], copies[parent], condition) for task, parent, condition in edges])
    job.status, job.last_run_id, job.problem = Status.READY, run_id, ""
    job.store_state()
    return run_id, sum(status == Status.READY for *_, status in tasks)


def _params_for(job: BatchJob, turn: Turn) -> str:
    given = turn.request.params if turn.request else "{}"
    if not named.form_of(job.name):
        return given
    try:
        with transaction.atomic():
            return db.to_json(named.with_defaults(job.name, db.from_json(given)))
    except Exception as error:
        if db.is_transient(error):
            raise
        # The form is the user's code, and must not keep the run from opening. It fails again in a task that reads the
        # parameters, where the error is recorded.
        return given


def add_dependencies(edges: Iterable[tuple[int | None, int | None, str]]) -> None:
    db.copy_rows(RunDependency, ["task_id", "depends_on_id", "condition", "state"], ((*edge, "open") for edge in edges))


def finish_run(job: BatchJob, run_id: int) -> None:
    if not (closed := db.query(_CLOSE, run=run_id)):
        return
    status, serial_key, ended_at, counts, has_alert_rules, has_followers, has_deadline = closed[0]
    run = Run(pk=run_id, job=job, status=status, ended_at=ended_at, counts=db.from_json(counts))
    if hooks.run_finishing.has_listeners() and (status != Status.ENDED or run.counts):
        _tell_listeners(run)
    if run.was_idle:
        _forget_idle_run_before(run)
    else:
        raising.run_finished(job, run, has_alert_rules=has_alert_rules)
    if has_followers:
        triggers.count_run(job, run_id, graph.CONDITIONS_MET[status])
    if has_deadline and status == Status.ENDED:
        deadlines.meet(job, ended_at)
    timetable.after_run(job, status, ended_at)
    if serial_key:
        wake(Topic.JOBS)


def _forget_idle_run_before(run: Run) -> None:
    """Delete the previous run if it was idle too, so that the history keeps only the last of a series of idle runs."""
    before = run.job.runs.filter(pk__lt=run.pk).order_by("-pk").first()
    if before and before.was_idle:
        clean_up.delete_runs([before.pk])


def _tell_listeners(run: Run) -> None:
    try:
        with transaction.atomic():
            hooks.run_finishing.send(Run, run=run)
    except Exception as error:
        if db.is_transient(error):
            raise
        logger.exception("Could not tidy up after run %s", run.pk)
