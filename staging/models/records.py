"""Work over an existing table. A staged row stands for each record, so that it is processed as a row is posted."""

from uuid import uuid4

from django.db import models

from batchjobs.kit.scopes import companies_field
from staging.models.row import StagedRow


class Selection(models.Model):
    """The records that one task selected, or that a user chose for it."""

    model = models.CharField(max_length=200)  # its label
    params = models.JSONField()
    companies = companies_field()
    key = models.UUIDField(default=uuid4)
    task_run_id = models.BigIntegerField(null=True, unique=True)
    # Its keys lie between these.
    first_id = models.BigIntegerField(default=0)
    last_id = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()


class RecordKey(StagedRow):
    kind = models.CharField(max_length=60, editable=False)
    selection_id = models.BigIntegerField(editable=False)
    key = models.TextField()  # the record's primary key, or for a block an array of them
    size = models.IntegerField(db_default=1, editable=False)  # more for a block: see each/keys.py

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(
                fields=["kind", "key"], condition=models.Q(status="error", size=1), name="staging_failed_record"
            )
        ]
