"""What follows from finished tasks: families close, dependants become Ready or are ruled out, and the run ends.

The caller holds the job's lock, so of two tasks that finish together the later one sees the earlier.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.utils.translation import gettext as _

from batchjobs.engine.lifecycle import closing, copies
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.models import BatchJob, Status
from batchjobs.tasks import graph


class Finished(NamedTuple):
    id: int
    parent_id: int | None
    has_dependants: bool
    # This is empty while any of its run-time tasks may still be unfinished.
    family_status: str


# Sets the family status of each given task that has finished and has no unfinished run-time task left.
_CLOSE_FAMILIES = """
UPDATE batchjobs_taskrun t SET family_status = (
    SELECT CASE WHEN t.status = 'error' OR bool_or(c.family_status = 'error') THEN 'error'
                WHEN bool_or(c.family_status = 'canceled') THEN 'canceled' ELSE t.status END
    FROM batchjobs_taskrun c WHERE c.run_id = :run AND c.parent_id = t.id)
WHERE t.id = ANY(:ids::bigint[]) AND t.family_status || '' /* hide from index */ = ''
  AND t.status IN ('ended', 'error', 'canceled', 'did_not_run')
  AND (SELECT id FROM batchjobs_taskrun WHERE run_id = :run AND family_status = '' AND parent_id = t.id
       ORDER BY id DESC LIMIT 1) IS NULL
RETURNING id, parent_id, has_dependants, family_status
"""
_MARK_DEPENDENCIES = """
UPDATE batchjobs_rundependency SET state = CASE WHEN condition = ANY(:conditions::text[]) THEN 'met' ELSE 'unmet' END
WHERE depends_on_id = ANY(:ids::bigint[]) AND state || '' /* hide from index */ = 'open' RETURNING task_id
"""
# Finds one met, one unmet and one open dependency of each waiting task, where it has any.
_DEPENDENCY_STATES = """
SELECT id, "constraint", is_skipped,
       (SELECT id FROM batchjobs_rundependency WHERE task_id = t.id AND state = 'met' LIMIT 1),
       (SELECT id FROM batchjobs_rundependency WHERE task_id = t.id AND state = 'unmet' LIMIT 1),
       (SELECT id FROM batchjobs_rundependency WHERE task_id = t.id AND state = 'open' LIMIT 1)
FROM batchjobs_taskrun t WHERE id = ANY(:ids::bigint[]) AND status = 'waiting' AND NOT is_parked
"""
_MAKE_READY = """
UPDATE batchjobs_taskrun SET status = 'ready', ready_at = statement_timestamp(), start_by = NULL
WHERE id = ANY(:ids::bigint[]) AND status = 'waiting'
"""
_PASS_OVER = """
UPDATE batchjobs_taskrun SET status = 'ended', ended_at = clock_timestamp(),
    family_status = CASE WHEN has_children THEN '' ELSE 'ended' END
WHERE id = :task_id AND status = 'waiting'
RETURNING id, parent_id, has_dependants, family_status
"""
_UNMET = """
SELECT p.caption, e.condition, p.family_status
FROM batchjobs_rundependency e JOIN batchjobs_taskrun p ON p.id = e.depends_on_id WHERE e.id = :unmet
"""
_RULE_OUT = """
UPDATE batchjobs_taskrun SET status = 'did_not_run', reason = :reason, ended_at = clock_timestamp(),
    family_status = CASE WHEN has_children THEN '' ELSE 'did_not_run' END
WHERE id = :task_id AND status = 'waiting'
RETURNING id, parent_id, has_dependants, family_status
"""
# Ends the tasks of a canceled run that are not executing. A ready task that is locked is being claimed, and is skipped.
# Its worker finds the run canceling, and drops the task.
_DROP_UNSTARTED = """
UPDATE batchjobs_taskrun SET status = CASE WHEN attempt = 0 THEN 'did_not_run' ELSE 'canceled' END,
    reason = :reason, ended_at = clock_timestamp(),
    family_status = CASE WHEN has_children THEN '' ELSE 'canceled' END
