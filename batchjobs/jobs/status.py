"""How far a job has come."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Count, Q, Sum

from batchjobs.engine import hooks
from batchjobs.engine.hooks import Tally
from batchjobs.kit import db
from batchjobs.models import (
    ACTIVE,
    RUNNING,
    UNSTARTED,
    BatchJob,
    Progress,
    Run,
)

_LIVE_COUNTS = """
SELECT run_id, key, sum(value::bigint)::bigint FROM batchjobs_taskrun, jsonb_each_text(counts)
WHERE run_id = ANY(%s::bigint[]) GROUP BY run_id, key
"""


def job_status(job_id: int) -> dict[str, Any]:
    """One statement, so that the job, its run and its tasks are seen at the same instant."""
    of_task = ("last_run__tasks__caption", "last_run__tasks__status", "last_run__tasks__attempt")
    job = BatchJob.objects.filter(pk=job_id).order_by("last_run__tasks__id")
    if not (rows := list(job.values_list("status", "last_run", "last_run__status", *of_task))):
        raise BatchJob.DoesNotExist(f"There is no job {job_id}.")
    status, run_id, run_status, *_ = rows[0]
    return {
        "id": job_id,
        "status": status,
        "run": {"id": run_id, "status": run_status} if run_id else None,
        "tasks": [
            {"caption": caption, "status": task_status, "attempts": attempts}
            for *_, caption, task_status, attempts in rows
            if task_status
        ],
    }


def counts_of(run: Run) -> dict[str, int]:
    return live_counts([run.pk])[run.pk] if run.status in ACTIVE else dict(run.counts)


def live_counts(run_ids: list[int]) -> dict[int, dict[str, int]]:
    """Summed from the tasks, since a run that is still active has none of its own."""
    counts: dict[int, dict[str, int]] = {run_id: {} for run_id in run_ids}
    for run_id, name, total in db.query(_LIVE_COUNTS, [db.id_array(run_ids)]):
        counts[run_id][name] = total
    return counts


def tally_for(counts: Mapping[str, int]) -> Tally | None:
    shared = {tally: len(counts.keys() & {tally.total, *tally.done}) for tally in hooks.tallies}
    return max(filter(shared.get, shared), key=shared.__getitem__, default=None)


def counts_in_words(counts: Mapping[str, int]) -> str:
    first, unlisted = ((tally.total, *tally.done), tally.unlisted) if (tally := tally_for(counts)) else ((), ())
    names = dict.fromkeys([*first, *sorted(counts)])
    return ", ".join(f"{counts[name]:,} {name}" for name in names if name in counts and name not in unlisted)


def progress_of(run: Run) -> tuple[int, int, str]:
    """Done, total and their unit: by a tally of its counts, else what its tasks report, else the tasks themselves."""
    counts = counts_of(run)
    if (tally := tally_for(counts)) and (total := tally.size(run.pk) if tally.size else counts.get(tally.total)):
        return sum(counts.get(name, 0) for name in tally.done), total, tally.total
    reported = Progress.objects.filter(task__run=run, total__gt=0).aggregate(
        done=Sum("done"), total=Sum("total"), tasks=Count("*")
    )
    tasks = run.tasks.aggregate(total=Count("*"), open=Count("pk", filter=Q(status__in=[*UNSTARTED, *RUNNING])))
    if reported["tasks"] == tasks["total"] > 0:
        return reported["done"], reported["total"], "steps"
    return tasks["total"] - tasks["open"], tasks["total"], "tasks"
