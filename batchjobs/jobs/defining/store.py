"""Writing a job's definition, as all but `enqueue` do: checking the whole, working out when it is due, recording it."""

from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db.models.expressions import RawSQL

from batchjobs.engine.lifecycle import deadlines
from batchjobs.jobs import names
from batchjobs.jobs.defining import triggers
from batchjobs.jobs.defining.changes import describe_changes
from batchjobs.jobs.defining.definition import SETTINGS, TASK_COLUMNS, Definition
from batchjobs.kit import db
from batchjobs.models import BatchJob, BatchTask, Dependency, JobDeadline, JobRecurrence, Origin, Status
from batchjobs.scheduling import timetable
from batchjobs.tasks import graph


def create(
    definition: Definition,
    *,
    by: object,
    withheld: bool = False,
    catch_up: bool = True,
    note: str = "",
    from_code: bool = False,
) -> BatchJob:
    """In the caller's transaction, like `update`."""
    _check(definition)
    if name := definition.settings["name"]:
        names.check_free(name, None, from_code=from_code)
    origin, on_request = Origin.CODE if from_code else "", definition.runs_on_request
    job = BatchJob.objects.create(**definition.settings, held=withheld, origin=origin, on_request=on_request)
    _write_parts(job, Definition(), definition)
    timetable.plan(job, rule := definition.rule(), catch_up=catch_up)
    if rule and job.next_occurrence is None and not from_code:  # a rule in the code may have had its time
        raise ValidationError(f"This recurrence never fires after the job's start: {rule.describe()}")
    timetable.reschedule(job)
    job.record("created", by=by, detail=note)
    return job


def update(
    job: BatchJob,
    before: Definition,
    after: Definition,
    *,
    by: object,
    catch_up: bool | None = None,
    revive: bool = True,
    from_code: bool = False,
) -> None:
    """`before` is what is stored, and was read under the job's lock. `retime` explains the options."""
    if after == before:
        return
    only_alerts = replace(after, alerts=before.alerts) == before
    if job.is_from_code and not from_code and not only_alerts:
        raise ValidationError(f"“{job}” is defined in the code. Change it there, and run batch_sync.")
    _check(after)
    if after.settings["companies"] != before.settings["companies"] and job.runs.exists():
        raise ValidationError(f"“{job}” has run, so its company stays: its history is that company's. Make a new job.")
    if after.settings["name"] not in ("", before.settings["name"]):
        names.check_free(after.settings["name"], job.pk)
    for name, value in after.settings.items():
        setattr(job, name, value)
    job.on_request = after.runs_on_request
    job.is_enqueued &= not (job.on_request or after.recurrence)  # it has become a job that lasts
    if job.name != before.settings["name"]:
        job.origin = ""  # one that has left the code, and now is staff's own
    job.save(update_fields=[*SETTINGS, "on_request", "is_enqueued", "origin"])
    _write_parts(job, before, after)
    retime(job, before, after, catch_up=catch_up, revive=revive)
    timetable.reschedule(job)
    # Whoever has "changed" a job counts as behind what it does.
    job.record("alerts" if only_alerts else "changed", by=by, detail=describe_changes(before, after))


def set_origin(job: BatchJob, origin: Origin) -> None:
    job.origin = origin
    job.save(update_fields=["origin"])


def retime(job: BatchJob, before: Definition, after: Definition, *, catch_up: bool | None, revive: bool) -> None:
    """What a change of start or rule does to the job. It stores nothing, so a preview can use it.

    Unless `catch_up` says otherwise, a job that has never run catches up with the past. Without `revive`, a job that
    had nothing ahead of it does not run again until it is released.
    """
    if after.timing == before.timing:
        if after.runs_on_request != before.runs_on_request and after.timing == (None, None):
            timetable.drop_rule(job)  # it no longer starts at once, or nothing else will start it
        return
    if after.recurrence is None and after.settings["start"] == before.settings["start"]:
        timetable.drop_rule(job)
        return
    if before.recurrence and after.recurrence and before.recurrence["start"] != after.recurrence["start"]:
        job.scheduled_runs = 0  # a rule with another start counts its runs afresh
    if not revive and job.next_occurrence is None and not _stands_by(job):
        if job.status == Status.CANCELED and after.recurrence:
            return
        job.held = True
    timetable.plan(job, after.rule(), catch_up=job.last_run_id is None if catch_up is None else catch_up)


def _stands_by(job: BatchJob) -> bool:
    """A job that runs on request is not over just because its timetable is empty."""
    return job.on_request and job.status != Status.CANCELED


def _check(definition: Definition) -> None:
    if not definition.tasks:
        raise ValidationError(f"The job “{definition.settings['caption']}” has no tasks, and needs at least one.")
    if definition.deadline and definition.deadline["count"]:
        raise ValidationError("A deadline has no count of runs. Give it an end instead.")
    if cycle := graph.find_cycle(definition.dependencies):
        raise graph.cycle_refusal(definition.tasks[task_id]["caption"] for task_id in cycle)


def _write_parts(job: BatchJob, before: Definition, after: Definition) -> None:
    if after.recurrence != before.recurrence:
        JobRecurrence.objects.filter(job=job).delete()
        if after.recurrence:
            JobRecurrence.objects.create(job=job, **after.recurrence)
    if after.deadline != before.deadline:
        JobDeadline.objects.filter(job=job).delete()
        if after.deadline:
            deadlines.plan(JobDeadline(job=job, **after.deadline))
    if after.triggers != before.triggers:
        triggers.write(job, after.triggers)
    if after.alerts != before.alerts:
        _write_alerts(job, before, after)
    if before.dependencies and after.dependencies != before.dependencies:
        Dependency.objects.filter(task__job=job).delete()
    _write_tasks(job, before, after)
    if after.dependencies and after.dependencies != before.dependencies:
        edges = ((task, parent, str(on)) for (task, parent), on in after.dependencies.items())
        db.copy_rows(Dependency, ["task_id", "depends_on_id", "condition"], edges)


def _write_alerts(job: BatchJob, before: Definition, after: Definition) -> None:
    for user_id in before.alerts.keys() - after.alerts.keys():
        job.alert_rules.filter(user_id=user_id).delete()
    for user_id, rule in after.alerts.items():
        if user_id not in before.alerts:
            job.alert_rules.create(user_id=user_id, **rule)
        elif rule != before.alerts[user_id]:
            job.alert_rules.filter(user_id=user_id).update(**rule)


def _write_tasks(job: BatchJob, before: Definition, after: Definition) -> None:
    """Tasks keep their ids, so that a page that is open on one stays good."""
    if removed := before.tasks.keys() - after.tasks.keys():
        job.tasks.filter(pk__in=removed).delete()
    added = []
    for task_id, task in after.tasks.items():
        if task_id not in before.tasks:
            stored = task | {"params": db.to_json(task["params"])}
            added.append([task_id, job.pk, *(stored[name] for name in TASK_COLUMNS)])
        elif task != before.tasks[task_id]:
            job.tasks.filter(pk=task_id).update(**task | {"params": RawSQL("%s::jsonb", [db.to_json(task["params"])])})
    db.copy_rows(BatchTask, ["id", "job_id", *TASK_COLUMNS], added)
