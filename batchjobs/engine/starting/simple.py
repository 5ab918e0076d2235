"""Opening the runs of simple jobs, many in one statement.

A job is simple from `enqueue` until anything else stores its state. So it has one task, and no rule, request, alert,
deadline, serial key or active period. Two statements can therefore do all that `runs` and `timetable` would do for such
a job: `_OPEN` here opens its run, and `_COMPLETE` in `attempts/finish.py` closes it.
"""

from django.conf import settings

from batchjobs.engine.claiming.eligible import SERVED_GROUPS
from batchjobs.kit import db
from batchjobs.models import Priority

# One statement opens at most this many jobs from each queue.
MOST_OPENED = 250

# Simple jobs wait in a queue for each group and priority, so a backlog in one queue hides no other. Priority 0 stands
# for jobs that take their group's priority.
_QUEUES = f"{SERVED_GROUPS} g, unnest(ARRAY{[0, *Priority.values]}) p(weight)"
_DUE = f"""
SELECT id FROM batchjobs_batchjob
WHERE status = 'waiting' AND is_simple AND group_id = g.id AND coalesce(priority, 0) = p.weight
  AND due_at <= statement_timestamp()
ORDER BY due_at, id LIMIT {MOST_OPENED}
"""
ANY_DUE = f"SELECT FROM {_QUEUES}, LATERAL ({_DUE}) j"
# Makes the due simple jobs Ready, and inserts a run and a ready task for each.
_OPEN = f"""
WITH job AS (
    UPDATE batchjobs_batchjob SET status = 'ready', next_occurrence = NULL,
        last_run_id = nextval((SELECT pg_get_serial_sequence('batchjobs_run', 'id')::regclass))
    WHERE id = ANY(ARRAY(SELECT j.id FROM {_QUEUES}, LATERAL ({_DUE} FOR NO KEY UPDATE SKIP LOCKED) j))
      AND status || '' /* hide from index */ = 'waiting'
    RETURNING id, last_run_id, due_at, run_by_id, group_id, priority, lineage
), run AS (
    INSERT INTO batchjobs_run (id, job_id, status, scheduled_for, time_zone, is_occurrence, serial_key, run_by_id,
                               lineage)
    SELECT last_run_id, id, 'ready', due_at, :zone, false, '', run_by_id, lineage FROM job
), task AS (
    INSERT INTO batchjobs_taskrun (run_id, definition_id, name, caption, params, "constraint", ignore_failure,
                                   group_id, priority, status, ready_at)
    SELECT job.last_run_id, t.id, t.name, t.caption, t.params, 'all', false, job.group_id,
           coalesce(job.priority, (SELECT priority FROM batchjobs_batchgroup WHERE id = job.group_id)),
           'ready', statement_timestamp()
    FROM (SELECT * FROM job ORDER BY due_at, id) job,
        LATERAL (SELECT * FROM batchjobs_batchtask WHERE job_id = job.id OFFSET 0 /* do not flatten */) t
)
SELECT count(*) FROM job
"""


def open_due(server_id: int) -> int:
    """Open the runs of due simple jobs, in the caller's transaction. Returns how many tasks became ready."""
    return int(db.query(_OPEN, server=server_id, zone=settings.TIME_ZONE)[0][0])
