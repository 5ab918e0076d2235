"""Executions of a job. These tables are the queue as well as the history."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.models.job import BatchJob
from batchjobs.models.server import BatchGroup
from batchjobs.models.states import Condition, Outcome, Priority, Status
from batchjobs.models.task import TaskSettings

# A task adds to the count of this name if it found nothing to do. See `Run.was_idle`.
IDLE = "idle"
# These are the names of the built-in tasks that other code must recognise.
APPROVAL, COMMAND, PROGRAM_TASK = "batchjobs.approval", "batchjobs.command", "batchjobs.program"
CALL, DELIVER = "batchjobs.run_job", "batchjobs.deliver"
UNDELIVERED = Q(name=DELIVER) & (~Q(status="ended") | Q(is_skipped=True))
_ACTIVE = Q(status__in=["ready", "executing", "canceling"])


class Timed(models.Model):
    started_at = models.DateTimeField(pgettext_lazy("column", "started"), null=True)
    ended_at = models.DateTimeField(pgettext_lazy("column", "ended"), null=True)

    class Meta:
        abstract = True

    @property
    def elapsed(self) -> timedelta | None:
        return (self.ended_at or timezone.now()) - self.started_at if self.started_at else None


class Resumable(Timed):
    # This is the time between finishing and being resumed, which `elapsed` leaves out.
    idle = models.DurationField(null=True)

    class Meta:
        abstract = True

    @property
    def elapsed(self) -> timedelta | None:
        whole = super().elapsed
        return whole and whole - (self.idle or timedelta(0))


class Run(Resumable):
    job = models.ForeignKey(
        BatchJob, models.CASCADE, verbose_name=_("job"), related_name="runs", db_index=False, db_constraint=False
    )
    key = models.UUIDField(db_default=models.Func(function="gen_random_uuid", output_field=models.UUIDField()))
    status = models.CharField(_("status"), max_length=12, choices=Status)
    scheduled_for = models.DateTimeField(pgettext_lazy("column", "due"))
    time_zone = models.CharField(_("time zone"), max_length=60)
    is_occurrence = models.BooleanField()
    date = models.DateField(_("business date"))
    # A run is dated if it is an occurrence of a rule that fires at most daily, was given its date, or was caused by a
    # dated run. Only dated runs are matched by date.
    is_dated = models.BooleanField(db_default=False)
    # The ids of the runs that fired its trigger.
    follows = models.JSONField(null=True)
    # The conditions of triggers that its earlier endings have met. A run that is resumed counts once for each.
    counted_as = models.JSONField(null=True)
    # It has failed, and has not yet been resumed, done again or dismissed.
    needs_someone = models.BooleanField(db_default=False)
    serial_key = models.CharField(max_length=100, blank=True)
    run_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, verbose_name=_("run by"), null=True, related_name="+", db_index=False
    )
    # The tasks' counts are summed into this field when the run finishes.
    counts = models.JSONField(default=dict, db_default={})
    params = models.JSONField(_("parameters"), default=dict, db_default={})
    lineage = models.JSONField(null=True)
    resumes = models.IntegerField(db_default=0)
    # Someone has approved or rejected one of its sign-offs. The run is then evidence, and is never cleaned up.
    is_signed = models.BooleanField(db_default=False)

    class Meta:
        verbose_name = _("run")
        verbose_name_plural = _("runs")
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["job", "-id"], name="batchjobs_run_history"),
            models.Index(fields=["-ended_at"], condition=Q(status="error"), name="batchjobs_run_failed"),
            models.Index(fields=["job", "date"], condition=Q(needs_someone=True), name="batchjobs_run_needs_someone"),
            models.Index(fields=["ended_at"], condition=Q(ended_at__isnull=False), name="batchjobs_run_ended"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["job"], condition=_ACTIVE, name="batchjobs_one_active_run"),
            models.UniqueConstraint(
                fields=["serial_key"], condition=_ACTIVE & ~Q(serial_key=""), name="batchjobs_one_run_per_key"
            ),
            models.UniqueConstraint(
                fields=["job", "scheduled_for"], condition=Q(is_occurrence=True), name="batchjobs_occurrence_once"
            ),
        ]

    def __str__(self) -> str:
        return gettext("Run {run} of {job}").format(run=self.pk, job=self.job)

    @property
    def was_idle(self) -> bool:
        """Whether none of the run's tasks found anything to do.

        Such a run is not reported, and it is deleted if the job's next run is idle too.
        """
        return self.status == Status.ENDED and list(self.counts) == [IDLE] and self.counts[IDLE] == self.tasks.count()

    @property
    def has_inherited_date(self) -> bool:
        return bool(self.lineage and self.lineage.get("date") == self.date.isoformat())

    @property
    def is_backfill(self) -> bool:
        return bool(self.lineage and self.lineage.get("is_backfill"))

    @property
    def occurrence(self) -> datetime | None:
        """The occurrence that the run's date comes from: its own, or that of a run which caused it."""
        if self.is_occurrence:
            return self.scheduled_for
        inherited = self.has_inherited_date and (self.lineage or {}).get("occurrence")
        return datetime.fromisoformat(inherited) if inherited else None

    def name_of_ending(self) -> str:
        """Name this ending of the run, in words that would be the same if it ran again after a restore.

        The run's id would not do, because after a restore runs may open in another order.
        """
        run = Run.objects.get(pk=self.pk)
        if run.is_occurrence:
            which = "occurrence"
        elif request := self.job.requests.filter(run_id=run.pk).first():
            which = f"request {request.pk}"
        else:
            # A one-off job can run again for the same time, if it was canceled and released.
            which = f"time {self.job.runs.filter(scheduled_for=run.scheduled_for, pk__lte=run.pk).count()}"
        return f"job {run.job_id}, {run.scheduled_for.timestamp()}, {which}, resumed {run.resumes}"

    def failures(self) -> "models.QuerySet[TaskRun]":
        return self.tasks.filter(status=Status.ERROR, replaced=False).order_by("id")

    def reasons_for_error(self) -> "models.QuerySet[TaskRun]":
        """Return the first few failed tasks whose failure is not ignored."""
        return self.failures().filter(ignore_failure=False)[:5]


