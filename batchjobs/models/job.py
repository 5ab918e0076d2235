"""A job's definition. Each run copies the definition, so editing a job never changes a run."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce, Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.kit.audit import JOB, AuditEntry
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.scopes import UNKNOWN, companies_field
from batchjobs.models.calendar import ActivePeriod
from batchjobs.models.server import BatchGroup
from batchjobs.models.states import Priority, Status

MOST_DAYS_KEPT = 36_500
CAPTION_LENGTH = 200
NAME_LENGTH = 100
KEY_LENGTH = 200
# The task that runs every task of `django.tasks`.
DJANGO_TASK = "batchjobs.django_task"


def validate_name(name: object) -> None:
    """Refuse a name for a job or an event that could be mistaken for an id, or could not be part of a URL."""
    is_plain = isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name)
    if not is_plain or str(name).isdigit() or len(str(name)) > NAME_LENGTH:
        message = gettext(
            "A name has up to {limit} letters, digits, hyphens, dots and underscores, and not digits alone."
        )
        raise ValidationError(message.format(limit=NAME_LENGTH))


class Origin(models.TextChoices):
    CODE = "code"
    # A retired job was defined in the code, and has since been removed from the code.
    RETIRED = "retired"


class History(models.TextChoices):
    ALWAYS = "always", _("Always")
    ERRORS_ONLY = "errors_only", _("Errors only")


class OnError(models.TextChoices):
    CONTINUE = "continue", _("Go on with later runs")
    HOLD = "hold", _("Hold later runs back until it is mended")


class BatchJob(models.Model):
    caption = models.CharField(_("caption"), max_length=CAPTION_LENGTH)
    name = models.CharField(
        _("name"),
        max_length=NAME_LENGTH,
        blank=True,
        default="",
        db_default="",
        validators=[validate_name],
        help_text=_("For commands and triggers, such as month-end. With no start or recurrence, it runs on request."),
    )
    group = models.ForeignKey(BatchGroup, models.PROTECT, verbose_name=_("group"), related_name="jobs", db_index=False)
    priority = models.SmallIntegerField(
        _("priority"), choices=Priority, null=True, blank=True, help_text=_("Empty for the group's.")
    )
    # Translators: Jobs that share this key run one after another.
    serial_key = models.CharField(
        _("serial key"),
        max_length=100,
        blank=True,
        help_text=_("Jobs with the same key run one at a time, in the order they fell due."),
    )
    start = models.DateTimeField(
        pgettext_lazy("column", "start"), null=True, blank=True, help_text=_("Empty to start at once.")
    )
    active_period = models.ForeignKey(
        ActivePeriod,
        models.PROTECT,
        verbose_name=_("active period"),
        null=True,
        blank=True,
        related_name="jobs",
        db_index=False,
        help_text=_("When a run may start."),
    )
    # Only a job that reads or posts a file of several companies has more than one.
    companies = companies_field()
    history = models.CharField(_("keep history"), max_length=12, choices=History, default=History.ALWAYS)
    keep_days = models.IntegerField(
        _("days of history"),
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(MOST_DAYS_KEPT)],
        help_text=_("How long the clean-up leaves this job's runs. Empty for its own number of days."),
    )
    on_error = models.CharField(
        _("after a failed run"),
        max_length=8,
        choices=OnError,
        default=OnError.CONTINUE,
        db_default=OnError.CONTINUE.value,
    )
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("owner"),
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
    )
    # Translators: This is the user in whose name a job runs.
    run_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        verbose_name=_("run by"),
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
    )
    created_at = models.DateTimeField(_("created at"), db_default=Now(), editable=False)
    origin = models.CharField(max_length=7, choices=Origin, blank=True, default="", db_default="", editable=False)
    # A job runs on request if it has a name or a trigger.
    on_request = models.BooleanField(default=False, db_default=False, editable=False)
    # One of its tasks names a group of its own.
    spans_groups = models.BooleanField(default=False, db_default=False, editable=False)
    is_enqueued = models.BooleanField(default=False, db_default=False, editable=False)
    unique_key = models.CharField(max_length=KEY_LENGTH, blank=True, default="", db_default="", editable=False)
    # The task, and any company, that the key belongs to. See `unique_keys.space_of`.
    key_task = models.CharField(max_length=200, blank=True, default="", db_default="", editable=False)
    # This is set if a task made the job. See models/lineage.py.
    lineage = models.JSONField(null=True, editable=False)
    # A digest of what the code said of the job at the last `batch_sync`.
    code_digest = models.CharField(max_length=64, blank=True, default="", db_default="", editable=False)

    # The remaining fields belong to the engine, which writes them under this row's lock.
    status = models.CharField(_("status"), max_length=12, choices=Status, default=Status.WAITING, editable=False)
    held = models.BooleanField(default=False, editable=False)
    # Its schedule has been ended, or its one run called off. Until it is released, it collects no events or triggers.
    is_stopped = models.BooleanField(default=False, db_default=False, editable=False)
    # The earliest date of its failed runs that still need someone.
    failed_date = models.DateField(null=True, editable=False)
    # A failure held the job back until this time. What fell due meanwhile was not missed, so each occurrence runs.
    held_back_until = models.DateTimeField(null=True, editable=False)
    next_occurrence = models.DateTimeField(null=True, editable=False)
    last_occurrence = models.DateTimeField(null=True, editable=False)
    # This is set while the job may have pending requests.
    requested_at = models.DateTimeField(null=True, editable=False)
    # No pending request that has been noticed has a lower id. The search for the next one starts here.
    request_floor = models.BigIntegerField(default=0, db_default=0, editable=False)
    due_at = models.DateTimeField(_("next run"), null=True, editable=False)
    # The job queues behind another job with the same serial key.
    is_behind = models.BooleanField(default=False, db_default=False, editable=False)
    # The job holds its unique key until it starts. Meanwhile no other job is enqueued with that key and task.
    holds_key = models.BooleanField(default=False, db_default=False, editable=False)
    scheduled_runs = models.PositiveIntegerField(default=0, editable=False)
    last_run = models.ForeignKey(
        "batchjobs.Run",
        models.DO_NOTHING,
        null=True,
        editable=False,
        related_name="+",
        db_constraint=False,
        db_index=False,
    )
    problem = models.TextField(_("problem"), blank=True, editable=False)

    class Meta:
        verbose_name = _("batch job")
        verbose_name_plural = _("batch jobs")
        permissions = [
            ("control_batchjob", "Can withhold, release, run, cancel, abort and resume batch jobs"),
            (
                "schedule_batchjob",
                "Can set up and control the jobs whose tasks all ask for a permission that they have",
            ),
            ("clean_up_history", "Can clean up batch history"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=~Q(name=""), name="batchjobs_name_once"),
            models.UniqueConstraint(
                fields=["unique_key", "key_task"], condition=Q(holds_key=True), name="batchjobs_unique_key"
            ),
        ]
        # A run writes the row three times, each time to every index that has it. So these are partial, and the
        # foreign keys have none: deleting a user or a group reads the table instead.
        indexes = [
            models.Index(
                "is_behind",
                "group",
                Coalesce("priority", 0),
                "due_at",
                "id",
                condition=Q(status="waiting"),
                name="batchjobs_job_due",
            ),
            models.Index(
                fields=["due_at"], condition=Q(status="waiting", spans_groups=True), name="batchjobs_job_spans_groups"
            ),
            models.Index(fields=["id"], condition=Q(is_enqueued=False), name="batchjobs_job_set_up"),
            models.Index(
                fields=["id"], condition=Q(history="errors_only", is_enqueued=False), name="batchjobs_job_errors_only"
            ),
            models.Index(
                fields=["serial_key", "due_at", "id"],
                condition=Q(status="waiting") & ~Q(serial_key=""),
                name="batchjobs_job_serial",
            ),
        ]

    def __str__(self) -> str:
        return self.caption

    @classmethod
    def locked(cls, job_id: int) -> "BatchJob":
        """Return the job, locked until the transaction ends.

        A job has at most one active run, so this lock is the run's lock too.
        """
        if not (found := db.query(_LOCK, job_id=job_id)):
            raise cls.DoesNotExist(gettext("There is no job {job}.").format(job=job_id))
        return cls._from_row(found[0])

    @classmethod
    def locked_if_free(cls, job_id: int) -> "BatchJob | None":
        found = db.query(_LOCK_IF_FREE, job_id=job_id)
        return cls._from_row(found[0]) if found else None

    @classmethod
    def _from_row(cls, row: Any) -> "BatchJob":
        job = cls.from_db("default", _COLUMNS, row)
        job.companies, job.lineage = db.from_json(job.companies), db.from_json(job.lineage)
        return job

    @classmethod
    def named(cls) -> "models.QuerySet[BatchJob]":
        # The condition repeats that of the partial index on names, so that a search by name can use the index.
        return cls.objects.exclude(name="")

    @classmethod
    def with_name(cls, name: str) -> "BatchJob | None":
        # `first()` would order by id, which tempts PostgreSQL to walk through all jobs.
        return next(iter(cls.named().filter(name=name)), None)

    @classmethod
    def set_up(cls) -> "models.QuerySet[BatchJob]":
        """Return all jobs except enqueued jobs, of which there can be millions."""
        return cls.objects.filter(is_enqueued=False)

    @classmethod
    def lasting(cls) -> "models.QuerySet[BatchJob]":
        """Return the jobs that can run again and again."""
        return cls.set_up().filter(Q(on_request=True) | Q(recurrence__isnull=False))

    @property
    def scope(self) -> str | None:
        """The job's company if it has exactly one, and otherwise None."""
        return self.companies[0] if len(self.companies) == 1 and UNKNOWN not in self.companies else None

    @property
    def is_from_code(self) -> bool:
        return self.origin == Origin.CODE

    @property
    def keeps_order(self) -> bool:
        return self.on_error == OnError.HOLD

    @property
    def is_held_by_failure(self) -> bool:
        return self.keeps_order and self.failed_date is not None

    @property
    def takes_only_urgent_requests(self) -> bool:
        return self.held or self.is_stopped

    def store_state(self) -> None:
        """Write the engine's columns, and no part of the definition."""
        db.query(_STORE_STATE, **vars(self) | {"status": str(self.status)})

    @property
    def events(self) -> "models.QuerySet[AuditEntry]":
        """The job's history, the latest entry first."""
        return AuditEntry.objects.filter(topic=JOB, job_id=self.pk).order_by("-pk")

    def record(
        self,
        action: str,
        *,
        by: Actor,
        detail: Words = "",
        run_id: int | None = None,
        changes: Mapping[str, list[str]] | None = None,
        is_routine: bool = False,
    ) -> None:
        """Add an entry to the job's history. A detail that is lazy is stored in the project's language."""
        with project_language():
            detail = str(detail)
        about = {"job_id": self.pk, "run_id": run_id, "subject": self.caption, "companies": db.to_json(self.companies)}
        what = {"action": action, "detail": detail, "changes": db.to_json(changes) if changes else None}
        db.query(_RECORD, actor=by.name, actor_id=by.user_id, is_routine=is_routine, **about, **what)

    def hide_from_single_companies(self, why: Words, execute: Callable[..., object] = db.query) -> None:
        """Record, once, that this job has no company and has been given some company's data."""
        with project_language():
            why = str(why)
        execute(_RECORD_SPANNED, job_id=self.pk, caption=self.caption, detail=why)

    def note(self, action: str, detail: Words, *, run_id: int | None = None) -> None:
        """Add what the engine has done to the job's history. It is no part of the audit trail."""
        self.record(action, by=PROGRAM, detail=detail, run_id=run_id, is_routine=True)


