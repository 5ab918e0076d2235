"""Writing a job's definition: checking it as a whole, working out when the job is due, and recording the change.

Every definition is written here, except that of a new enqueued job.
"""

from dataclasses import replace

from django.core.exceptions import ValidationError
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext as _

from batchjobs.engine.lifecycle import deadlines, present_definition
from batchjobs.jobs import names
from batchjobs.jobs.causes import lineage_of_new_work
from batchjobs.jobs.defining import soundness, triggers
from batchjobs.jobs.defining.changes import changed_tasks, describe_changes
from batchjobs.jobs.defining.definition import SETTINGS, TASK_COLUMNS, Definition
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.models import (
    ACTIVE,
    CALL,
    BatchJob,
    BatchTask,
    Dependency,
    JobDeadline,
    JobRecurrence,
    OnError,
    Origin,
)
from batchjobs.scheduling import timetable
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.tasks import graph


def create(
    definition: Definition,
    *,
    by: Actor,
    withheld: bool = False,
    catch_up: bool = True,
    note: str = "",
    from_code: bool = False,
) -> BatchJob:
    """Check and store a new job. Like `update`, this must be called inside a transaction."""
    _check(definition)
    if name := definition.settings["name"]:
        names.check_free(name, None, from_code=from_code)
    origin, on_request = Origin.CODE if from_code else "", definition.runs_on_request
    is_one_off = not (on_request or definition.recurrence or withheld)
    lineage = lineage_of_new_work(definition.settings["start"], is_at_once=is_one_off)
    job = BatchJob.objects.create(
        **definition.settings,
        held=withheld,
        origin=origin,
        on_request=on_request,
        lineage=lineage,
        spans_groups=definition.spans_groups,
    )
    _write_parts(job, Definition(), definition)
    timetable.plan(job, rule := definition.rule(), catch_up=catch_up)
    # A job from the code is exempt, because its rule may simply have expired since it was written.
    if rule and job.next_occurrence is None and not from_code:
        raise ValidationError(
            _("This recurrence never fires after the job's start: {rule}").format(rule=rule.describe())
        )
    timetable.reschedule(job)
    if is_one_off and not by.is_person:
        job.record("created", by=by, detail=note, is_routine=True)
    else:
        job.record("created", by=by, detail=note, changes=changed_tasks(Definition(), definition))
    return job


def update(
    job: BatchJob,
    before: Definition,
    after: Definition,
    *,
    by: Actor,
    catch_up: bool | None = None,
    revive: bool = True,
    from_code: bool = False,
) -> None:
    """Change the stored definition from `before` to `after`.

    The caller must have read `before` under the job's lock. `retime` explains `catch_up` and `revive`.
    """
    if after == before:
        return
    only_alerts = replace(after, alerts=before.alerts) == before
    if job.is_from_code and not from_code and not only_alerts:
        raise ValidationError(_("“{job}” is defined in the code. Change it there, and run batch_sync.").format(job=job))
    _check(after)
    if after.settings["companies"] != before.settings["companies"] and job.runs.exists():
        message = _("“{job}” has run, so its company stays: its history is that company's. Make a new job.")
        raise ValidationError(message.format(job=job))
    if after.settings["name"] not in ("", before.settings["name"]):
        names.check_free(after.settings["name"], job.pk)
    for name, value in after.settings.items():
        setattr(job, name, value)
    job.on_request, job.spans_groups = after.runs_on_request, after.spans_groups
    if job.on_request or after.recurrence:
        # A job that can run again and again no longer counts as an enqueued job.
        job.is_enqueued = False
    if job.name != before.settings["name"]:
        # A job that was removed from the code belongs to staff once they rename it.
        job.origin = ""
    job.save(update_fields=[*SETTINGS, "on_request", "spans_groups", "is_enqueued", "origin"])
    _write_parts(job, before, after)
    next_before = job.next_occurrence
    retime(job, before, after, catch_up=catch_up, revive=revive)
    if job.next_occurrence != next_before and (old_rule := _rule_unless_broken(before)):
        timetable.note_lost_by_change(job, old_rule, next_before, after.rule())
    if job.failed_date and before.settings["on_error"] == OnError.HOLD:
        job.held_back_until = db.now()
    timetable.reschedule(job)
    if job.status in ACTIVE and job.last_run_id and not only_alerts:
        present_definition.move_unstarted_tasks(job, job.last_run_id)
    # `People` counts whoever has "changed" a job among its authors, so a change of alerts has another name.
    action = "alerts" if only_alerts else "changed"
    job.record(action, by=by, detail=describe_changes(before, after), changes=changed_tasks(before, after))


def set_origin(job: BatchJob, origin: Origin) -> None:
    job.origin = origin
    job.save(update_fields=["origin"])


def retime(job: BatchJob, before: Definition, after: Definition, *, catch_up: bool | None, revive: bool) -> None:
    """Apply a change of start or rule to the job instance. Nothing is stored, so a preview can use this too.

    Unless `catch_up` says otherwise, a job that has never run catches up with the past. Without `revive`, a job that
    had nothing ahead of it does not run again until it is released.
    """
    if after.timing == before.timing:
        if after.runs_on_request != before.runs_on_request and after.timing == (None, None):
            # The job has no start and no rule. If it now runs on request, it must no longer start at once. If it has
            # stopped running on request, nothing else will start it, so its timetable is worked out again.
            timetable.drop_rule(job)
        return
    if after.recurrence is None and after.settings["start"] == before.settings["start"]:
        timetable.drop_rule(job)
        return
    if before.recurrence and after.recurrence and before.recurrence["start"] != after.recurrence["start"]:
        # A rule with a new start counts its runs from zero again.
        job.scheduled_runs = 0
    if not revive and job.next_occurrence is None and not _awaits_requests(job):
        if job.is_stopped and after.recurrence:
            return
        job.held = True
    timetable.plan(job, after.rule(), catch_up=job.last_run_id is None if catch_up is None else catch_up)


def _rule_unless_broken(definition: Definition) -> Recurrence | None:
    """A rule that can no longer be computed must still be open to correction."""
    try:
        if rule := definition.rule():
            rule.validate()
    except ValidationError:
        return None
    return rule


def _awaits_requests(job: BatchJob) -> bool:
    """A job that runs on request is not over just because its timetable is empty."""
    return job.on_request and not job.is_stopped


def _check(definition: Definition) -> None:
    if not definition.tasks:
        message = _("The job “{job}” has no tasks, and needs at least one.")
        raise ValidationError(message.format(job=definition.settings["caption"]))
    if definition.deadline and definition.deadline["count"]:
        raise ValidationError(_("A deadline has no count of runs. Give it an end instead."))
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
    # `batch_sync` checks the calls of its jobs once it has saved them all.
    if not job.is_from_code and any(task["name"] == CALL for task in after.tasks.values()):
        soundness.check_calls(job)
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
    """Delete, update and add tasks. A task that stays keeps its id, so a page that is open on it remains valid."""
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
