"""The tables of `batch_each`. A staged row stands for each record, so that records are processed as rows are posted."""

from uuid import uuid4

from django.db import models

from batchjobs.kit.scopes import companies_field
from staging.models.row import StagedRow


class Selection(models.Model):
    """The records that one task selected, or that a user chose for it."""

    # The model's label, such as "shop.Order".
    model = models.CharField(max_length=200)
    params = models.JSONField()
    companies = companies_field()
    key = models.UUIDField(default=uuid4)
    task_run_id = models.BigIntegerField(null=True, unique=True)
    # The selection's RecordKeys lie between these ids.
    first_id = models.BigIntegerField(default=0)
    last_id = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()


class RecordKey(StagedRow):
    kind = models.CharField(max_length=60, editable=False)
    selection_id = models.BigIntegerField(editable=False)
    # The record's primary key. A block has an array of primary keys.
    key = models.TextField()
    # The number of keys, which is above 1 for a block. See each/keys.py.
    size = models.IntegerField(db_default=1, editable=False)

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(
                fields=["kind", "key"], condition=models.Q(status="error", size=1), name="staging_failed_record"
            )
        ]
