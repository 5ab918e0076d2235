"""Which work a server may take. These subqueries stand in several statements."""

from batchjobs.models import Priority

# The groups that the server `:server` takes work from now.
SERVED_GROUPS = """(
    SELECT g.id, g.name, g."limit" FROM batchjobs_batchgroup g
    WHERE NOT g.paused AND NOT (SELECT draining FROM batchjobs_batchserver WHERE id = :server)
      AND coalesce(  -- a server that lists no groups takes all
          (SELECT bool_or(batchgroup_id = g.id) FROM batchjobs_batchserver_groups WHERE batchserver_id = :server),
          true))"""
# Whether the worker `:worker` may take work now. A server that is held to fewer threads uses its oldest workers.
WORKER_MAY_WORK = """EXISTS (
    SELECT FROM batchjobs_worker w JOIN batchjobs_batchserver s ON s.id = w.server_id
    WHERE w.id = :worker AND w.fate = '' AND NOT s.draining AND (s.max_threads IS NULL OR s.max_threads > (
        SELECT count(*) FROM batchjobs_worker WHERE server_id = s.id AND id < w.id)))"""
PRIORITIES = f"unnest(ARRAY{Priority.values}::smallint[])"