class DoneDate(models.Model):
    """A date for which a job had a run that Ended, and has since been cleaned up. No backfill does that date again."""

    job = models.ForeignKey(BatchJob, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    date = models.DateField()

    class Meta:
        # Translators: This records a business date that a job has completed.
        verbose_name = _("done date")
        verbose_name_plural = _("done dates")
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["job", "date"], name="batchjobs_date_done_once")]


class TaskRun(TaskSettings, Resumable):
    run = models.ForeignKey(
        Run, models.CASCADE, verbose_name=_("run"), related_name="tasks", db_index=False, db_constraint=False
    )
    # These two references have no constraint, because checking one would lock the same row for all of a run's tasks.
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, related_name="children", db_constraint=False, db_index=False
    )
    group = models.ForeignKey(
        BatchGroup, models.DO_NOTHING, verbose_name=_("group"), related_name="+", db_constraint=False, db_index=False
    )
    definition_id = models.BigIntegerField(null=True)
    priority = models.SmallIntegerField(_("priority"), choices=Priority)
    status = models.CharField(_("status"), max_length=12, choices=Status)
    # Dependants go by this status. It is empty until this task and all the tasks that it added have finished.
    family_status = models.CharField(max_length=12, choices=Status, blank=True, db_default="")
    reason = models.TextField(_("reason"), blank=True, db_default="")
    has_children = models.BooleanField(db_default=False)
    has_dependants = models.BooleanField(db_default=False)
    # The run has no other task, apart from any that this one adds.
    is_only_task = models.BooleanField(db_default=False)
    ready_at = models.DateTimeField(_("ready at"), null=True)
    worker_id = models.BigIntegerField(null=True)
    aborting = models.BooleanField(db_default=False)
    # A task is replaced when a repair runs it afresh, or its parent adds new tasks in its place. It stays as history,
    # and no longer counts for the run's status.
    replaced = models.BooleanField(db_default=False)
    # The counters are not PositiveIntegerFields, because PostgreSQL reads each check constraint anew for every
    # statement.
    attempt = models.IntegerField(_("attempts"), db_default=0)
    # Each cause of a retry is counted apart, and has its own limit. See engine/attempts/finish.py.
    failures = models.IntegerField(db_default=0)
    crashes = models.IntegerField(db_default=0)
    contentions = models.IntegerField(db_default=0)
    postponements = models.IntegerField(db_default=0)
    state = models.JSONField(null=True)
    counts = models.JSONField(null=True)
    result = models.JSONField(_("result"), null=True)
    # This names the code of a server that could not accept the task. See engine/attempts/other_code.py.
    refused_by = models.CharField(max_length=16, null=True)
    # A Waiting task that is parked waits for a person or for a job that it has called, and not for a dependency.
    is_parked = models.BooleanField(db_default=False)
    # Someone has passed over this task. It Ends without running when its turn comes.
    is_skipped = models.BooleanField(db_default=False)
    # The job's active period closes at this time. See engine/starting/late_starts.py.
    start_by = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("task run")
        verbose_name_plural = _("task runs")
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["run", "parent"], name="batchjobs_task_family"),
            models.Index(fields=["run", "parent", "id"], condition=Q(family_status=""), name="batchjobs_task_open"),
            models.Index(
                fields=["group", "priority", "ready_at", "id"], condition=Q(status="ready"), name="batchjobs_task_ready"
            ),
            models.Index(fields=["group"], condition=Q(worker_id__isnull=False), name="batchjobs_task_running"),
            models.Index(fields=["run"], condition=Q(status="waiting", is_parked=True), name="batchjobs_task_parked"),
            models.Index(
                fields=["start_by"], condition=Q(status="ready", start_by__isnull=False), name="batchjobs_task_start_by"
            ),
            models.Index(fields=["run"], condition=UNDELIVERED, name="batchjobs_task_undelivered"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(status__in=["executing", "canceling"], worker_id__isnull=False)
                | (~Q(status__in=["executing", "canceling"]) & Q(worker_id=None)),
                name="batchjobs_running_has_worker",
            )
        ]


