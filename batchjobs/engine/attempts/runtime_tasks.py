"""Writing the tasks that a running task has added to its run."""

from django.utils.translation import ngettext

from batchjobs.engine.claiming.claimer import Claim
from batchjobs.engine.lifecycle import opening
from batchjobs.engine.lifecycle.advance import Finished, advance
from batchjobs.kit import db
from batchjobs.kit.text import number, quoted
from batchjobs.models import BatchJob, Runaway, Status, TaskRun
from batchjobs.models.lineage import circle_in
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks.runtime import RunHeader

MOST_TASKS = 200_000
# This is a prime, so that runs which take their ids in turns are all counted.
COUNT_EVERY = 251
_runs_found_too_large: set[int] = set()

# Lists the captions of the task and of the last few tasks that led to it, the oldest first.
_ANCESTORS = """
WITH RECURSIVE line AS (
    SELECT caption, parent_id, 1 AS place FROM batchjobs_taskrun WHERE id = :task
    UNION ALL
    SELECT t.caption, t.parent_id, place + 1 FROM line JOIN batchjobs_taskrun t ON t.id = line.parent_id
    WHERE place < 20
)
SELECT caption FROM line ORDER BY place DESC
"""
_MARK_HAS_DEPENDANTS = """
UPDATE batchjobs_taskrun SET has_dependants = true WHERE id = ANY(:ids::bigint[])
RETURNING id, NULL::bigint, true, family_status
"""


def write(header: RunHeader, claim: Claim) -> None:
    """Insert the new run-time tasks and their dependencies, in the transaction that has just passed the fence."""
    for task, pk in zip(header.saved, db.reserve_ids(TaskRun, len(header.saved)), strict=True):
        task.pk = pk
    _refuse_endless_run(header, claim)
    edges = header.saved_dependencies
    _insert(header, claim)
    if edges:
        opening.add_dependencies((task.pk, parent.pk, str(on)) for (task, parent), on in edges.items())
    if earlier := {parent.pk for _, parent in edges if parent.pk and parent not in header.saved}:
        # The new tasks depend on earlier ones, which may be finishing right now. Updating the earlier rows settles that
        # race: each of those tasks has either finished by now, or will see that it has dependants.
        finished = map(Finished._make, db.query(_MARK_HAS_DEPENDANTS, ids=db.id_array(earlier)))
        advance(BatchJob.locked(claim.job_id), claim.run_id, finished)
    wake(Topic.TASKS)


def _refuse_endless_run(header: RunHeader, claim: Claim) -> None:
    """Counting a run's tasks is slow, so it is done only now and then until the run has been found too large."""
    is_time_to_count = any(task.pk and task.pk % COUNT_EVERY == 0 for task in header.saved)
    if not (is_time_to_count or claim.run_id in _runs_found_too_large):
        return
    if TaskRun.objects.filter(run=claim.run_id).count() + len(header.saved) > MOST_TASKS:
        _runs_found_too_large.add(claim.run_id)
        path = [quoted(caption) for (caption,) in db.query(_ANCESTORS, task=claim.id)] + [
            f"“{next(iter(header.saved))}”"
        ]
        refusal = ngettext(
            "A run may have {count} task. In this one, each of these adds the next: {tasks}.",
            "A run may have {count} tasks. In this one, each of these adds the next: {tasks}.",
            MOST_TASKS,
        )
        raise Runaway(refusal.format(count=number(MOST_TASKS), tasks=circle_in(path)))


def _insert(header: RunHeader, claim: Claim) -> None:
    waiting = {task for task, _ in header.saved_dependencies}
    waited_for = {parent for _, parent in header.saved_dependencies}
    with_children = {task.parent for task in header.saved}
    inherited = {"run_id": claim.run_id, "group_id": claim.group_id, "priority": claim.priority, "ready_at": db.now()}
    rows = [
        {
            **columns,
            **inherited,
            "params": db.to_json(columns["params"]),
            "id": task.pk,
            "parent_id": task.parent and task.parent.pk,
            "status": (Status.WAITING if task in waiting else Status.READY).value,
            "has_children": task in with_children,
            "has_dependants": task in waited_for,
        }
        for task, columns in header.saved.items()
    ]
    db.copy_rows(TaskRun, list(rows[0]), (list(row.values()) for row in rows))
