"""What is left of each job's tasks, and how long each is expected to take."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from django.db.models import F

from batchjobs.jobs import sign_offs
from batchjobs.jobs.forecast import obstacles
from batchjobs.jobs.forecast.obstacles import Obstacle
from batchjobs.jobs.forecast.simulation import Step
from batchjobs.kit import db
from batchjobs.models import RUNNING, BatchTask, Condition, Dependency, RunDependency, RunRequest, Status, TaskRun

GOOD_RUNS = 10
# For each task of these jobs, the median time that it took in their last good runs, with its run-time tasks, and the
# median number of threads that it kept busy meanwhile.
_USUAL = """
SELECT t.definition_id, t.name, percentile_cont(0.5) WITHIN GROUP (ORDER BY took),
    percentile_cont(0.5) WITHIN GROUP (ORDER BY busy / nullif(took, 0))
FROM unnest(:jobs::bigint[]) job(id), LATERAL (
    SELECT id FROM batchjobs_run WHERE job_id = job.id AND status || '' /* hide from index */ = 'ended'
    ORDER BY job_id DESC, id DESC LIMIT :runs
) run, LATERAL (
    SELECT id, definition_id, name, started_at, ended_at, idle, has_children FROM batchjobs_taskrun
    WHERE run_id = run.id AND parent_id IS NULL AND status = 'ended' AND NOT replaced AND NOT is_skipped
    OFFSET 0 /* do not flatten */
) t, LATERAL (
    SELECT extract(epoch FROM greatest(max(c.ended_at), t.ended_at) - t.started_at - coalesce(t.idle, '0'))::float8
            AS took,
        extract(epoch FROM sum(c.ended_at - c.started_at))::float8 AS busy
    FROM batchjobs_taskrun c WHERE t.has_children AND c.run_id = run.id AND c.parent_id = t.id
) family
GROUP BY t.definition_id, t.name
"""


class Remainder(NamedTuple):
    steps: list[Step]
    # Why the time that they take cannot be known, if it cannot.
    obstacle: Obstacle | None


class Steps:
    """Reads the tasks of all these jobs, and of their active and failed runs, at once."""

    def __init__(self, job_ids: list[int], active: list[int], failed: list[int], now: datetime) -> None:
        self._now = now
        found = db.fetch_by_index(_USUAL, jobs=db.id_array(job_ids), runs=GOOD_RUNS)
        self._usual = {(pk, name): (seconds, max(round(threads or 1), 1)) for pk, name, seconds, threads in found}
        defined = db.with_ids(BatchTask.objects.all(), job_ids, "job_id")
        self._of_job = _grouped(defined.values("id", "job_id", "name", "caption", definition_id=F("id")), "job_id")
        own = TaskRun.objects.filter(parent=None, replaced=False)
        unfinished = db.with_ids(own.filter(family_status=""), active, "run_id")
        to_mend = db.with_ids(own.exclude(family_status=Status.ENDED), failed, "run_id")
        columns = ("id", "run_id", "definition_id", "name", "caption", "status", "started_at", "ready_at", "idle")
        self._of_run = _grouped(unfinished.values(*columns, "is_skipped"), "run_id")
        self._of_run.update(_grouped(to_mend.values(*columns[:5]), "run_id"))
        signing = RunRequest.objects.filter(is_awaited=True, run_id__in=sign_offs.waiting().values("run"))
        self._calling_a_person = set(signing.values_list("caller_id", flat=True))
        edge = ("task_id", "depends_on_id", "condition")
        self._edges = _grouped(Dependency.objects.filter(task__in=defined.values("pk")).values(*edge), "task_id")
        tasks = (task for of_run in self._of_run.values() for task in of_run)
        unstarted = sorted(task["id"] for task in tasks if task.get("status", Status.WAITING) == Status.WAITING)
        waiting = db.with_ids(RunDependency.objects.all(), unstarted, "task_id")
        self._run_edges = _grouped(waiting.values(*edge), "task_id")

    def of_next_run(self, job_id: int) -> Remainder:
        return self._remainder(self._of_job[job_id], self._edges)

    def of_run(self, run_id: int) -> Remainder:
        return self._remainder(self._of_run[run_id], self._run_edges)

    def _remainder(self, tasks: list[Any], edges: dict[int, list[Any]]) -> Remainder:
        by_id = {task["id"]: task for task in tasks}
        parents = {pk: [edge for edge in edges[pk] if edge["depends_on_id"] in by_id] for pk in by_id}
        order = TopologicalSorter({pk: [edge["depends_on_id"] for edge in parents[pk]] for pk in by_id}).static_order()
        steps: dict[int, Step] = {}
        # The forecast is of a good run, in which the tasks that run on an error do not.
        unlikely: set[int] = set()
        unknowns: list[Obstacle] = []
        for pk in order:
            task = by_id[pk]
            on_error = [
                edge["condition"] == Condition.ERROR or edge["depends_on_id"] in unlikely for edge in parents[pk]
            ]
            steps[pk] = step = Step(0, 0, after=[steps[edge["depends_on_id"]] for edge in parents[pk]])
            if on_error and all(on_error):
                unlikely.add(pk)
            elif task["name"] == sign_offs.TASK:
                unknowns.insert(0, obstacles.SIGN_OFF.about(task=task["caption"]))
            elif "run_id" in task and task["id"] in self._calling_a_person:
                unknowns.insert(0, obstacles.CALLED_SIGN_OFF.about(task=task["caption"]))
            elif usual := self._usual.get((task["definition_id"], task["name"])):
                self._fill_in(step, task, *usual)
            elif not task.get("is_skipped"):
                unknowns.append(obstacles.NO_HISTORY.about(task=task["caption"]))
        return Remainder(list(steps.values()), unknowns[0] if unknowns else None)

    def _fill_in(self, step: Step, task: Any, seconds: float, threads: int) -> None:
        if task.get("is_skipped"):
            return
        step.seconds, step.threads = seconds, threads
        # A task that has Ended is listed here only while its run-time tasks go on.
        step.is_running = task.get("status") in (*RUNNING, Status.ENDED, Status.ERROR)
        if step.is_running and task["started_at"]:
            elapsed = self._now - task["started_at"] - (task["idle"] or timedelta(0))
            step.seconds = max(seconds - elapsed.total_seconds(), 0)
        elif task.get("status") == Status.READY:
            step.not_before = task["ready_at"]


def _grouped(rows: Iterable[Any], key: str) -> dict[int, list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups
