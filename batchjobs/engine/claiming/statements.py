"""The SQL by which a worker looks at the queues and claims tasks. A queue is one group and one priority.

`:left_to_others` is a JSON list with "group id,task name" for each task that only other servers can run, and with
"group id,task name,code" for tasks that this server's code has refused while another's may accept them.
"""

# Finds the oldest ready task of each queue that the worker may take from now. A server that lists no groups takes all,
# and one that is held to fewer threads uses its oldest workers.
QUEUES = """
SELECT g.id, p.weight, g."limit", head.ready_at, head.id
FROM batchjobs_batchgroup g, unnest(ARRAY[5, 10, 15, 30]::smallint[]) p(weight), LATERAL (
    SELECT ready_at, id FROM batchjobs_taskrun
    WHERE group_id = g.id AND priority = p.weight AND status = 'ready'
      AND (ready_at, id) >= (:at::timestamptz, :id::bigint) AND ready_at <= statement_timestamp()
      AND (start_by IS NULL OR start_by > statement_timestamp())
      AND NOT :left_to_others::jsonb ? concat_ws(',', group_id, name, refused_by)
    ORDER BY ready_at, id LIMIT 1) head
WHERE NOT g.paused
  AND (SELECT bool_or(batchgroup_id = g.id) FROM batchjobs_batchserver_groups WHERE batchserver_id = :server)
      IS NOT FALSE
  AND (g."limit" IS NULL OR g."limit" > (
    SELECT count(*) FROM batchjobs_taskrun WHERE group_id = g.id AND worker_id IS NOT NULL))
  AND EXISTS (
    SELECT FROM batchjobs_worker w JOIN batchjobs_batchserver s ON s.id = w.server_id
    WHERE w.id = :worker AND w.fate = '' AND NOT s.draining AND (s.max_threads IS NULL OR s.max_threads > (
        SELECT count(*) FROM batchjobs_worker WHERE server_id = s.id AND id < w.id)))
"""

# Takes the first free task of one queue from a place on, opens its attempt and starts its run. It returns the fields of
# a Claim.
#
# `:batch_sizes` maps the names of quick tasks to how many to take at once. If the first task is one of those and has
# not been tried, its untried namesakes are taken too. Only twice as many tasks are read as are wanted.
#
# A job whose row is locked is not started here, because a claim may hold other locks and so must not wait for a job's.
# The chosen ids are wrapped in an array so that they are chosen once. In a join that could happen again, and take more.
CLAIM = """
WITH head AS (
    SELECT id, name, ready_at,
        CASE WHEN attempt = 0 THEN coalesce((:batch_sizes::jsonb ->> name)::int, 1) ELSE 1 END AS batch_size
    FROM batchjobs_taskrun
    WHERE group_id = :group AND priority = :priority AND status = 'ready'
      AND (ready_at, id) >= (:at::timestamptz, :id::bigint)
      AND ready_at <= coalesce(:until::timestamptz, statement_timestamp())
      AND (start_by IS NULL OR start_by > statement_timestamp())
      AND NOT :left_to_others::jsonb ? concat_ws(',', group_id, name, refused_by)
    ORDER BY ready_at, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
), namesakes AS (
    SELECT found.id FROM head, LATERAL (
        SELECT id FROM batchjobs_taskrun
        WHERE name = head.name AND attempt = 0 AND start_by IS NULL
          AND status || '' /* hide from index */ = 'ready' AND id = ANY(ARRAY(
            SELECT id FROM batchjobs_taskrun
            WHERE group_id = :group AND priority = :priority AND status = 'ready'
              AND (ready_at, id) > (head.ready_at, head.id) AND ready_at <= statement_timestamp()
            ORDER BY ready_at, id LIMIT 2 * head.batch_size))
        LIMIT head.batch_size - 1 FOR NO KEY UPDATE SKIP LOCKED) found
    WHERE head.batch_size > 1
), task AS (
    UPDATE batchjobs_taskrun SET status = 'executing', worker_id = :worker, attempt = attempt + 1, reason = '',
        started_at = coalesce(started_at, clock_timestamp())
    WHERE status || '' /* hide from index */ = 'ready'
      AND id = ANY(ARRAY(SELECT id FROM head UNION ALL SELECT id FROM namesakes))
    RETURNING id, run_id, parent_id, group_id, priority, ready_at::text, name, caption, params, state, counts, attempt,
        ignore_failure, retries, timeout, is_only_task
), attempt AS (
    INSERT INTO batchjobs_attempt (task_id, number, server, pid, started_at)
    SELECT id, attempt, :server_name, :pid, clock_timestamp() FROM task
), claim AS (
    SELECT * FROM task, LATERAL (
        SELECT job_id, key::text, scheduled_for::text, time_zone, run_by_id,
            status = 'canceling' AS is_canceling, status = 'ready' AS was_unstarted,
            (SELECT unique_key <> '' FROM batchjobs_batchjob WHERE id = job_id) AS has_unique_key
        FROM batchjobs_run WHERE id = task.run_id OFFSET 0 /* do not flatten */) run
), started_job AS (
    UPDATE batchjobs_batchjob SET status = 'executing', due_at = NULL, holds_key = false
    WHERE status || '' /* hide from index */ = 'ready' AND id = ANY(ARRAY(
        SELECT id FROM batchjobs_batchjob WHERE id = ANY(ARRAY(SELECT job_id FROM claim WHERE was_unstarted))
        FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING last_run_id
), started_run AS (
    UPDATE batchjobs_run SET status = 'executing', started_at = coalesce(started_at, clock_timestamp())
    WHERE id = ANY(ARRAY(SELECT last_run_id FROM started_job))
)
SELECT *, run_id = ANY(ARRAY(SELECT last_run_id FROM started_job)) FROM claim
"""

# Starts a run that its first claim could not start. It waits for the job's lock.
MARK_STARTED = """
WITH started_job AS (
    UPDATE batchjobs_batchjob SET status = 'executing', due_at = NULL, holds_key = false
    WHERE id = :job AND status || '' /* hide from index */ = 'ready' RETURNING last_run_id
)
UPDATE batchjobs_run SET status = 'executing', started_at = coalesce(started_at, clock_timestamp())
WHERE id = (SELECT last_run_id FROM started_job)
"""
