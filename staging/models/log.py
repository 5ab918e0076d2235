"""What has happened to staged rows: their errors, their history and their results."""

from typing import ClassVar

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from batchjobs.kit.audit import ROW, AuditEntry

# This takes the place of an erased text. It is also the action of the entry in an erased row's history.
ERASED, ERASING = "[erased]", "erased"


class ErrorEntry(models.Model):
    """One reason for one failure of a row. A row's unresolved entries are why it is in Error now."""

    kind = models.CharField(_("kind"), max_length=60)
    row_id = models.BigIntegerField(_("row"))
    # A copy of the row's company, to skip other companies' entries quickly. It is null if the company is not known.
    company = models.TextField(null=True)
    # The line of a document that it is about: its id, and the number that users know it by.
    line_id = models.BigIntegerField(null=True)
    line = models.IntegerField(_("line"), null=True)
    code = models.CharField(_("code"), max_length=60)
    message = models.TextField(_("message"))
    # The message without what is particular to the row, in the language that the project had at the time.
    cause = models.TextField(_("cause"))
    # It is empty if it equals `cause`. Entries are grouped by it, so that a change of language does not split a group.
    english_cause = models.TextField(blank=True, db_default="")
    # The name of a field whose value could not be taken, until someone corrects it. Until then the row cannot be
    # re-posted.
    wrong_field = models.CharField(max_length=100, blank=True, db_default="")
    cell = models.TextField(_("text of the cell"), blank=True, db_default="")
    traceback = models.TextField(_("traceback"), blank=True, db_default="")
    run_id = models.BigIntegerField(_("run"), null=True)
    at = models.DateTimeField(pgettext_lazy("column", "failed"), db_default=Now())
    resolution = models.CharField(max_length=12, blank=True, db_default="")
    resolved_at = models.DateTimeField(pgettext_lazy("column", "resolved"), null=True)
    resolved_by = models.CharField(_("resolved by"), max_length=200, blank=True, db_default="")

    class Meta:
        verbose_name = _("error log entry")
        verbose_name_plural = _("error log entries")
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["row_id", "kind"], name="staging_error_of_row"),
            # With the row, so that looking up a row's reasons is cheap whichever index stale statistics suggest.
            models.Index(fields=["kind", "row_id"], condition=Q(resolved_at=None), name="staging_error_open"),
        ]

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class RowEventManager(models.Manager["RowEvent"]):
    def get_queryset(self) -> models.QuerySet["RowEvent"]:
        return super().get_queryset().filter(topic=ROW)


class RowEvent(AuditEntry):
    """An entry of the audit trail that says who corrected, re-posted, discarded, restored or reversed a row.

    In its `changes`, the key for a field of a document's line is "line 7: field".
    """

    objects: ClassVar[RowEventManager] = RowEventManager()

    class Meta:
        proxy = True
        default_permissions = ()


class RowResult(models.Model):
    """What posting a row returned, for its sender."""

    kind = models.CharField(max_length=60)
    row_id = models.BigIntegerField()
    value = models.JSONField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["row_id", "kind"], name="staging_result_of_row")]
