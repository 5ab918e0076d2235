"""Laying out graphs: the dependencies of a job or a run, and the triggers between jobs."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from django.db.models import Count
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext, pgettext_lazy

from batchjobs.kit.actors import Actor
from batchjobs.kit.html import look
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from batchjobs.models import BatchJob, Dependency, Run, RunDependency, Status, TaskRun, Trigger

MOST_NODES = 150
MOST_UNFOLDED = 8
WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN = 190, 44, 110, 14, 10
_LABELS = {
    # Translators: The task adds other tasks while it runs. All these labels have room for about 16 characters.
    "adds": pgettext_lazy("arrow in a graph", "adds"),
    # Translators: The job starts when the event is raised.
    "raised": pgettext_lazy("arrow in a graph", "raised"),
    # Translators: The next one starts when this one has succeeded.
    "finished": pgettext_lazy("arrow in a graph", "finished"),
    "error": pgettext_lazy("arrow in a graph", "on error"),
    # Translators: The next one starts whether this one succeeds or fails.
    "finished_or_error": pgettext_lazy("arrow in a graph", "either way"),
    "all_finished": pgettext_lazy("arrow in a graph", "all finished"),
    "all_error": pgettext_lazy("arrow in a graph", "all failed"),
    "all_finished_or_error": pgettext_lazy("arrow in a graph", "all, either way"),
}
# A family of more than MOST_UNFOLDED run-time tasks is folded into one node. That node shows the first of these
# statuses that any of its tasks has.
_URGENCY = (
    Status.ERROR,
    Status.EXECUTING,
    Status.CANCELING,
    Status.READY,
    Status.WAITING,
    Status.CANCELED,
    Status.ENDED,
    Status.DID_NOT_RUN,
)


@dataclass
class Node:
    title: str
    status: str
    detail: str
    url: str = ""
    x: int = 0
    y: int = 0

    @property
    def short_title(self) -> str:
        return Truncator(self.title).chars(26)

    @property
    def look(self) -> tuple[str, str]:
        return look(self.status) if self.status else ("busy", "")


def of_job(job: BatchJob, *, may_edit: bool) -> dict[str, Any] | None:
    """Lay out the job's tasks as they are defined. Returns None if there is too much to draw."""
    tasks = list(job.tasks.all()[: MOST_NODES + 1])
    if len(tasks) > MOST_NODES:
        return None
    nodes = {
        task.pk: Node(task.caption, "", "", admin_url("batchjobs_batchjob_task", job.pk, task.pk) if may_edit else "")
        for task in tasks
    }
    return _draw(nodes, list(Dependency.objects.filter(task__job=job).values_list("depends_on", "task", "condition")))


def of_run(run: Run) -> dict[str, Any] | None:
    """Lay out the run's tasks with their statuses. Returns None if there is too much to draw."""
    tasks = list(run.tasks.filter(parent=None, replaced=False).order_by("id")[: MOST_NODES + 1])
    if len(tasks) > MOST_NODES:
        return None
    nodes: dict[Any, Node] = {}
    edges: list[tuple[Any, Any, str]] = []
    families = _families(run)
    unfolded = [parent for parent, tally in families.items() if tally.total() <= MOST_UNFOLDED]
    children = defaultdict(list)
    for child in run.tasks.filter(parent__in=unfolded[:MOST_NODES]).order_by("id"):
        children[child.parent_id].append(child)
    # The list grows during the loop, as the run-time tasks of small families are added.
    for task in tasks:
        nodes[task.pk] = Node(
            task.caption,
            task.status,
            pgettext("status", "Skipped") if task.is_skipped else task.get_status_display(),
            admin_url("batchjobs_taskrun_change", task.pk),
        )
        if children[task.pk] and len(tasks) < MOST_NODES:
            tasks += children[task.pk]
            edges += [(task.pk, child.pk, "adds") for child in children[task.pk]]
        elif tally := families.get(task.pk):
            status = next(status for status in _URGENCY if tally[status])
            title = ngettext("{count} run-time task", "{count} run-time tasks", tally.total())
            detail = _("{status}: {count}").format(status=status.label, count=number(tally[status]))
            listed = admin_url("batchjobs_taskrun_changelist")
            nodes["folded", task.pk] = Node(
                title.format(count=number(tally.total())), status, detail, f"{listed}?run={run.pk}"
            )
            edges.append((task.pk, ("folded", task.pk), "adds"))
    ids = [task.pk for task in tasks]
    edges += RunDependency.objects.filter(task__in=ids, depends_on__in=ids).values_list(
        "depends_on", "task", "condition"
    )
    return _draw(nodes, edges)


