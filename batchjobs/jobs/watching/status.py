"""How far a job has come."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, Q, Sum
from django.utils.translation import pgettext, pgettext_lazy

from batchjobs.engine import hooks
from batchjobs.engine.hooks import Tally
from batchjobs.jobs import names
from batchjobs.kit import db
from batchjobs.kit.business_days import checked_date
from batchjobs.kit.text import number
from batchjobs.models import (
    ACTIVE,
    RUNNING,
    UNSTARTED,
    BatchJob,
    DoneDate,
    Progress,
    Run,
    RunFile,
    RunRequest,
    Status,
)
from batchjobs.scheduling import requests

MOST_REQUESTS = 1000
# These mark the names of the built-in counts, which `_shown` looks up at run time.
_OWN_COUNT_NAMES = (
    # Translators: The name of a count follows its number, as in "3 files delivered".
    pgettext_lazy("count", "files delivered"),
    pgettext_lazy("count", "file delivered"),
    pgettext_lazy("count", "runs deleted"),
    pgettext_lazy("count", "run deleted"),
    pgettext_lazy("count", "alerts, events and spent jobs deleted"),
    # Translators: This follows the number of times that a run found nothing to do.
    pgettext_lazy("count", "idle"),
)
_TASK_COLUMNS = ("caption", "status", "attempt", "result", "reason", "replaced")
_LIVE_COUNTS = """
SELECT run_id, key, sum(value::bigint)::bigint FROM batchjobs_taskrun, jsonb_each_text(counts)
WHERE run_id = ANY(:ids::bigint[]) GROUP BY run_id, key
"""


def job_status(
    job: names.JobRef, *, request: int | None = None, date: datetime.date | str | None = None
) -> dict[str, Any]:
    """Return the status of the job and its latest run, or that of one request or date. A run yet to start has no id."""
    job_id = names.find(job).pk
    pending = dict(requests.pending(job_id).values_list("pk", "is_urgent")[:MOST_REQUESTS])
    if (day := checked_date(date)) and request is not None:
        raise ValidationError("Name either a date or a request.")
    if day:
        status = _of_date(job_id, day)
    else:
        status = _of_latest_run(job_id, pending) if request is None else _of_request(job_id, request)
    run = Run.objects.filter(pk=(status["run"] or {}).get("id") or 0).first()
    files = list(RunFile.current(run.pk).values_list("name", flat=True)) if run else []
    return {"id": job_id, **status, "counts": counts_of(run) if run else {}, "files": files, "requests": list(pending)}


def _of_latest_run(job_id: int, pending: Mapping[int, bool]) -> dict[str, Any]:
    """Read the job, its latest run and that run's tasks in one statement, so that all are seen at the same instant.

    `pending` maps the id of each pending request to whether the request is urgent.
    """
    job = BatchJob.objects.filter(pk=job_id).order_by("last_run__tasks__id")
    task_columns = (f"last_run__tasks__{column}" for column in _TASK_COLUMNS)
    rows = list(job.values_list("status", "held", "last_run", "last_run__status", "last_run__date", *task_columns))
    status, held, run_id, run_status, day = rows[0][:5]
    if status not in ACTIVE and any(is_urgent or not held for is_urgent in pending.values()):
        # A requested run is about to start. A script that was shown the previous run would mistake it for the new one.
        return _without_run(Status.WAITING, None)
    run = {"id": run_id, "status": run_status, "date": str(day)} if run_id else None
    return {"status": status, "run": run, "tasks": _tasks(row[5:] for row in rows)}


def _of_request(job_id: int, request_id: int) -> dict[str, Any]:
    if not (request := RunRequest.objects.filter(job=job_id, pk=request_id).first()):
        raise ValidationError(f"Job {job_id} has no request {request_id}.")
    if status := _of_run(request.run_id or 0):
        return status
    # The run has been deleted, perhaps just now. Deleting a run stores its final status on the request.
    if request.run_id:
        request.refresh_from_db()
    return _without_run(request.final_status or Status.WAITING, request.date)


def _of_date(job_id: int, day: datetime.date) -> dict[str, Any]:
    # Requests are read first. One that starts in between is then seen as waiting, and never mistaken for an older run.
    is_requested = requests.pending(job_id).filter(date=day).exists()
    runs = Run.objects.filter(job=job_id, date=day).order_by("-pk").values_list("pk", flat=True)
    run_id = runs.filter(status__in=ACTIVE).first() or (None if is_requested else runs.first())
    if status := _of_run(run_id or 0):
        return status
    if is_requested or DoneDate.objects.filter(job=job_id, date=day).exists():
        return _without_run(Status.WAITING if is_requested else Status.ENDED, day)
    return {"status": str(Status.DID_NOT_RUN), "run": None, "tasks": []}


def _of_run(run_id: int) -> dict[str, Any] | None:
    run = Run.objects.filter(pk=run_id).order_by("tasks__id")
    if not (rows := list(run.values_list("status", "date", *(f"tasks__{column}" for column in _TASK_COLUMNS)))):
        return None
    status, day = rows[0][:2]
    return {
        "status": status,
        "run": {"id": run_id, "status": status, "date": str(day)},
        "tasks": _tasks(row[2:] for row in rows),
    }


def _without_run(status: str, day: datetime.date | None) -> dict[str, Any]:
    return {"status": str(status), "run": {"id": None, "status": str(status), "date": day and str(day)}, "tasks": []}


def _tasks(rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    return [
        {"caption": caption, "status": status, "attempts": attempts, "result": result, "reason": reason}
        for caption, status, attempts, result, reason, is_replaced in rows
        if status and not is_replaced
    ]


def counts_of(run: Run) -> dict[str, int]:
    return live_counts([run.pk])[run.pk] if run.status in ACTIVE else dict(run.counts)


def live_counts(run_ids: list[int]) -> dict[int, dict[str, int]]:
    """Return the counts of each run, summed from its tasks. An active run has not stored its own counts yet."""
    counts: dict[int, dict[str, int]] = {run_id: {} for run_id in run_ids}
    for run_id, name, total in db.query(_LIVE_COUNTS, ids=db.id_array(run_ids)):
        counts[run_id][name] = total
    return counts


def tally_for(counts: Mapping[str, int]) -> Tally | None:
    """Return the tally that has the most names in common with the counts, or None if no tally has any."""
    shared = {tally: len(counts.keys() & {tally.total, *tally.done}) for tally in hooks.tallies}
    matching = [tally for tally, in_common in shared.items() if in_common]
    return max(matching, key=lambda tally: shared[tally], default=None)


def counts_in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(each_count_in_words(counts).values())


def each_count_in_words(counts: Mapping[str, int]) -> dict[str, str]:
    """Map the name of each count that is shown to words such as "3 rows", in the order in which they are shown."""
    tally = tally_for(counts)
    first = (tally.total, *tally.done) if tally else ()
    unlisted = tally.unlisted if tally else ()
    in_order = dict.fromkeys([*first, *sorted(counts)])
    listed = (name for name in in_order if name in counts and name not in unlisted)
    return {name: f"{number(counts[name])} {_shown(_singular(name) if counts[name] == 1 else name)}" for name in listed}


def _shown(count_name: str) -> str:
    """Any app may translate the names of its counts, in the context "count". Other names are shown as they are."""
    return pgettext("count", count_name)


def _singular(count_name: str) -> str:
    return re.sub(r"^(row|file|run|record)s\b", r"\1", count_name)


def progress_of(run: Run) -> tuple[int, int, str]:
    """Return how much of the run is done, the total, and the unit of both in the reader's language.

    The figures come from the run's counts if a tally fits them, or else from the progress that the tasks report if all
    of them do, or else from the number of finished tasks.
    """
    counts = counts_of(run)
    if (tally := tally_for(counts)) and (total := tally.size(run.pk) if tally.size else counts.get(tally.total)):
        return sum(counts.get(name, 0) for name in tally.done), total, _shown(tally.total)
    reported = Progress.objects.filter(task__run=run, task__replaced=False, total__gt=0).aggregate(
        done=Sum("done"), total=Sum("total"), tasks=Count("*")
    )
    tasks = run.tasks.filter(replaced=False).aggregate(
        total=Count("*"), open=Count("pk", filter=Q(status__in=[*UNSTARTED, *RUNNING]))
    )
    if reported["tasks"] == tasks["total"] > 0:
        return reported["done"], reported["total"], pgettext("count", "steps")
    return tasks["total"] - tasks["open"], tasks["total"], pgettext("count", "tasks")
