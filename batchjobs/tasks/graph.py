"""The rules of dependencies and families. Nothing here uses the database."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import TypeVar

from django.core.exceptions import ValidationError

from batchjobs.models import Condition, Constraint, Status

Task = TypeVar("Task", bound=Hashable)

# A family that was canceled, or didn't run, meets no condition.
CONDITIONS_MET: dict[str, list[str]] = {
    Status.ENDED: [Condition.FINISHED.value, Condition.FINISHED_OR_ERROR.value],
    Status.ERROR: [Condition.ERROR.value, Condition.FINISHED_OR_ERROR.value],
    Status.CANCELED: [],
    Status.DID_NOT_RUN: [],
}
_NEEDS = {
    Condition.FINISHED: "to finish",
    Condition.ERROR: "to fail",
    Condition.FINISHED_OR_ERROR: "to finish or fail",
}
_DID = {
    Status.ENDED: "finished",
    Status.ERROR: "failed",
    Status.CANCELED: "was canceled",
    Status.DID_NOT_RUN: "didn't run",
}


def verdict(constraint: str, *, met: bool, unmet: bool, open_: bool) -> Status:
    """What becomes of a waiting task, given whether it has any met, unmet and undecided dependencies."""
    if constraint == Constraint.ANY and met:
        return Status.READY
    if unmet and (constraint == Constraint.ALL or not open_):
        return Status.DID_NOT_RUN
    return Status.WAITING if open_ else Status.READY


def unmet_reason(parent_caption: str, condition: str, outcome: str) -> str:
    return f"It needs “{parent_caption}” {_NEEDS[Condition(condition)]}, which {_DID[Status(outcome)]}."


def find_cycle(dependencies: Iterable[tuple[Task, Task]], families: Iterable[tuple[Task, Task]] = ()) -> list[Task]:
    """Return a cycle of tasks in which each waits for the next and the last is the first, or else an empty list.

    `dependencies` are (task, the task it runs after). `families` are (run-time task, the task it was added from).
    """
    waits_for: dict[tuple[Task, str], list[tuple[Task, str]]] = defaultdict(list)
    for task, parent in dependencies:
        waits_for[task, "start"].append((parent, "end"))
        waits_for[task, "end"].append((task, "start"))
    for member, head in families:
        waits_for[head, "end"].append((member, "end"))
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        path = [task for task, _ in groupby(task for task, _ in reversed(error.args[1]))]
        return path if len(path) > 1 else [path[0], path[0]]
    return []


def cycle_refusal(cycle: Iterable[object]) -> ValidationError:
    path = " → ".join(map(str, cycle))
    return ValidationError(f"The dependencies form a cycle, in which each waits for the next: {path}")
