"""A job's status and counts, for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from batchjobs.jobs.watching.waiting import why_job_waits
from batchjobs.kit.commands import english_count
from batchjobs.kit.text import first_of
from batchjobs.models import BatchJob, Status, TaskRun


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    job, run = BatchJob.objects.get(pk=status["id"]), status["run"]
    yield f"Job {job.pk}, {job}: {Status(status['status']).label}. {why_job_waits(job)}".strip()
    if run and run["id"]:
        tally = "".join(f", {name} {number:,}" for name, number in status["counts"].items())
        yield f"Run {run['id']}, for {run['date']}: {Status(run['status']).label}{tally}"
        for task in TaskRun.objects.filter(run_id=run["id"], replaced=False).defer("result").order_by("id"):
            attempts = english_count(task.attempt, "attempt")
            yield f"  {task.get_status_display():<10} {task.caption} ({attempts}) {task.reason}".rstrip()
    for label, name in (("Files", "files"), ("Pending requests", "requests")):
        if status[name]:
            yield f"{label}: {first_of(status[name], 20)}"
