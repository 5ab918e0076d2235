"""Questions about jobs that the admin, the commands and the metrics share."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db.models import Count, Q, Sum
from django.utils import timezone

from batchjobs import db
from batchjobs.engine import runs
from batchjobs.models import BatchGroup, BatchJob, BatchServer, Progress, Run, RunDependency, TaskRun
from batchjobs.states import ACTIVE, RUNNING, UNSTARTED, Status
from batchjobs.text import moment


def job_status(job_id: int) -> dict[str, Any]:
    """One statement, so that the job, its run and its tasks are seen at the same instant."""
    columns = (
        "status",
        "last_run",
        "last_run__status",
        *(f"last_run__tasks__{c}" for c in ("caption", "status", "attempt")),
    )
    if not (rows := list(BatchJob.objects.filter(pk=job_id).order_by("last_run__tasks__id").values_list(*columns))):
        raise BatchJob.DoesNotExist(f"There is no job {job_id}.")
    status, run_id, run_status = rows[0][:3]
    return {
        "id": job_id,
        "status": status,
        "run": {"id": run_id, "status": run_status} if run_id else None,
        "tasks": [dict(zip(("caption", "status", "attempts"), row[3:], strict=True)) for row in rows if row[4]],
    }


def counts_of(run: Run) -> dict[str, int]:
    return live_counts([run.pk])[run.pk] if run.status in ACTIVE else dict(run.counts)


def live_counts(run_ids: list[int]) -> dict[int, dict[str, int]]:
    """Summed from the tasks, since a run that is still active has none of its own."""
    statement = f"SELECT r.id, ({runs.COUNTS.replace('%(run)s', 'r.id')}) FROM unnest(%s::bigint[]) r(id)"
    return {run_id: db.from_json(counts) for run_id, counts in db.query(statement, [db.id_array(run_ids)])}


def progress_of(run: Run) -> tuple[int, int, str]:
    """Done, total and their unit: rows where tasks count them, else what tasks report, else the tasks themselves."""
    counts = counts_of(run)
    if counts.get("rows"):
        return counts.get("posted", 0) + counts.get("in error", 0), counts["rows"], "rows"
    reported = Progress.objects.filter(task__run=run, total__gt=0).aggregate(
        done=Sum("done"), total=Sum("total"), tasks=Count("*")
    )
    tasks = run.tasks.aggregate(total=Count("*"), open=Count("pk", filter=Q(status__in=[*UNSTARTED, *RUNNING])))
    if reported["tasks"] == tasks["total"] > 0:
        return reported["done"], reported["total"], "steps"
    return tasks["total"] - tasks["open"], tasks["total"], "tasks"


def is_served(group_name: str) -> bool:
    return BatchServer.objects.serving().filter(Q(groups=None) | Q(groups__name=group_name)).exists()


def why_job_waits(job: BatchJob) -> str:
    if job.problem:
        return f"It cannot be started: {job.problem}"
    if job.status == Status.WITHHOLD:
        return "It is withheld until someone releases it."
    if job.status != Status.WAITING or job.due_at is None:
        return ""
    now = timezone.now()
    if job.active_period and not job.requested_at:
        earliest = max(now, job.next_occurrence or now)
        if (opening := job.active_period.rule().next_open(earliest)) > earliest:
            return f"Its active period “{job.active_period.name}” opens at {moment(opening)}."
    if job.due_at > now:
        return f"Its start time is {moment(job.due_at)}."
    if job.serial_key:
        ahead = Q(status=Status.WAITING) & (Q(due_at__lt=job.due_at) | Q(due_at=job.due_at, pk__lt=job.pk))
        rivals = BatchJob.objects.filter(ahead | Q(status__in=ACTIVE), serial_key=job.serial_key)
        if rival := rivals.order_by("status", "due_at").first():
            return f"“{rival}” (job {rival.pk}) comes first on the serial key “{job.serial_key}”."
    return _why_group_waits(job.group)


def why_tasks_wait(tasks: list[TaskRun]) -> dict[int, str]:
    waiting = [task.pk for task in tasks if task.status == Status.WAITING]
    parents = defaultdict(list)
    edges = RunDependency.objects.filter(task__in=waiting, state=RunDependency.State.OPEN).order_by("depends_on_id")
    for task_id, caption in edges.values_list("task_id", "depends_on__caption")[:5000]:
        parents[task_id].append(f"“{caption}”")
    reasons = {
        pk: f"It waits for {', '.join(parents[pk][:3]) or 'a dependency'}{' and more' if len(parents[pk]) > 3 else ''}."
        for pk in waiting
    }
    ready = [task for task in tasks if task.status == Status.READY]
    groups = BatchGroup.objects.filter(pk__in={task.group_id for task in ready})
    by_group = {group.pk: _why_group_waits(group) for group in groups}
    now: datetime = timezone.now()
    for task in ready:
        retry = task.ready_at and task.ready_at > now and f"It is tried again at {moment(task.ready_at)}."
        reasons[task.pk] = retry or by_group.get(task.group_id, "Its group has been deleted.")
    return reasons


def _why_group_waits(group: BatchGroup) -> str:
    if group.paused:
        return f"The group “{group}” is paused."
    if not is_served(group.name):
        return f"No live server takes the group “{group}”."
    if group.limit and TaskRun.objects.filter(group=group, worker_id__isnull=False).count() >= group.limit:
        return f"The group “{group}” is full: its limit is {group.limit}."
    return "It waits for a free thread."
