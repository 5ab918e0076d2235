from django.db import models

from batchjobs.models import Client


class Receipt(models.Model):
    """Which client sent a row, and under which idempotency key."""

    client = models.ForeignKey(Client, models.PROTECT, related_name="+", db_index=False)
    kind = models.CharField(max_length=60)
    key = models.CharField(max_length=200, null=True)
    digest = models.CharField(max_length=32)
    row_id = models.BigIntegerField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["client", "kind", "key"], name="staging_key_once")]
        indexes = [models.Index(fields=["row_id", "kind"], name="staging_receipt_of_row")]
