from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now


class DeliveryStatus(models.TextChoices):
    PENDING = "pending", "Pending"
    DELIVERED = "delivered", "Delivered"
    GIVEN_UP = "given_up", "Given up"


class Delivery(models.Model):
    """One webhook for one receiver, whose address and secret stay in the settings."""

    receiver = models.CharField(max_length=100)
    message_id = models.UUIDField("message id", default=uuid4)
    type = models.CharField(max_length=40)
    # If an event can be reported more than once, the key names the event so that each receiver gets it only once.
    key = models.CharField(max_length=200, blank=True)
    # The text is what people read, in the admin and in chat rooms.
    text = models.TextField()
    data = models.JSONField()
    created_at = models.DateTimeField("created", db_default=Now(), db_index=True)

    status = models.CharField(max_length=10, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    due_at = models.DateTimeField("next try", db_default=Now())
    tries = models.PositiveIntegerField(default=0)
    failing_since = models.DateTimeField(null=True)
    answer = models.TextField("last answer", blank=True)

    class Meta:
        verbose_name, verbose_name_plural = "webhook delivery", "webhook deliveries"
        default_permissions = ("view",)
        permissions = [("send_delivery", "Can resend webhooks, and send a test")]
        constraints = [
            models.UniqueConstraint(fields=["receiver", "key"], condition=~Q(key=""), name="batchjobs_reported_once")
        ]
        indexes = [
            models.Index(
                fields=["receiver", "due_at", "id"], condition=Q(status="pending"), name="batchjobs_delivery_due"
            )
        ]

    def __str__(self) -> str:
        return f"{self.type} for {self.receiver}"
