from django.db import models


class RateSlot(models.Model):
    """A rate of 20 a second has up to 20 of these. A start takes one, which is free again a second later."""

    id = models.BigAutoField(primary_key=True)
    name = models.TextField()
    number = models.IntegerField()
    free_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["name", "number"], name="batchjobs_slot_once")]
        indexes = [models.Index(fields=["name", "free_at"], name="batchjobs_slot_free")]