# These are prepared statements and not ORM queries, because every run needs them. The two that lock a job take their
# columns from the model, so that each row can be turned into an instance.
_COLUMNS = [field.attname for field in BatchJob._meta.concrete_fields]
_LOCK = f"SELECT {', '.join(_COLUMNS)} FROM batchjobs_batchjob WHERE id = :job_id FOR NO KEY UPDATE"
_LOCK_IF_FREE = f"SELECT {', '.join(_COLUMNS)} FROM batchjobs_batchjob WHERE id = :job_id FOR NO KEY UPDATE SKIP LOCKED"
# Writes the engine's columns. The job gives up its unique key once it has started.
_STORE_STATE = """
UPDATE batchjobs_batchjob
SET status = :status::text, held = :held, next_occurrence = :next_occurrence,
    last_occurrence = :last_occurrence, requested_at = :requested_at, request_floor = :request_floor, due_at = :due_at,
    scheduled_runs = :scheduled_runs, last_run_id = :last_run_id, problem = :problem, is_behind = false,
    is_stopped = :is_stopped, failed_date = :failed_date, held_back_until = :held_back_until,
    holds_key = holds_key AND :status::text IN ('waiting', 'withhold', 'ready')
WHERE id = :id
"""
_RECORD = """
INSERT INTO batchjobs_auditentry (
    topic, job_id, run_id, subject, companies, action, actor, actor_id, detail, changes, is_routine)
VALUES ('job', :job_id, :run_id, :subject, :companies::jsonb, :action, :actor, :actor_id, :detail, :changes::jsonb,
    :is_routine)
"""
# The action is `audit.SPANNED`. An entry takes no lock on the job, as a column would.
_RECORD_SPANNED = """
INSERT INTO batchjobs_auditentry (topic, job_id, subject, action, detail, is_routine)
SELECT 'job', :job_id::bigint, :caption::text, 'spanned', :detail::text, true
WHERE NOT EXISTS (SELECT FROM batchjobs_auditentry WHERE job_id = :job_id AND action = 'spanned')
"""
