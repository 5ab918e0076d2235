"""How far a job has come."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, Q, Sum

from batchjobs.engine import hooks
from batchjobs.engine.hooks import Tally
from batchjobs.jobs import names
from batchjobs.kit import db
from batchjobs.models import (
    ACTIVE,
    RUNNING,
    UNSTARTED,
    BatchJob,
    Progress,
    Run,
    RunFile,
    RunRequest,
    Status,
)
from batchjobs.scheduling import requests

MOST_REQUESTS = 1000
_OF_TASK = ("caption", "status", "attempt", "result")
_LIVE_COUNTS = """
SELECT run_id, key, sum(value::bigint)::bigint FROM batchjobs_taskrun, jsonb_each_text(counts)
WHERE run_id = ANY(:ids::bigint[]) GROUP BY run_id, key
"""


def job_status(job: names.JobRef, *, request: int | None = None) -> dict[str, Any]:
    """Of the job and its latest run, or of the run of one request. A run that is yet to start has no id."""
    job_id = names.find(job).pk
    pending = dict(requests.pending(job_id).values_list("pk", "is_urgent")[:MOST_REQUESTS])
    status = _of_latest_run(job_id, pending) if request is None else _of_request(job_id, request)
    run = Run.objects.filter(pk=(status["run"] or {}).get("id") or 0).first()
    files = list(RunFile.of_run(run.pk).values_list("name", flat=True)) if run else []
    return {"id": job_id, **status, "counts": counts_of(run) if run else {}, "files": files, "requests": list(pending)}


def _of_latest_run(job_id: int, pending: Mapping[int, bool]) -> dict[str, Any]:
    """One statement, so that the job, its run and its tasks are seen at the same instant."""
    job = BatchJob.objects.filter(pk=job_id).order_by("last_run__tasks__id")
    of_task = (f"last_run__tasks__{column}" for column in _OF_TASK)
    rows = list(job.values_list("status", "held", "last_run", "last_run__status", *of_task))
    status, held, run_id, run_status = rows[0][:4]
    if status not in ACTIVE and any(is_urgent or not held for is_urgent in pending.values()):
        return _without_run(Status.WAITING)  # or a script would take the old outcome for the new
    run = {"id": run_id, "status": run_status} if run_id else None
    return {"status": status, "run": run, "tasks": _tasks(row[4:] for row in rows)}


def _of_request(job_id: int, request_id: int) -> dict[str, Any]:
    if not (request := RunRequest.objects.filter(job=job_id, pk=request_id).first()):
        raise ValidationError(f"Job {job_id} has no request {request_id}.")
    run = Run.objects.filter(pk=request.run_id or 0).order_by("tasks__id")
    if rows := list(run.values_list("status", *(f"tasks__{column}" for column in _OF_TASK))):
        status = rows[0][0]
        return {
            "status": status,
            "run": {"id": request.run_id, "status": status},
            "tasks": _tasks(row[1:] for row in rows),
        }
    if request.run_id:  # it has been pruned, perhaps just now
        request.refresh_from_db()
    return _without_run(request.final_status or Status.WAITING)


def _without_run(status: str) -> dict[str, Any]:
    return {"status": str(status), "run": {"id": None, "status": str(status)}, "tasks": []}


def _tasks(rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    return [
        {"caption": caption, "status": status, "attempts": attempts, "result": result}
        for caption, status, attempts, result in rows
        if status
    ]


def counts_of(run: Run) -> dict[str, int]:
    return live_counts([run.pk])[run.pk] if run.status in ACTIVE else dict(run.counts)


def live_counts(run_ids: list[int]) -> dict[int, dict[str, int]]:
    """Summed from the tasks, since a run that is still active has none of its own."""
    counts: dict[int, dict[str, int]] = {run_id: {} for run_id in run_ids}
    for run_id, name, total in db.query(_LIVE_COUNTS, ids=db.id_array(run_ids)):
        counts[run_id][name] = total
    return counts


def tally_for(counts: Mapping[str, int]) -> Tally | None:
    shared = {tally: len(counts.keys() & {tally.total, *tally.done}) for tally in hooks.tallies}
    return max(filter(shared.get, shared), key=shared.__getitem__, default=None)


def counts_in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(each_count_in_words(counts).values())


def each_count_in_words(counts: Mapping[str, int]) -> dict[str, str]:
    """By the name of each count that is shown, in the order in which they are."""
    first, unlisted = ((tally.total, *tally.done), tally.unlisted) if (tally := tally_for(counts)) else ((), ())
    in_order = dict.fromkeys([*first, *sorted(counts)])
    listed = (name for name in in_order if name in counts and name not in unlisted)
    return {name: f"{counts[name]:,} {_singular(name) if counts[name] == 1 else name}" for name in listed}


def _singular(count_name: str) -> str:
    return re.sub(r"^(row|file|run|record)s\b", r"\1", count_name)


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
