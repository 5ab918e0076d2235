from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from staging.models.imports import Import, ImportStatus


class InboxFile(models.Model):
    """A file that was found in an inbox.

    The record commits with the file's import or refusal, so a later pass can finish what a crash cut short.
    """

    inbox = models.CharField(_("inbox"), max_length=100)
    name = models.CharField(_("file"), max_length=255)
    # The name, size and time together tell the file from a later one of the same name. The name is kept as bytes,
    # because a file's name need not be valid text.
    raw_name = models.BinaryField()
    size = models.BigIntegerField(_("size"))
    modified_at = models.DateTimeField()
    digest = models.CharField(max_length=64, blank=True, db_default="")
    source_import = models.ForeignKey(Import, models.PROTECT, null=True, related_name="+", verbose_name=_("import"))
    # Whether the file has the same name and content as the earlier file that made `source_import`.
    is_repeat = models.BooleanField(default=False)
    refusal = models.TextField(_("refusal"), blank=True)
    found_at = models.DateTimeField(pgettext_lazy("column", "found"), db_default=Now())
    finished_at = models.DateTimeField(null=True)
    moved_to = models.TextField(_("moved to"), blank=True)
    # The file has been copied to `moved_to`, but could not be deleted from the inbox.
    is_left_behind = models.BooleanField(default=False, db_default=False)

    class Meta:
        verbose_name = _("inbox file")
        verbose_name_plural = _("inbox files")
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
            return gettext("Refused. {reason}").format(reason=self.refusal)
        source, number = self.source_import, self.source_import_id
        if self.is_repeat:
            return gettext("The same as import {number}, so not imported again.").format(number=number)
        if source and source.is_void:
            return " ".join([gettext("Import {number}.").format(number=number), source.note])
        if source and source.status == ImportStatus.UPLOADED:
            return gettext("Import {number}, which waits for approval.").format(number=number)
        if not self.finished_at:
            return gettext("Import {number}, not posted and moved yet.").format(number=number)
        # Translators: "Import" is a noun here: the file became the import with this number.
        return gettext("Import {number}.").format(number=number)
