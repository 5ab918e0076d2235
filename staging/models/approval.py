from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from batchjobs.kit.actors import ID_LENGTH
from batchjobs.kit.scopes import companies_field
from staging.models.imports import Import, Reading


class ApprovalStatus(models.TextChoices):
    WAITING = "waiting", pgettext_lazy("status", "Waiting")
    # Someone has said yes to a file. That counts once the file has been read again, and does what was shown.
    READING = "reading", pgettext_lazy("status", "Being read again")
    APPROVED = "approved", pgettext_lazy("status", "Approved")
    REJECTED = "rejected", pgettext_lazy("status", "Rejected")
    WITHDRAWN = "withdrawn", pgettext_lazy("status", "Withdrawn")
    # What it proposed can no longer happen.
    LAPSED = "lapsed", pgettext_lazy("status", "Lapsed")


class Approval(models.Model):
    """A file, or a correction of rows, that needs a second person. What it proposes can shrink, and never grows."""

    kind = models.CharField(_("kind"), max_length=60)
    companies = companies_field()
    title = models.CharField(_("title"), max_length=300)
    # What the approver sees, stored as the fields of a Reading.
    shown = models.JSONField()
    then_post = models.BooleanField(default=False)

    source_import = models.ForeignKey(Import, models.PROTECT, null=True, related_name="approvals")

    # The ids of the rows that it corrects.
    row_ids = models.JSONField(default=list)
    # The new values of a correction that does not come from a file. See mending/proposals.py.
    correction = models.JSONField(null=True)
    # The newest RowEvent when approval was asked. A row that has been corrected after that event is left alone.
    last_event_id = models.BigIntegerField(default=0)
    reason = models.TextField(_("reason"), blank=True)

    asked_at = models.DateTimeField(pgettext_lazy("column", "asked"), db_default=Now())
    asked_by = models.CharField(_("asked by"), max_length=200, blank=True)
    asked_by_id = models.CharField(max_length=ID_LENGTH, blank=True)
    # The ids of further users who had a part in it, and so cannot decide it.
    also_from = models.JSONField(default=list)

    status = models.CharField(_("status"), max_length=10, choices=ApprovalStatus, default=ApprovalStatus.WAITING)
    decided_at = models.DateTimeField(pgettext_lazy("column", "decided"), null=True)
    decided_by = models.CharField(_("decided by"), max_length=200, blank=True)
    decided_by_id = models.CharField(max_length=ID_LENGTH, blank=True)
    comment = models.TextField(_("comment"), blank=True)

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")
        default_permissions = ("view",)
        permissions = [("decide_approval", "Can approve or reject the files and corrections of others")]
        indexes = [models.Index(fields=["kind"], condition=Q(status="waiting"), name="staging_approval_waiting")]
        constraints = [
            models.UniqueConstraint(fields=["source_import"], condition=Q(status="waiting"), name="staging_asked_once"),
            models.CheckConstraint(
                condition=~Q(status="approved", decided_by_id=models.F("asked_by_id")), name="staging_four_eyes"
            ),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def people(self) -> set[str]:
        """The ids of the users who have had a hand in it."""
        return {self.asked_by_id, *self.also_from} - {""}

    @property
    def found(self) -> Reading:
        return Reading(**self.shown)
