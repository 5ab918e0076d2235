from dataclasses import dataclass, field
from typing import Any

from django.db import models
from django.db.models.functions import Now

from batchjobs.kit.actors import ID_LENGTH


class ImportStatus(models.TextChoices):
    UPLOADED = "uploaded", "Not confirmed"
    STAGING = "staging", "Being staged"
    STAGED = "staged", "Staged"
    WITHDRAWN = "withdrawn", "Withdrawn"


@dataclass
class Reading:
    """What a file was found to hold."""

    mapping: dict[str, str] = field(default_factory=dict)
    recognised: str = ""  # The name of the well-known export that it is.
    lines: int = 0
    skipped: int = 0
    skipped_lines: list[Any] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rows: int = 0
    errors: int = 0
    mended: int = 0
    totals: dict[str, str] = field(default_factory=dict)
    sample: list[Any] = field(default_factory=list)
    problems: list[Any] = field(default_factory=list)  # [line, code, message] of the first rows in Error
    changes: list[Any] = field(default_factory=list)  # [line, row, field, old, new] of an export's first corrections
    unlisted_changes: int = 0
    created: dict[str, Any] = field(default_factory=dict)  # by a plural such as "vendors": [how many, the first names]
    # For an approver.
    largest: list[Any] = field(default_factory=list)  # [line, what the row says, its amount]
    new_names: dict[str, list[str]] = field(default_factory=dict)  # by a heading, such as "New vendors"

    @property
    def created_in_words(self) -> list[str]:
        """Such as "vendors (2): Acme; Birch"."""
        return [
            f"{plural} ({number:,}): {'; '.join(names)}{'; and more' if number > len(names) else ''}"
            for plural, (number, names) in self.created.items()
        ]


class Import(models.Model):
    """A file. It has no rows until it is confirmed and staged."""

    kind = models.CharField(max_length=60)
    file_name = models.CharField("file", max_length=255)
    size = models.BigIntegerField()
    sha256 = models.CharField("SHA-256", max_length=64, db_index=True)
    status = models.CharField(max_length=10, choices=ImportStatus)
    options = models.JSONField(default=dict)
    # The last try at reading it gave a Reading, which for an upload is its preview, or else a refusal.
    reading = models.JSONField(null=True)
    refusal = models.TextField(blank=True, db_default="", default="")
    proposal = models.JSONField(null=True)  # with a refusal: options to confirm
    headers = models.JSONField(default=list, db_default=[])  # as far as that try came
    first_values = models.JSONField(default=list, db_default=[])  # one under each header
    # By currency, what corrections have added to the file's totals since.
    corrections = models.JSONField(default=dict)
    # Its rows lie between these, which spares the staging tables an index.
    first_row_id = models.BigIntegerField(default=0)
    last_row_id = models.BigIntegerField(default=0)
    job_id = models.BigIntegerField(null=True)
    created_at = models.DateTimeField("received", db_default=Now())
    created_by = models.CharField("by", max_length=200, blank=True)
    created_by_id = models.CharField("user id", max_length=ID_LENGTH, blank=True, default="", db_default="")
    companies = models.JSONField(null=True)  # of its lines. Until they are known, it is its uploader's alone.
    note = models.TextField(blank=True)
    reversed = models.BooleanField(default=False, db_default=False)  # its postings have been undone by their kind

    class Meta:
        default_permissions = ("add", "change", "view")
        permissions = [("view_audittrail", "Can export the audit trail")]

    def __str__(self) -> str:
        return f"{self.file_name} (import {self.pk})"

    @property
    def is_void(self) -> bool:
        """None of its rows is ever to be posted."""
        return self.reversed or self.status == ImportStatus.WITHDRAWN

    @property
    def found(self) -> Reading | None:
        return Reading(**self.reading) if self.reading else None

    @property
    def mends(self) -> bool:
        """Whether the file is an export, which corrects rows and stages none."""
        return bool(self.found and self.found.lines and not self.found.rows)


class FilePart(models.Model):
    """The original file, kept in the database so that it commits with its rows and every host can read it."""

    source_import = models.ForeignKey(Import, models.CASCADE, related_name="parts")
    deflated = models.BinaryField()

    class Meta:
        default_permissions = ()


class SourceFile(models.Model):
    """A file in an imported ZIP. Its place there is the line of its row."""

    source_import = models.ForeignKey(Import, models.CASCADE, related_name="members", db_index=False)
    line = models.IntegerField()
    name = models.CharField(max_length=255)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["source_import", "line"], name="staging_file_of_line")]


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
