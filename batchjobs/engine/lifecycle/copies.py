"""Running finished tasks afresh. Each is replaced by a copy, so that its attempts, result and files stay as history.

The caller holds the job's lock.
"""

from collections.abc import Collection

from django.db.models.functions import Now

from batchjobs.engine.lifecycle.present_definition import SETTINGS, PresentDefinition
from batchjobs.kit import db
from batchjobs.models import BatchJob, Condition, RunDependency, Status, TaskRun
from batchjobs.tasks import graph

_COPIED = (*SETTINGS, "run_id", "parent_id", "definition_id", "group_id", "priority", "has_dependants", "is_only_task")
# Marks the tasks as replaced, with all the run-time tasks that they have added.
_REPLACE = """
WITH RECURSIVE family(id) AS (
    SELECT unnest(:ids::bigint[])
    UNION ALL
    SELECT member.id FROM family, LATERAL (
        SELECT id FROM batchjobs_taskrun WHERE run_id = :run AND parent_id = family.id
        OFFSET 0 /* do not flatten */) member
)
UPDATE batchjobs_taskrun SET replaced = true WHERE id = ANY(ARRAY(SELECT id FROM family))
"""


def replace(job: BatchJob, run_id: int, task_ids: Collection[int]) -> set[int]:
    """Put a waiting copy in the place of each task, by the present definition, and return the copies' ids."""
    present = PresentDefinition(job, run_id)
    originals = list(db.with_ids(TaskRun.objects.all(), sorted(task_ids)).defer("result").order_by("pk"))
    copy_ids = dict(zip(sorted(task_ids), db.reserve_ids(TaskRun, len(task_ids)), strict=True))
    TaskRun.objects.bulk_create(
        TaskRun(
            **{name: getattr(task, name) for name in _COPIED} | ({} if task.parent_id else present.changes_to(task)),
            pk=copy_ids[task.pk],
            status=Status.WAITING,
            attempt=task.attempt,
        )
        for task in originals
    )
    edges = []
    for edge in (
        RunDependency.objects.filter(task__in=task_ids).select_related("depends_on").defer("depends_on__result")
    ):
        outcome = "" if edge.depends_on_id in copy_ids else edge.depends_on.family_status
        state = "open" if not outcome else "met" if edge.condition in graph.CONDITIONS_MET[outcome] else "unmet"
        edges.append(
            (copy_ids[edge.task_id], copy_ids.get(edge.depends_on_id, edge.depends_on_id), edge.condition, state)
        )
    db.copy_rows(RunDependency, ["task_id", "depends_on_id", "condition", "state"], edges)
    db.query(_REPLACE, ids=db.id_array(task_ids), run=run_id)
    unfinished = TaskRun.objects.filter(run=run_id, replaced=True, family_status="")
    unfinished.filter(status=Status.WAITING).update(status=Status.DID_NOT_RUN, reason="", ended_at=Now())
    unfinished.update(family_status=Status.DID_NOT_RUN)
    return set(copy_ids.values())


def of_error_branches(job: BatchJob, run_id: int, failed_ids: list[int]) -> set[int]:
    """Copy the job's tasks that have run on an earlier error of these tasks, and those that follow only from them."""
    finished = {"task__replaced": False, "task__parent": None, "task__status": Status.ENDED}
    on_error = RunDependency.objects.filter(depends_on__in=failed_ids, condition=Condition.ERROR, **finished)
    if not (branch := set(on_error.filter(task__run__resumes__gt=0).values_list("task", flat=True))):
        return set()
    parents: dict[int, set[int]] = {}
    for task_id, parent_id in RunDependency.objects.filter(task__run=run_id, **finished).values_list(
        "task", "depends_on"
    ):
        parents.setdefault(task_id, set()).add(parent_id)
    while further := {task_id for task_id in parents.keys() - branch if parents[task_id] <= branch}:
        branch |= further
    return replace(job, run_id, branch)