def of_triggers(user: Any) -> dict[str, Any] | None:
    """Lay out the triggers that the user may see. Returns None if there is too much to draw."""
    seen = within_reach(Trigger.objects.all(), Actor.of(user))
    rows = list(seen.select_related("job", "after").order_by("job", "pk")[: MOST_NODES * 4 + 1])
    sizes = Counter((row.job_id, row.number) for row in rows)
    nodes: dict[Any, Node] = {}
    edges: list[tuple[Any, Any, str]] = []
    for row in rows:
        for job in filter(None, [row.after, row.job]):
            url = admin_url("batchjobs_batchjob_change", job.pk)
            nodes[job.pk] = Node(job.caption, job.status, job.get_status_display(), url)
        if row.event:
            nodes[row.event] = Node(row.event, "event", _("Event"))
        together = "all_" if sizes[row.job_id, row.number] > 1 else ""
        edges.append((row.event or row.after_id, row.job_id, together + (row.condition or "raised")))
    return _draw(nodes, edges) if len(rows) <= MOST_NODES * 4 else None


def _draw(nodes: dict[Any, Node], edges: list[tuple[Any, Any, str]]) -> dict[str, Any]:
    _place(nodes, edges)
    arriving = defaultdict(set)
    for _source, target, kind in edges:
        arriving[target].add(kind)
    return {
        "nodes": list(nodes.values()),
        "edges": [
            _curve(nodes[source], nodes[target], kind, sorted(arriving[target])) for source, target, kind in edges
        ],
        "width": max((node.x for node in nodes.values()), default=0) + WIDTH + MARGIN,
        "height": max((node.y for node in nodes.values()), default=0) + HEIGHT + MARGIN,
        "node_width": WIDTH,
        "node_height": HEIGHT,
    }


def _families(run: Run) -> dict[int, Counter[str]]:
    families: dict[int, Counter[str]] = defaultdict(Counter)
    members = TaskRun.objects.filter(run=run).exclude(parent=None).values_list("parent", "status")
    for parent, status, count in members.annotate(number=Count("*")).order_by("parent")[: MOST_NODES * 20]:
        families[parent][status] = count
    return families


def _place(nodes: dict[Any, Node], edges: list[tuple[Any, Any, str]]) -> None:
    """Set each node's position: one column after its rightmost parent, and near its parents' height."""
    parents: dict[Any, list[Any]] = {key: [] for key in nodes}
    for source, target, _kind in edges:
        parents[target].append(source)
    columns: dict[Any, int] = {}
    for key in TopologicalSorter(parents).static_order():
        columns[key] = 1 + max((columns[parent] for parent in parents[key]), default=-1)
    rows: dict[Any, int] = {}
    taken: dict[int, set[int]] = defaultdict(set)
    for key in sorted(nodes, key=lambda key: columns[key]):
        row = min((rows[parent] for parent in parents[key]), default=0)
        # An edge that skips columns keeps its row free in them, so that it passes behind no node.
        crossed = range(min((columns[parent] + 1 for parent in parents[key]), default=0), columns[key] + 1)
        while any(row in taken[column] for column in crossed):
            row += 1
        for column in crossed:
            taken[column].add(row)
        rows[key] = row
        nodes[key].x, nodes[key].y = MARGIN + columns[key] * (WIDTH + GAP_X), MARGIN + row * (HEIGHT + GAP_Y)


def _curve(source: Node, target: Node, kind: str, kinds: list[str]) -> dict[str, Any]:
    """Each kind of edge arrives at a height of its own, so that their labels stay apart."""
    x1, y1, x2 = source.x + WIDTH, source.y + HEIGHT // 2, target.x
    y2 = target.y + HEIGHT // 2 + 8 * (2 * kinds.index(kind) - len(kinds) + 1)
    bend = x1 + GAP_X // 3
    path = f"M{x1} {y1} C{bend} {y1} {x1} {y2} {bend} {y2} H{x2}"
    return {"path": path, "kind": kind, "label": _LABELS.get(kind, kind), "x": x1 + GAP_X - 12, "y": y2 - 5}
