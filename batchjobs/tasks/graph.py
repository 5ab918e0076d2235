"""The rules of dependencies and families. Nothing here uses the database."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.utils.translation import gettext, gettext_lazy

from batchjobs.kit.language import Words, project_language
from batchjobs.models import Condition, Constraint, Status

Task = TypeVar("Task", bound=Hashable)

# A family that was canceled, or didn't run, meets no condition.
CONDITIONS_MET: dict[str, list[str]] = {
    Status.ENDED: [Condition.FINISHED.value, Condition.FINISHED_OR_ERROR.value],
    Status.ERROR: [Condition.ERROR.value, Condition.FINISHED_OR_ERROR.value],
    Status.CANCELED: [],
    Status.DID_NOT_RUN: [],
}
# These are the reasons of a task that cannot run, by its condition and by what became of the task that it depends on.
_UNMET: dict[tuple[str, str], Words] = {
    (Condition.FINISHED, Status.ERROR): gettext_lazy("It needs “{task}” to finish, which failed."),
    (Condition.FINISHED, Status.CANCELED): gettext_lazy("It needs “{task}” to finish, which was canceled."),
    (Condition.FINISHED, Status.DID_NOT_RUN): gettext_lazy("It needs “{task}” to finish, which didn't run."),
    (Condition.ERROR, Status.ENDED): gettext_lazy("It needs “{task}” to fail, which finished."),
    (Condition.ERROR, Status.CANCELED): gettext_lazy("It needs “{task}” to fail, which was canceled."),
    (Condition.ERROR, Status.DID_NOT_RUN): gettext_lazy("It needs “{task}” to fail, which didn't run."),
    (Condition.FINISHED_OR_ERROR, Status.CANCELED): gettext_lazy(
        "It needs “{task}” to finish or fail, which was canceled."
    ),
    (Condition.FINISHED_OR_ERROR, Status.DID_NOT_RUN): gettext_lazy(
        "It needs “{task}” to finish or fail, which didn't run."
    ),
}
_UNMET_OTHERWISE = gettext_lazy("Its dependency on “{task}” was not met.")


def verdict(constraint: str, *, met: bool, unmet: bool, open_: bool) -> Status:
    """What becomes of a waiting task, given whether it has any met, unmet and undecided dependencies."""
    if constraint == Constraint.ANY and met:
        return Status.READY
    if unmet and (constraint == Constraint.ALL or not open_):
        return Status.DID_NOT_RUN
    return Status.WAITING if open_ else Status.READY


@project_language()
def unmet_reason(parent_caption: str, condition: str, outcome: str) -> str:
    return _UNMET.get((condition, outcome), _UNMET_OTHERWISE).format(task=parent_caption)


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
    refusal = gettext("The dependencies form a cycle, in which each waits for the next: {tasks}")
    return ValidationError(refusal.format(tasks=path))