WHERE status IN ('waiting', 'ready') AND id = ANY(ARRAY(
    SELECT id FROM batchjobs_taskrun WHERE run_id = :run_id AND family_status = '' AND status IN ('waiting', 'ready')
    FOR NO KEY UPDATE SKIP LOCKED))
RETURNING id, parent_id, has_dependants, family_status
"""


def advance(job: BatchJob, run_id: int, finished: Iterable[Finished] = (), recheck: Collection[int] = ()) -> list[int]:
    """Carry the run forward after the `finished` tasks, and end it if no task is left.

    `recheck` has the ids of further waiting tasks whose dependencies are to be checked. Returns the ids of the tasks
    that became ready, for which the caller wakes the workers.
    """
    finished, to_check = list(finished), set(recheck)
    ready: list[int] = []
    if job.status == Status.CANCELING:
        with project_language():
            finished += map(Finished._make, db.query(_DROP_UNSTARTED, run_id=run_id, reason=_("The run was canceled.")))
    # A task that is ruled out, or whose family closes, counts as finished in the next round.
    while finished or to_check:
        to_check |= _mark_dependencies(finished)
        if failed := [task.id for task in finished if task.family_status == Status.ERROR and task.has_dependants]:
            to_check |= copies.of_error_branches(job, run_id, failed) if job.status != Status.CANCELING else set()
        readied, ruled_out = _check_dependencies(to_check)
        ready += readied
        finished, to_check = ruled_out + _close_families(run_id, finished), set()
    if not ready:
        closing.close_if_over(job.pk)
    return ready


def _mark_dependencies(finished: list[Finished]) -> set[int]:
    """Mark the dependencies on these tasks met or unmet. Returns the dependants."""
    by_status = defaultdict(list)
    for task in finished:
        if task.family_status and task.has_dependants:
            by_status[task.family_status].append(task.id)
    return {
        dependant
        for status, ids in by_status.items()
        for (dependant,) in db.query(_MARK_DEPENDENCIES, conditions=graph.CONDITIONS_MET[status], ids=db.id_array(ids))
    }


def _check_dependencies(task_ids: set[int]) -> tuple[list[int], list[Finished]]:
    """Make each waiting task Ready, rule it out or leave it waiting, as its dependencies demand.

    Returns the tasks that may now start, and those that have finished without starting.
    """
    if not task_ids:
        return [], []
    readied: list[int] = []
    ruled_out: list[Finished] = []
    for task_id, constraint, is_skipped, met, unmet, open_ in db.query(_DEPENDENCY_STATES, ids=db.id_array(task_ids)):
        verdict = graph.verdict(constraint, met=bool(met), unmet=bool(unmet), open_=bool(open_))
        if verdict == Status.READY and is_skipped:
            ruled_out += map(Finished._make, db.query(_PASS_OVER, task_id=task_id))
        elif verdict == Status.READY:
            readied.append(task_id)
        elif verdict == Status.DID_NOT_RUN:
            reason = graph.unmet_reason(*db.query(_UNMET, unmet=unmet)[0])
            ruled_out += map(Finished._make, db.query(_RULE_OUT, reason=reason, task_id=task_id))
    if readied:
        db.query(_MAKE_READY, ids=db.id_array(readied))
    return readied, ruled_out


def _close_families(run_id: int, finished: list[Finished]) -> list[Finished]:
    """Close the families that these tasks were the last of, and return the tasks that head them.

    A task whose own family is still open may close that family. Any other task may close its parent's.
    """
    heads = {task.parent_id if task.family_status else task.id for task in finished}
    if not (ids := [head for head in heads if head is not None]):
        return []
    return list(map(Finished._make, db.query(_CLOSE_FAMILIES, run=run_id, ids=db.id_array(ids))))
