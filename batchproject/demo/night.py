"""A nightly chain with a week behind it. One night was missed, and tonight's is late because a load has failed."""

import time
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from batchjobs.api import After, Alerts, BatchHeader, Recurrence, TaskContext, batch_task, run_job_now
from batchjobs.kit import business_days
from batchjobs.models import Attempt, BatchJob, Run, RunRequest, TaskRun

NIGHTS_BEHIND, MISSED_NIGHT = 7, 3
# The history pretends that the tasks took this many minutes.
USUAL_MINUTES = {"Load the tills": 12, "Load the web shop": 50, "Value the stock": 35, "Write the report": 30}


@batch_task(name="demo.nightly", listed=False)
def nightly(ctx: TaskContext, tonight: str, trouble: str = "", seconds: int = 0) -> None:
    """Stands in for real work. Only tonight does it take any time, or meet its trouble once."""
    if str(ctx.business_date) != tonight:
        return
    if trouble and ctx.attempt == 1:
        raise ConnectionError(trouble)
    for done in range(seconds):
        time.sleep(1)
        ctx.progress(done + 1, seconds)


@transaction.atomic
def start_the_week(user: Any) -> None:
    """Tonight began two hours ago, whenever the demo is started, and its report is due in an hour."""
    began = timezone.now().replace(second=0, microsecond=0) - timedelta(hours=2)
    tonight = business_days.date_at(began, business_days.project_zone())
    every_night = Recurrence(unit="day", start=began - timedelta(days=NIGHTS_BEHIND))

    def header_of(caption: str, name: str, **tasks: dict[str, Any]) -> BatchHeader:
        header = BatchHeader(caption, name=name, owner=user, on_error="hold")
        header.alerts, earlier = Alerts(error=True), None
        for title, params in tasks.items():
            task = header.add_task(nightly, params={"tonight": str(tonight), **params}, caption=title)
            if earlier:
                header.add_dependency(task, earlier)
            earlier = task
        return header

    trouble = {"trouble": "The web shop did not answer. It is usually back within minutes.", "seconds": 5}
    sales = header_of("Load sales", "sales", **{"Load the tills": {}, "Load the web shop": trouble})
    stock = header_of("Value the stock", "stock", **{"Value the stock": {}})
    report = header_of("Morning report", "morning-report", **{"Write the report": {"seconds": 60}})
    sales.recurrence = stock.recurrence = every_night
    report.triggers, report.deadline = (
        [After("sales", "stock")],
        Recurrence(unit="day", start=began + timedelta(hours=3)),
    )
    for header in (sales, stock, report):
        header.save()
    for back in range(NIGHTS_BEHIND, 0, -1):
        for name in ("stock",) if back == MISSED_NIGHT else ("sales", "stock"):
            run_job_now(name, date=tonight - timedelta(days=back))


def is_over() -> bool:
    jobs = BatchJob.objects.filter(name__in=["sales", "stock", "morning-report"])
    is_busy = RunRequest.objects.filter(job__in=jobs, is_pending=True) or jobs.filter(last_run__ended_at=None)
    return not is_busy and not jobs.filter(status="waiting", due_at__lte=timezone.now())


@transaction.atomic
def move_into_the_past() -> None:
    """Give the runs the times that a real week would have had."""
    runs = Run.objects.filter(job__name__in=["sales", "stock", "morning-report"]).order_by("date", "pk")
    for run in runs:
        earlier = runs.filter(pk__in=run.follows or ()).values_list("ended_at", flat=True)
        began = at = max(filter(None, earlier), default=run.scheduled_for)
        for task in run.tasks.order_by("pk"):
            times = {"started_at": at, "ended_at": (at := at + timedelta(minutes=USUAL_MINUTES[task.caption]))}
            TaskRun.objects.filter(pk=task.pk).update(ready_at=times["started_at"], **times)
            Attempt.objects.filter(task=task).update(**times)
        runs.filter(pk=run.pk).update(scheduled_for=began, started_at=began, ended_at=at)
