"""Opening the runs of simple jobs, many in a statement.

A job is simple from `enqueue` until anything else stores its state. So it has one task, and no rule, request, alert,
deadline, serial key or active period: all that `runs` and `timetable` would do for it comes down to this statement,
and a part of the one that completes its task.
"""

from django.conf import settings

from batchjobs.engine.claiming.eligible import SERVED_GROUPS
from batchjobs.kit import db
from batchjobs.models import Priority

MOST_OPENED = 250  # from one queue

# They wait in a queue for each group and priority, so a backlog in one hides no other. 0 is the group's priority.
_QUEUES = f"{SERVED_GROUPS} g, unnest(ARRAY{[0, *Priority.values]}) p(weight)"
_DUE = f"""
SELECT id FROM batchjobs_batchjob
WHERE status = 'waiting' AND is_simple AND group_id = g.id AND coalesce(priority, 0) = p.weight
  AND due_at <= statement_timestamp()
ORDER BY due_at, id LIMIT {MOST_OPENED}
"""
ANY_DUE = f"SELECT FROM {_QUEUES}, LATERAL ({_DUE}) j"
_OPEN = f"""
WITH job AS (
    UPDATE batchjobs_batchjob SET status = 'ready', next_occurrence = NULL,
        last_run_id = nextval((SELECT pg_get_serial_sequence('batchjobs_run', 'id')::regclass))
    WHERE id = ANY(ARRAY(SELECT j.id FROM {_QUEUES}, LATERAL ({_DUE} FOR NO KEY UPDATE SKIP LOCKED) j))
      AND status || '' = 'waiting'
    RETURNING id, last_run_id, due_at, run_by_id, group_id, priority
), run AS (
    INSERT INTO batchjobs_run (id, job_id, status, scheduled_for, time_zone, is_occurrence, serial_key, run_by_id)
    SELECT last_run_id, id, 'ready', due_at, :zone, false, '', run_by_id FROM job
), task AS (
    INSERT INTO batchjobs_taskrun (run_id, definition_id, name, caption, params, "constraint", ignore_failure,
                                   group_id, priority, status, ready_at)
    SELECT job.last_run_id, t.id, t.name, t.caption, t.params, 'all', false, job.group_id,
           coalesce(job.priority, (SELECT priority FROM batchjobs_batchgroup WHERE id = job.group_id)),
           'ready', statement_timestamp()
    FROM (SELECT * FROM job ORDER BY due_at, id) job,
        LATERAL (SELECT * FROM batchjobs_batchtask WHERE job_id = job.id OFFSET 0) t
)
SELECT count(*) FROM job
"""


def open_due(server_id: int) -> int:
    """In the caller's transaction. Returns how many tasks became ready."""
    return int(db.query(_OPEN, server=server_id, zone=settings.TIME_ZONE)[0][0])
