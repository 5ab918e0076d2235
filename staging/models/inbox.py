from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from staging.models.imports import Import, ImportStatus


class InboxFile(models.Model):
    """A file that was found in an inbox.

    The record commits with the file's import or refusal, so a later pass can finish what a crash cut short.
    """

    inbox = models.CharField(max_length=100)
    name = models.CharField("file", max_length=255)
    # The name, size and time together tell the file from a later one of the same name. The name is kept as bytes,
    # because a file's name need not be valid text.
    raw_name = models.BinaryField()
    size = models.BigIntegerField()
    modified_at = models.DateTimeField()
    digest = models.CharField(max_length=64, blank=True, db_default="")
    source_import = models.ForeignKey(Import, models.PROTECT, null=True, related_name="+", verbose_name="import")
    # Whether the file has the same name and content as the earlier file that made `source_import`.
    is_repeat = models.BooleanField(default=False)
    refusal = models.TextField(blank=True)
    found_at = models.DateTimeField("found", db_default=Now())
    finished_at = models.DateTimeField(null=True)
    moved_to = models.TextField(blank=True)
    # The file has been copied to `moved_to`, but could not be deleted from the inbox.
    is_left_behind = models.BooleanField(default=False, db_default=False)

    class Meta:
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["inbox", "id"], name="staging_inbox_files"),
            models.Index(fields=["inbox", "name"], condition=Q(finished_at=None), name="staging_inbox_open"),
            models.Index(fields=["inbox"], condition=Q(is_left_behind=True), name="staging_inbox_left_behind"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def outcome(self) -> str:
        if self.refusal:
            return f"Refused. {self.refusal}"
        if self.is_repeat:
            return f"The same as import {self.source_import_id}, so not imported again."
        if self.source_import and self.source_import.is_void:
            return f"Import {self.source_import_id}. {self.source_import.note}"
        if self.source_import and self.source_import.status == ImportStatus.UPLOADED:
            return f"Import {self.source_import_id}, which waits for approval."
        return f"Import {self.source_import_id}{'' if self.finished_at else ', not posted and moved yet'}."
