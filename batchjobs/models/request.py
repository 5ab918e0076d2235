"""What starts a job apart from its own timetable."""

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.models.client import Client
from batchjobs.models.job import KEY_LENGTH, NAME_LENGTH, BatchJob
from batchjobs.models.states import Condition, Status


class RunRequest(models.Model):
    """A request for exactly one run. It is inserted without the job's lock: see scheduling/requests.py."""

    job = models.ForeignKey(BatchJob, models.CASCADE, verbose_name=_("job"), related_name="requests", db_index=False)
    params = models.JSONField(_("parameters"), db_default={})
    cause = models.TextField()
    # The same key may be used once for each event.
    event = models.CharField(max_length=NAME_LENGTH, blank=True, db_default="")
    key = models.CharField(max_length=KEY_LENGTH, blank=True, db_default="")
    by_trigger = models.BooleanField(db_default=False)
    requested_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    client = models.ForeignKey(Client, models.PROTECT, null=True, related_name="+", db_index=False)
    # This is a digest of the parameters that the client sent, to detect a key that is reused with other parameters.
    digest = models.CharField(max_length=32, blank=True, db_default="")
    lineage = models.JSONField(null=True)
    # The run will have these three. With no date, it gets that of the day on which it starts.
    date = models.DateField(null=True)
    is_dated = models.BooleanField(db_default=False)
    follows = models.JSONField(null=True)
    # A backfill's request, or one that a backfill has caused, gives way to the job's other work.
    is_backfill = models.BooleanField(db_default=False)
    requested_at = models.DateTimeField(db_default=Now())
    # The id of the task that made the request with `add_job`, and whether that task still waits for it.
    caller_id = models.BigIntegerField(null=True)
    is_awaited = models.BooleanField(db_default=False)

    # A request is noticed once the timetable has taken it into account. See `timetable.notice`.
    is_noticed = models.BooleanField(db_default=False)
    is_pending = models.BooleanField(db_default=True)
    # An urgent request starts even if the job is withheld or outside its active period.
    is_urgent = models.BooleanField(db_default=False)
    run_id = models.BigIntegerField(null=True, unique=True)
    # This is set once the request has been withdrawn, or its run has been deleted.
    final_status = models.CharField(max_length=12, choices=Status, blank=True, db_default="")

    class Meta:
        verbose_name = _("run request")
        verbose_name_plural = _("run requests")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["job", "event", "key"], condition=~Q(key=""), name="batchjobs_key_once")
        ]
        indexes = [
            models.Index(fields=["job", "id"], name="batchjobs_request_of_job"),
            models.Index(
                fields=["job", "id"], condition=Q(is_pending=True, is_backfill=False), name="batchjobs_request_in_line"
            ),
            models.Index(fields=["job", "date", "id"], condition=Q(is_pending=True), name="batchjobs_request_by_date"),
            models.Index(fields=["job"], condition=Q(is_noticed=False), name="batchjobs_request_new"),
            models.Index(fields=["caller_id"], condition=Q(caller_id__isnull=False), name="batchjobs_request_called"),
            models.Index(fields=["id"], condition=Q(is_awaited=True), name="batchjobs_request_awaited"),
        ]

    def __str__(self) -> str:
        return self.cause


class Trigger(models.Model):
    """A job waits for an event, or for runs of other jobs. The rows of one `After` share a number."""

    job = models.ForeignKey(
        BatchJob, models.CASCADE, verbose_name=_("job"), related_name="triggers", db_constraint=False
    )
    number = models.PositiveIntegerField()
    event = models.CharField(_("event"), max_length=NAME_LENGTH, blank=True, db_index=True)
    after = models.ForeignKey(
        BatchJob, models.PROTECT, verbose_name=pgettext_lazy("column", "after"), null=True, related_name="followers"
    )
    condition = models.CharField(_("condition"), max_length=20, choices=Condition, blank=True)

    class Meta:
        verbose_name = _("trigger")
        verbose_name_plural = _("triggers")
        default_permissions = ()
        constraints = [
            models.CheckConstraint(
                condition=Q(event="", after__isnull=False) | (~Q(event="") & Q(after=None)),
                name="batchjobs_event_or_job",
            )
        ]

    def __str__(self) -> str:
        # Translators: This follows a label, as in “Deadline: of ‘Month end’”.
        return gettext("of “{job}”").format(job=self.job)


class TriggerMark(models.Model):
    """What a trigger knows of the latest run of one of its jobs, for one date and one set of parameters."""

    trigger = models.ForeignKey(Trigger, models.CASCADE, related_name="marks", db_index=False)
    # This is null for a run that is not dated.
    date = models.DateField(null=True)
    # Those of the run's parameters that the follower's form knows: as they are stored, and as that form cleans them.
    params = models.JSONField(default=dict)
    values = models.JSONField(default=dict)
    run_id = models.BigIntegerField()
    is_met = models.BooleanField()
    # A run that found nothing to do has no results to pass on.
    was_idle = models.BooleanField(default=False)
    lineage = models.JSONField(default=dict)
    # This names each firing that the run has been a part of.
    firings = models.JSONField(default=list)
    at = models.DateTimeField()

    class Meta:
        # Translators: This is what a trigger has noted about a run that it waits for.
        verbose_name = _("trigger mark")
        verbose_name_plural = _("trigger marks")
        default_permissions = ()
        indexes = [models.Index(fields=["trigger", "date"], name="batchjobs_mark_of_date")]
