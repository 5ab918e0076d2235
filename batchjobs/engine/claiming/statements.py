"""The SQL of a claim. It takes tasks, opens their attempts and starts their runs in one statement.

Each statement chooses its tasks in its own way, and shares the rest.
"""

# `left_to_others` lists "group id,task name" for each task that only other servers can run.
NOT_LEFT_TO_OTHERS = "NOT :left_to_others::jsonb ? (group_id || ',' || name)"
_IN_QUEUE = """group_id = :group AND priority = :priority AND status = 'ready'
  AND (ready_at, id) >= (:at::timestamptz, :id::bigint)
  AND ready_at <= coalesce(:until::timestamptz, statement_timestamp())"""

_FIRST = f"""
SELECT id FROM batchjobs_taskrun WHERE {_IN_QUEUE} AND {NOT_LEFT_TO_OTHERS}
ORDER BY ready_at, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
"""
# Chooses untried tasks of one name for a batch. It reads only twice as many tasks as it wants, however long the queue.
_NEIGHBOURS = f"""
SELECT id FROM batchjobs_taskrun
WHERE name = :name AND attempt = 0 AND status || '' /* hide from index */ = 'ready' AND id = ANY(ARRAY(
    SELECT id FROM batchjobs_taskrun WHERE {_IN_QUEUE} ORDER BY ready_at, id LIMIT 2 * :most::int))
LIMIT :most FOR NO KEY UPDATE SKIP LOCKED
"""
# Chooses the next task in the queue of the task just completed, without comparing the other queues. If `run` is given,
# the task must also have that run and that parent.
_FOLLOWER = f"""
SELECT id FROM batchjobs_taskrun WHERE {_IN_QUEUE} AND {NOT_LEFT_TO_OTHERS}
  AND (SELECT NOT paused AND "limit" IS NULL FROM batchjobs_batchgroup WHERE id = :group)
  AND (:run::bigint IS NULL OR (run_id = :run AND parent_id IS NOT DISTINCT FROM :parent::bigint))
ORDER BY ready_at, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
"""


def _starting(jobs: str) -> str:
    """Return the CTEs that move these jobs and their runs from Ready to Executing.

    A job whose row is locked is skipped, because a claim may hold other locks and so must not wait for a job's.
    """
    return f"""
started AS (
    UPDATE batchjobs_run SET status = 'executing', started_at = coalesce(started_at, clock_timestamp())
    WHERE status || '' /* hide from index */ = 'ready' AND id = ANY(ARRAY(
        SELECT last_run_id FROM batchjobs_batchjob WHERE id = ANY({jobs}) FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING job_id
), started_job AS (
    UPDATE batchjobs_batchjob SET status = 'executing', due_at = NULL, holds_key = false
    WHERE id = ANY(ARRAY(SELECT job_id FROM started)) AND status || '' /* hide from index */ = 'ready'
)"""


def _claiming(chosen: str) -> str:
    """Return a statement that claims the tasks that `chosen` selects, and yields the fields of a Claim for each.

    `chosen` is wrapped in an array so that it runs once. In a join it could run again, and take more tasks.
    """
    return f"""
WITH task AS (
    UPDATE batchjobs_taskrun SET status = 'executing', worker_id = :worker, attempt = attempt + 1, reason = '',
        started_at = coalesce(started_at, clock_timestamp())
    WHERE status || '' /* hide from index */ = 'ready' AND id = ANY(ARRAY({chosen}))
    RETURNING id, run_id, parent_id, group_id, priority, ready_at::text, name, caption, params, state, counts, attempt,
        ignore_failure, retries, timeout
), attempt AS (
    INSERT INTO batchjobs_attempt (task_id, number, server, pid, started_at)
    SELECT id, attempt, :server_name, :pid, clock_timestamp() FROM task
), claim AS (
    SELECT * FROM task, LATERAL (
        SELECT job_id, key::text, scheduled_for::text, time_zone, run_by_id, status = 'canceling' AS is_canceling,
               status = 'ready' AS was_unstarted
        FROM batchjobs_run WHERE id = task.run_id OFFSET 0 /* do not flatten */) run
), {_starting("ARRAY(SELECT job_id FROM claim WHERE was_unstarted)")}
SELECT claim.*, job_id = ANY(ARRAY(SELECT job_id FROM started)), job.*
FROM claim, LATERAL (
    SELECT is_simple, unique_key <> '' FROM batchjobs_batchjob
    WHERE id = claim.job_id OFFSET 0 /* do not flatten */) job
"""


CLAIM_FIRST, CLAIM_FOLLOWER, CLAIM_NEIGHBOURS = map(_claiming, (_FIRST, _FOLLOWER, _NEIGHBOURS))
MARK_STARTED = f"WITH {_starting('ARRAY[:job::bigint]')} SELECT"
