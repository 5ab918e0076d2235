from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured
from django.db import models, transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.db.models.signals import class_prepared
from django.dispatch import receiver
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy


class RowStatus(models.TextChoices):
    TO_BE_PROCESSED = "to_be_processed", pgettext_lazy("status", "To be processed")
    IN_PROCESSING = "in_processing", pgettext_lazy("status", "In processing")
    PROCESSED = "processed", pgettext_lazy("status", "Processed")
    ERROR = "error", pgettext_lazy("status", "Error")
    DISCARDED = "discarded", pgettext_lazy("status", "Discarded")


PENDING = (RowStatus.TO_BE_PROCESSED.value, RowStatus.IN_PROCESSING.value)


class StagedRowQuerySet(models.QuerySet[Any]):
    def bulk_create(self, objs: Iterable[Any], *args: Any, **kwargs: Any) -> list[Any]:
        rows = list(objs)
        with transaction.atomic():
            self.model.admit(rows)
            return super().bulk_create(rows, *args, **kwargs)


class StagedRow(models.Model):
    """The abstract model that a kind's model extends. It has few columns, because each row is updated twice."""

    id = models.BigAutoField(primary_key=True)
    status = models.CharField(
        max_length=15, choices=RowStatus, default="to_be_processed", db_default="to_be_processed", editable=False
    )
    # These are plain ids. Foreign keys would double the snapshot's time, keep history from being pruned, and make a
    # circle of migrations for an app that also holds the user model.
    source_import_id = models.BigIntegerField(_("import"), null=True, editable=False)
    run_id = models.BigIntegerField(null=True, editable=False)
    chosen_for_job = models.BigIntegerField(null=True, editable=False)
    source_line = models.IntegerField(_("line"), null=True, editable=False)
    lane_key = models.CharField(_("lane"), max_length=200, default="", db_default="", editable=False)
    received_at = models.DateTimeField(pgettext_lazy("column", "received"), db_default=Now(), editable=False)
    processed_at = models.DateTimeField(pgettext_lazy("column", "processed"), null=True, editable=False)

    objects = StagedRowQuerySet.as_manager()

    # Registering a kind replaces this, so that rows made through the ORM join their lanes like any others.
    admit: ClassVar[Callable[[list[Any]], None]] = staticmethod(lambda rows: None)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic(savepoint=False):
            if self._state.adding:
                type(self).admit([self])
            super().save(*args, **kwargs)


# As an argument of the field, this would call for a migration in every app that has a staging model.
StagedRow._meta.get_field("status").verbose_name = _("status")


class StagedLine(models.Model):
    """The abstract model of a document's lines. It needs a foreign key to the header, which has the status."""

    id = models.BigAutoField(primary_key=True)
    source_line = models.IntegerField(_("line"), null=True, editable=False)

    class Meta:
        abstract = True


OWN_FIELDS = frozenset(field.name for field in StagedRow._meta.fields)
OWN_LINE_FIELDS = frozenset(field.name for field in StagedLine._meta.fields)


def is_text(field: "models.Field[Any, Any]") -> bool:
    return isinstance(field, models.CharField | models.TextField)


@receiver(class_prepared)
def _prepare_model(sender: type[models.Model], **kwargs: Any) -> None:
    """Check the fields of a staging model, and add its indexes or its ordering.

    StagedRow.Meta cannot do this, because a kind's model may replace Meta, and index names must fit in 30 characters.
    """
    meta = sender._meta
    if issubclass(sender, StagedRow) and not meta.proxy:
        _prepare_fields(meta, StagedRow)
        _add_indexes(meta)
    elif issubclass(sender, StagedLine) and not meta.proxy:
        _prepare_fields(meta, StagedLine)
        # Ids follow the order of the lines in the file.
        meta.ordering = meta.ordering or ["id"]


def _prepare_fields(meta: Any, base: type[models.Model]) -> None:
    if not (meta.pk.name == "id" and isinstance(meta.pk, models.AutoField)):
        raise ImproperlyConfigured(f"{meta.label} cannot have a primary key of its own: rows are posted by their id.")
    own = {field.name for field in base._meta.fields}
    for field in meta.local_fields:
        if field.name in own and field.editable and not field.primary_key:
            raise ImproperlyConfigured(f"{meta.label} cannot have a field named {field.name}: {base.__name__} has it.")
        leads_to_header = base is StagedLine and field.is_relation
        if field.name not in own and field.editable and not is_text(field) and not leads_to_header:
            # The field must allow null, because a line is staged even when one of its cells cannot be read.
            field.null = True


def _add_indexes(meta: Any) -> None:
    stem = f"staged_{blake2b(meta.label_lower.encode(), digest_size=6).hexdigest()}"
    in_lane = ~Q(lane_key="")
    meta.indexes = [
        *meta.indexes,
        models.Index(fields=["status", "id"], condition=~Q(status="processed"), name=f"{stem}_open"),
        models.Index(fields=["lane_key", "id"], condition=in_lane & Q(status__in=PENDING), name=f"{stem}_lane"),
        models.Index(fields=["lane_key", "id"], condition=in_lane & Q(status="error"), name=f"{stem}_held"),
    ]
    # Django makes migrations from `original_attrs`.
    meta.original_attrs["indexes"] = meta.indexes
