"""What follows from finished tasks: families close, dependants are weighed, and the run ends.

The caller holds the job's lock, so of two tasks that finish together the later one sees the earlier.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from batchjobs import db, graph
from batchjobs.engine import runs
from batchjobs.models import BatchJob
from batchjobs.states import Status, sql_sources


class Finished(NamedTuple):
    id: int
    parent_id: int | None
    has_dependants: bool
    family_status: str  # empty while its run-time tasks may still be open


_RETURNING = "RETURNING t.id, t.parent_id, t.has_dependants, t.family_status"

# From the newest end, where the open tasks are, and not across the dead index entries of the finished ones.
_LAST_OPEN = "SELECT id FROM batchjobs_taskrun WHERE run_id = %(run)s AND family_status = '' AND parent_id {} LIMIT 1"
_ANY_OPEN = _LAST_OPEN.format("IS NULL ORDER BY parent_id DESC, id DESC")
_CLOSE_FAMILIES = f"""
UPDATE batchjobs_taskrun t SET family_status = (
    SELECT CASE WHEN t.status = 'error' OR bool_or(c.family_status = 'error') THEN 'error'
                WHEN bool_or(c.family_status = 'canceled') THEN 'canceled' ELSE t.status END
    FROM batchjobs_taskrun c WHERE c.run_id = %(run)s AND c.parent_id = t.id)
WHERE t.id = ANY(%(ids)s::bigint[]) AND t.family_status || '' = ''
  AND t.status IN ('ended', 'error', 'canceled', 'did_not_run')
  AND ({_LAST_OPEN.format("= t.id ORDER BY id DESC")}) IS NULL
{_RETURNING}
"""
_DECIDE_EDGES = """
UPDATE batchjobs_rundependency SET state = CASE WHEN condition = ANY(%s::text[]) THEN 'met' ELSE 'unmet' END
WHERE depends_on_id = ANY(%s::bigint[]) AND state || '' = 'open' RETURNING task_id
"""
_EDGE = "(SELECT id FROM batchjobs_rundependency WHERE task_id = t.id AND state = '{}' LIMIT 1)"
_WEIGH = f"""
SELECT id, "constraint", {_EDGE.format("met")}, {_EDGE.format("unmet")}, {_EDGE.format("open")}
FROM batchjobs_taskrun t WHERE id = ANY(%s::bigint[]) AND status IN ({sql_sources("task: weigh")})
"""
_MAKE_READY = f"""
UPDATE batchjobs_taskrun SET status = 'ready', ready_at = statement_timestamp()
WHERE id = ANY(%s::bigint[]) AND status IN ({sql_sources("task: weigh")})
"""
_UNMET = """
SELECT p.caption, e.condition, p.family_status
FROM batchjobs_rundependency e JOIN batchjobs_taskrun p ON p.id = e.depends_on_id WHERE e.id = %s
"""
_RULE_OUT = f"""
UPDATE batchjobs_taskrun t SET status = 'did_not_run', reason = %s, ended_at = clock_timestamp(),
    family_status = CASE WHEN has_children THEN '' ELSE 'did_not_run' END
WHERE id = %s AND status IN ({sql_sources("task: weigh")}) {_RETURNING}
"""
# A ready task that is locked is being claimed. Its worker finds the run canceling, and drops it.
_DROP_UNSTARTED = f"""
UPDATE batchjobs_taskrun t SET status = CASE WHEN attempt = 0 THEN 'did_not_run' ELSE 'canceled' END,
    reason = 'The run was canceled.', ended_at = clock_timestamp(),
    family_status = CASE WHEN has_children THEN '' ELSE 'canceled' END
WHERE status IN ({sql_sources("task: drop")}) AND id = ANY(ARRAY(
    SELECT id FROM batchjobs_taskrun
    WHERE run_id = %s AND family_status = '' AND status IN ({sql_sources("task: drop")})
    FOR NO KEY UPDATE SKIP LOCKED))
{_RETURNING}
"""


def advance(job: BatchJob, run_id: int, finished: Iterable[Finished] = (), weigh: Collection[int] = ()) -> list[int]:
    """Returns the tasks that became ready, for which the caller wakes the workers."""
    pending, to_weigh = list(finished), set(weigh)
    ready: list[int] = []
    if job.status == Status.CANCELING:
        pending += map(Finished._make, db.query(_DROP_UNSTARTED, [run_id]))
    while pending or to_weigh:
        to_weigh |= decide_edges(pending)
        heads = {task.parent_id if task.family_status else task.id for task in pending}
        pending = _weigh(to_weigh, ready)
        to_weigh = set()
        if head_ids := [head for head in heads if head is not None]:
            pending += map(Finished._make, db.query(_CLOSE_FAMILIES, {"run": run_id, "ids": db.id_array(head_ids)}))
    if not ready and not db.query(_ANY_OPEN, {"run": run_id}):
        runs.finish_run(job, run_id)
    return ready


def decide_edges(finished: Iterable[Finished]) -> set[int]:
    """Mark the dependencies on these tasks met or unmet. Returns the dependants."""
    by_status = defaultdict(list)
    for task in finished:
        if task.family_status and task.has_dependants:
            by_status[task.family_status].append(task.id)
    return {
        row[0]
        for status, ids in by_status.items()
        for row in db.query(_DECIDE_EDGES, [graph.CONDITIONS_MET[status], db.id_array(ids)])
    }


def _weigh(task_ids: set[int], ready: list[int]) -> list[Finished]:
    """Adds to `ready` the tasks that may start, and returns those that never will."""
    ruled_out: list[Finished] = []
    readied = []
    for task_id, constraint, met, unmet, open_ in db.query(_WEIGH, [db.id_array(task_ids)]) if task_ids else ():
        verdict = graph.verdict(constraint, met=bool(met), unmet=bool(unmet), open_=bool(open_))
        if verdict == Status.READY:
            readied.append(task_id)
        elif verdict == Status.DID_NOT_RUN:
            reason = graph.unmet_reason(*db.query(_UNMET, [unmet])[0])
            ruled_out += map(Finished._make, db.query(_RULE_OUT, [reason, task_id]))
    if readied:
        db.query(_MAKE_READY, [db.id_array(readied)])
        ready += readied
    return ruled_out
