from dataclasses import dataclass, field
from typing import Any

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.actors import ID_LENGTH
from batchjobs.kit.text import number


class ImportStatus(models.TextChoices):
    UPLOADED = "uploaded", pgettext_lazy("status", "Not confirmed")
    STAGING = "staging", pgettext_lazy("status", "Being staged")
    STAGED = "staged", pgettext_lazy("status", "Staged")
    WITHDRAWN = "withdrawn", pgettext_lazy("status", "Withdrawn")
    REJECTED = "rejected", pgettext_lazy("status", "Rejected")


@dataclass
class Reading:
    """What a file was found to hold."""

    mapping: dict[str, str] = field(default_factory=dict)
    # The name of the well-known export that the file was recognised as.
    recognised: str = ""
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
    # What the import created, as [how many, the first names] under a plural such as "vendors".
    created: dict[str, Any] = field(default_factory=dict)
    # The remaining fields are only for an approver.
    # This maps the id of each corrected row to what the row is called and its amount, both before the correction.
    changed_rows: dict[str, list[str]] = field(default_factory=dict)
    totals_before: dict[str, str] = field(default_factory=dict)
    totals_after: dict[str, str] = field(default_factory=dict)
    largest: list[Any] = field(default_factory=list)  # [line, what the row says, its amount]
    new_names: dict[str, list[str]] = field(default_factory=dict)  # by a heading, such as "New vendors"

    @property
    def created_in_words(self) -> list[str]:
        """What the import created, in lines such as "vendors (2): Acme; Birch"."""
        said = []
        for plural, (count, names) in self.created.items():
            # Translators: An example is "vendors (120): Acme; Birch; and more".
            words = (
                gettext("{things} ({count}): {names}; and more")
                if count > len(names)
                else gettext("{things} ({count}): {names}")
            )
            said.append(words.format(things=gettext(plural), count=number(count), names="; ".join(names)))
        return said


class Import(models.Model):
    """A file. It has no rows until it is confirmed and staged."""

    kind = models.CharField(_("kind"), max_length=60)
    file_name = models.CharField(_("file"), max_length=255)
    size = models.BigIntegerField(_("size"))
    sha256 = models.CharField("SHA-256", max_length=64, db_index=True)
    status = models.CharField(_("status"), max_length=10, choices=ImportStatus)
    options = models.JSONField(_("options"), default=dict)
    # The last try at reading the file gave either a Reading, which for an upload is its preview, or a refusal.
    reading = models.JSONField(null=True)
    refusal = models.TextField(_("refusal"), blank=True, db_default="", default="")
    # The options that a refusal proposes, for the user to confirm.
    proposal = models.JSONField(null=True)
    # The file's headers, if the last try got far enough to find them.
    headers = models.JSONField(default=list, db_default=[])
    # One value from under each header.
    first_values = models.JSONField(default=list, db_default=[])
    # The amounts by which corrections have changed the file's totals, by currency.
    corrections = models.JSONField(default=dict)
    # The import's rows lie between these ids, which saves the staging tables an index on the import.
    first_row_id = models.BigIntegerField(default=0)
    last_row_id = models.BigIntegerField(default=0)
    job_id = models.BigIntegerField(null=True)
    created_at = models.DateTimeField(pgettext_lazy("column", "received"), db_default=Now())
    created_by = models.CharField(pgettext_lazy("column", "by"), max_length=200, blank=True)
    created_by_id = models.CharField(_("user id"), max_length=ID_LENGTH, blank=True, default="", db_default="")
    # The companies of the file's lines. Until they are known, a user who is limited to companies sees only their own
    # upload.
    companies = models.JSONField(_("companies"), null=True)
    note = models.TextField(_("note"), blank=True)
    # Whether the kind has reversed the import's postings.
    reversed = models.BooleanField(pgettext_lazy("column", "reversed"), default=False, db_default=False)

    class Meta:
        verbose_name = _("import")
        verbose_name_plural = _("imports")
        default_permissions = ("add", "change", "view")
        permissions = [
            ("view_audittrail", "Can see and export the audit trail"),
            ("erase_personal_data", "Can erase personal data"),
        ]

    def __str__(self) -> str:
        return gettext("{file} (import {number})").format(file=self.file_name, number=self.pk)

    @property
    def is_void(self) -> bool:
        """Whether the import was withdrawn, rejected or reversed, so that none of its rows may be posted."""
        return self.reversed or self.status in (ImportStatus.WITHDRAWN, ImportStatus.REJECTED)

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
    """A file in an imported ZIP. Its position in the ZIP is the `source_line` of its row."""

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
    name = models.CharField(_("name"), max_length=100)
    kind = models.CharField(_("kind"), max_length=60)
    options = models.JSONField(_("options"), default=dict)

    class Meta:
        verbose_name = _("import profile")
        verbose_name_plural = _("import profiles")
        ordering = ["kind", "name"]
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="staging_profile_once")]

    def __str__(self) -> str:
        return self.name
