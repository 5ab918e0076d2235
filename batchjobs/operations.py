"""What the admin, the commands and programs can do to a job. A refusal is a ValidationError."""

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models.functions import Coalesce, Now

from batchjobs import db, timing
from batchjobs.engine import runs, schedule
from batchjobs.engine.advance import advance
from batchjobs.engine.resume import reopen
from batchjobs.models import BatchJob, Dependency, JobRecurrence, Run, TaskRun
from batchjobs.recurrence.rule import TICK
from batchjobs.states import ACTIVE, AT_REST, MOVES, Status


def allowed_actions(job: BatchJob) -> list[str]:
    """The controls that fit the job as it stands."""
    running = job.status in ACTIVE
    fits = {
        "withhold": job.status in MOVES["job: withhold"] and not (running and (job.held or not job.next_occurrence)),
        "release": job.status in MOVES["job: release"] and (job.held or not running),
        "run": job.status in MOVES["job: run"],
        "cancel": job.status in MOVES["job: cancel"],
        "resume": not running and bool(job.last_run and job.last_run.status in MOVES["run: resume"]),
    }
    return [action for action, allowed in fits.items() if allowed]


@db.operation
def withhold(job_id: int, *, by: object = None) -> None:
    job = _begin(job_id, "withhold", by)
    job.held = True
    job.next_occurrence, job.requested_at = job.next_occurrence or job.requested_at, None
    timing.rest_unless_active(job, otherwise=Status.WITHHOLD)


@db.operation
def release(job_id: int, *, by: object = None) -> None:
    job, now = _begin(job_id, "release", by), db.now()
    job.held, job.problem = False, ""
    if rule := timing.rule_of(job):
        rule.validate()
        job.next_occurrence = schedule.next_occurrence(job, rule, max(now, (job.start or now) - TICK))
    elif job.status not in ACTIVE:
        if job.status == Status.CANCELED and job.last_run and job.last_run.started_at:
            raise ValidationError(f"“{job}” was canceled part-way. Resume it, or run it again from its start.")
        job.next_occurrence = max(now, job.start or now)
    timing.rest_unless_active(job, otherwise=Status.ENDED)


@db.operation
def run(job_id: int, *, by: object = None) -> None:
    """Run now, outside the recurrence and the active period."""
    job = _begin(job_id, "run", by)
    job.requested_at = job.requested_at or db.now()
    runs.rest(job, otherwise=Status.WAITING)


@db.operation
def cancel(job_id: int, *, by: object = None) -> None:
    """Cancel the active run. With none, cancel the job itself, recurrence and all."""
    job = _begin(job_id, "cancel", by)
    db.prefer_indexes()
    if job.status not in ACTIVE:
        # A run in which nothing ran keeps the record, raises the alert, and can be resumed. It never holds the key.
        moment = job.due_at or db.now()
        job.next_occurrence, job.requested_at, job.held, job.serial_key = None, None, False, ""
        runs.open_run(job, moment)
    job.status = Status.CANCELING
    runs.store_job(job)
    run_id = job.last_run_id or 0
    Run.objects.filter(pk=run_id, status__in=ACTIVE).update(status=Status.CANCELING)
    executing = TaskRun.objects.filter(run_id=run_id, status__in=MOVES["task: ask to stop"])
    ids = list(executing.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True))
    executing.filter(pk__in=ids).update(status=Status.CANCELING)
    advance(job, run_id)
    db.notify(db.Topic.JOBS)


@db.operation
def abort(task_run_id: int, *, by: object = None) -> None:
    """Stop one running task by force. From this commit on its attempt cannot commit, and its server kills it."""
    running = TaskRun.objects.filter(pk=task_run_id, status__in=MOVES["task: abort"])
    if not running.update(status=Status.CANCELING, aborting=True, reason=f"Aborted by {by}." if by else "Aborted."):
        raise ValidationError(f"Task {task_run_id} is not executing.")
    task = TaskRun.objects.select_related("run__job").get(pk=task_run_id)
    runs.record(task.run.job, "abort", by=by, detail=task.caption)


@db.operation
def resume(job_id: int, *, by: object = None) -> None:
    """Rerun the latest run's failed and canceled tasks from their checkpoints, and weigh again what didn't run."""
    job = _begin(job_id, "resume", by)
    run_id = job.last_run_id or 0
    try:
        Run.objects.filter(pk=run_id, status__in=MOVES["run: resume"]).update(
            status=Status.EXECUTING, ended_at=None, serial_key=job.serial_key, started_at=Coalesce("started_at", Now())
        )
    except IntegrityError:
        raise ValidationError(f"Another job with the serial key “{job.serial_key}” is running.") from None
    job.status = Status.EXECUTING
    runs.store_job(job)
    advance(job, run_id, weigh=reopen(run_id))
    db.notify(db.Topic.TASKS)


@db.operation
def copy(job_id: int, *, by: object = None) -> BatchJob:
    """A withheld copy of the job's definition."""
    original = runs.lock_job(job_id)
    kept = ("group_id", "priority", "serial_key", "start", "active_period_id", "history", "owner_id", "run_by_id")
    job = BatchJob.objects.create(
        caption=f"Copy of {original.caption}"[:200],
        status=Status.WITHHOLD,
        held=True,
        next_occurrence=original.next_occurrence or db.now(),
        **{name: getattr(original, name) for name in kept},
    )
    tasks, edges = list(original.tasks.all()), list(Dependency.objects.filter(task__job=original))
    old_ids = [task.pk for task in tasks]
    for parts in (tasks, list(original.alert_rules.all()), list(JobRecurrence.objects.filter(job=original))):
        for part in parts:
            part.pk, part.job = None, job
        if parts:
            type(parts[0]).objects.bulk_create(parts)  # type: ignore[arg-type]
    new_ids = dict(zip(old_ids, (task.pk for task in tasks), strict=True))
    Dependency.objects.bulk_create(
        Dependency(task_id=new_ids[e.task_id], depends_on_id=new_ids[e.depends_on_id], condition=e.condition)
        for e in edges
    )
    runs.record(original, "copy", by=by, detail=f"To job {job.pk}.")
    runs.record(job, "copy", by=by, detail=f"From job {original.pk}.")
    return job


def _begin(job_id: int, action: str, by: object) -> BatchJob:
    try:
        job = runs.lock_job(job_id)
    except BatchJob.DoesNotExist as error:
        raise ValidationError(str(error)) from None
    if action not in allowed_actions(job):
        has_nothing_to_resume = action == "resume" and job.status in AT_REST
        why = "it has no failed or canceled run" if has_nothing_to_resume else f"it is {Status(job.status).label}"
        raise ValidationError(f"Cannot {action} “{job}”: {why}.")
    runs.record(job, action, by=by)
    return job