class RunDependency(models.Model):
    class State(models.TextChoices):
        OPEN = "open"
        MET = "met"
        UNMET = "unmet"

    task = models.ForeignKey(TaskRun, models.CASCADE, related_name="dependencies", db_index=False, db_constraint=False)
    depends_on = models.ForeignKey(TaskRun, models.CASCADE, related_name="dependants", db_constraint=False)
    condition = models.CharField(max_length=20, choices=Condition)
    # Each dependency keeps its own state, so that checking a task costs the same with two parents or ten thousand.
    state = models.CharField(max_length=5, choices=State, default=State.OPEN)

    class Meta:
        verbose_name = _("run dependency")
        verbose_name_plural = _("run dependencies")
        default_permissions = ()
        indexes = [models.Index(fields=["task", "state"], name="batchjobs_dependency_state")]


class Attempt(Timed):
    task = models.ForeignKey(TaskRun, models.CASCADE, related_name="attempts", db_index=False, db_constraint=False)
    number = models.IntegerField(_("number"))
    server = models.CharField(_("server"), max_length=100)
    pid = models.IntegerField(_("process id"))
    outcome = models.CharField(_("outcome"), max_length=12, choices=Outcome, blank=True, db_default="")
    message = models.TextField(_("message"), blank=True, db_default="")
    error_class = models.TextField(blank=True, db_default="")
    traceback = models.TextField(blank=True, db_default="")

    class Meta:
        verbose_name = _("attempt")
        verbose_name_plural = _("attempts")
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["task", "number"], name="batchjobs_attempt_once")]
