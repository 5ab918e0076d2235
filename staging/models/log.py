"""The audit trail of staged rows. Nothing deletes from it."""

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from batchjobs.kit.actors import ID_LENGTH


class ErrorEntry(models.Model):
    """One reason for one failure of a row. A row's unresolved entries are why it is in Error now."""

    kind = models.CharField(max_length=60)
    row_id = models.BigIntegerField("row")
    # A copy of the row's company, to skip other companies' entries quickly. It is null if the company is not known.
    company = models.TextField(null=True)
    # The line of a document that it is about: its id, and the number that users know it by.
    line_id = models.BigIntegerField(null=True)
    line = models.IntegerField(null=True)
    code = models.CharField(max_length=60)
    message = models.TextField()
    # Entries are grouped by this text.
    cause = models.TextField()
    # The name of a field whose value could not be taken, until someone corrects it. Until then the row cannot be
    # re-posted.
    wrong_field = models.CharField(max_length=100, blank=True, db_default="")
    cell = models.TextField("text of the cell", blank=True, db_default="")
    traceback = models.TextField(blank=True, db_default="")
    run_id = models.BigIntegerField("run", null=True)
    at = models.DateTimeField("failed", db_default=Now())
    resolution = models.CharField(max_length=12, blank=True, db_default="")
    resolved_at = models.DateTimeField("resolved", null=True)
    resolved_by = models.CharField(max_length=200, blank=True, db_default="")

    class Meta:
        verbose_name = "error log entry"
        verbose_name_plural = "error log entries"
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["row_id", "kind"], name="staging_error_of_row"),
            # With the row, so that looking up a row's reasons is cheap whichever index stale statistics suggest.
            models.Index(fields=["kind", "row_id"], condition=Q(resolved_at=None), name="staging_error_open"),
        ]

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class RowEvent(models.Model):
    """Records who corrected, re-posted, discarded, restored or reversed a row.

    The name stays if the user is deleted.
    """

    kind = models.CharField(max_length=60)
    row_id = models.BigIntegerField()
    action = models.CharField(max_length=12)
    actor = models.CharField(max_length=200, blank=True)
    actor_id = models.CharField(max_length=ID_LENGTH, blank=True, db_default="")
    at = models.DateTimeField(db_default=Now())
    changes = models.JSONField(null=True)  # {field: [old, new]}; for a document's line, the key is "line 7: field"
    reason = models.TextField(blank=True, db_default="")
    job_id = models.BigIntegerField(null=True)
    source_import_id = models.BigIntegerField(null=True)  # the uploaded export that made the correction

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["row_id", "kind"], name="staging_event_of_row"),
            models.Index(
                fields=["source_import_id"], condition=Q(source_import_id__isnull=False), name="staging_event_of_import"
            ),
        ]

    @property
    def listed_changes(self) -> list[tuple[str, str, str]]:
        return [(name, old or "", new or "") for name, (old, new) in sorted((self.changes or {}).items())]


class Poster(models.Model):
    """Records the user for whom a run posted its rows. It stays when the run is deleted."""

    run_id = models.BigIntegerField(primary_key=True)
    actor = models.CharField(max_length=200)
    actor_id = models.CharField(max_length=ID_LENGTH, blank=True)

    class Meta:
        default_permissions = ()


class RowResult(models.Model):
    """What posting a row returned, for its sender."""

    kind = models.CharField(max_length=60)
    row_id = models.BigIntegerField()
    value = models.JSONField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["row_id", "kind"], name="staging_result_of_row")]
