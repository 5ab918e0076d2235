"""Opening a finished run again. The caller holds the job's lock."""

from batchjobs import registry
from batchjobs.models import RunDependency, TaskRun
from batchjobs.states import MOVES, Status

REPLACED = "Replaced when the run was resumed."


def reopen(run_id: int) -> set[int]:
    """Returns the tasks that wait again."""
    tasks = TaskRun.objects.filter(run_id=run_id)
    parents: dict[int, int | None] = {}
    waiting, replanning, reopened = set(), set(), set()
    replaced: list[int] = []
    # A run-time task's id is higher than its parent's.
    columns = ("pk", "parent_id", "name", "status", "family_status", "reason")
    for pk, parent_id, name, status, family_status, reason in tasks.order_by("pk").values_list(*columns):
        parents[pk] = parent_id
        unfinished = status in MOVES["task: resume"]
        if parent_id in replanning:
            replanning.add(pk)
            replaced += [pk] if unfinished or family_status != status else []
        elif reason == REPLACED:
            continue
        elif family_status != Status.ENDED and getattr(registry.tasks.get(name), "replans", False):
            replanning.add(pk)
            waiting.add(pk)
        elif unfinished:
            waiting.add(pk)
    for pk in waiting:
        member: int | None = pk
        while member is not None and member not in reopened:
            reopened.add(member)
            member = parents[member]
    tasks.filter(pk__in=replaced).update(family_status=Status.DID_NOT_RUN)
    tasks.filter(pk__in=replaced, status__in=MOVES["task: resume"]).update(status=Status.DID_NOT_RUN, reason=REPLACED)
    tasks.filter(pk__in=reopened).update(family_status="")
    tasks.filter(pk__in=waiting).update(
        status=Status.WAITING, reason="", ended_at=None, failures=0, crashes=0, contentions=0
    )
    RunDependency.objects.filter(depends_on__in=reopened).update(state=RunDependency.State.OPEN)
    return waiting
