from django.db import models
from django.db.models.functions import Now


class ImportStatus(models.TextChoices):
    UPLOADED = "uploaded", "Not confirmed"
    STAGING = "staging", "Being staged"
    STAGED = "staged", "Staged"
    WITHDRAWN = "withdrawn", "Withdrawn"


class Import(models.Model):
    """A file. It has no rows until it is confirmed and staged."""

    kind = models.CharField(max_length=60)
    file_name = models.CharField("file", max_length=255)
    size = models.BigIntegerField()
    sha256 = models.CharField("SHA-256", max_length=64, db_index=True)
    status = models.CharField(max_length=10, choices=ImportStatus)
    options = models.JSONField(default=dict)
    # What reading the file found: see intake.files.Reading. For an upload, until it is staged, its preview.
    reading = models.JSONField(null=True)
    # By currency, what corrections have added to the file's totals since.
    corrections = models.JSONField(default=dict)
    # Its rows lie between these, which spares the staging tables an index.
    first_row_id = models.BigIntegerField(default=0)
    last_row_id = models.BigIntegerField(default=0)
    job_id = models.BigIntegerField(null=True)
    created_at = models.DateTimeField("received", db_default=Now())
    created_by = models.CharField("by", max_length=200, blank=True)
    note = models.TextField(blank=True)

    class Meta:
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return f"{self.file_name} (import {self.pk})"

    @property
    def mends(self) -> bool:
        """Whether the file is an export, which corrects rows and stages none."""
        return bool(self.reading and self.reading.get("lines") and not self.reading["rows"])


class FilePart(models.Model):
    """The original file, kept in the database so that it commits with its rows and every host can read it."""

    source_import = models.ForeignKey(Import, models.CASCADE, related_name="parts")
    deflated = models.BinaryField()

    class Meta:
        default_permissions = ()


class SourceLine(models.Model):
    """One of the lines that were grouped into a row."""

    kind = models.CharField(max_length=60)
    row_id = models.BigIntegerField()
    line = models.IntegerField()
    values = models.JSONField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["row_id", "kind"], name="staging_line_of_row")]


class ImportProfile(models.Model):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=60)
    options = models.JSONField(default=dict)

    class Meta:
        ordering = ["kind", "name"]
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="staging_profile_once")]

    def __str__(self) -> str:
        return self.name
