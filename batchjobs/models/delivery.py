"""The outbox. See alerts/outbox.py."""

from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.models.alert import Alert


class Channel(models.TextChoices):
    WEBHOOK = "webhook", _("Webhook")
    MAIL = "mail", _("E-mail")
    SIGNAL = "signal", _("Signal")


class DeliveryStatus(models.TextChoices):
    PENDING = "pending", pgettext_lazy("status", "Pending")
    DELIVERED = "delivered", pgettext_lazy("status", "Delivered")
    GIVEN_UP = "given_up", pgettext_lazy("status", "Given up")


class Delivery(models.Model):
    """One message for one receiver: a webhook, or an alert's mail or signal."""

    channel = models.CharField(_("channel"), max_length=7, choices=Channel, default=Channel.WEBHOOK)
    # This is an e-mail address, the signal's name, or the name of a receiver of webhooks in the settings.
    receiver = models.CharField(_("receiver"), max_length=254)
    message_id = models.UUIDField(_("message id"), default=uuid4)
    type = models.CharField(_("type"), max_length=40)
    # If an event can be reported more than once, the key names the event so that each receiver gets it only once.
    key = models.CharField(_("key"), max_length=200, blank=True)
    # A webhook holds its own text and data. A mail or a signal takes them from its alert.
    text = models.TextField(_("text"))
    data = models.JSONField(_("data"), default=dict)
    alert = models.ForeignKey(Alert, models.CASCADE, verbose_name=_("alert"), null=True, related_name="deliveries")
    created_at = models.DateTimeField(pgettext_lazy("column", "created"), db_default=Now(), db_index=True)

    status = models.CharField(_("status"), max_length=10, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    # This is when it was created, or last resent.
    queued_at = models.DateTimeField(db_default=Now())
    due_at = models.DateTimeField(_("next try"), db_default=Now())
    tries = models.PositiveIntegerField(_("tries"), default=0)
    failing_since = models.DateTimeField(_("failing since"), null=True)
    answer = models.TextField(_("last answer"), blank=True)

    class Meta:
        verbose_name = _("outgoing message")
        verbose_name_plural = _("outbox")
        default_permissions = ("view",)
        permissions = [("send_delivery", "Can resend webhooks, and send a test")]
        constraints = [
            models.UniqueConstraint(fields=["receiver", "key"], condition=~Q(key=""), name="batchjobs_reported_once")
        ]
        indexes = [
            models.Index(
                fields=["channel", "receiver", "due_at", "id"],
                condition=Q(status="pending"),
                name="batchjobs_delivery_due",
            )
        ]

    def __str__(self) -> str:
        # Translators: The type of a message is a code, such as run.ended.
        return gettext("{type} for {receiver}").format(type=self.type, receiver=self.receiver_in_words)

    @property
    def receiver_in_words(self) -> str:
        """The signal's receiver is stored under an English name."""
        return gettext(self.receiver) if self.channel == Channel.SIGNAL else self.receiver


class ReceiverState(models.Model):
    """What all servers must know about one receiver of the outbox."""

    channel = models.CharField(max_length=7, choices=Channel)
    receiver = models.CharField(max_length=254)
    paused_until = models.DateTimeField()
    # This is a digest of the address that answered "410 Gone", if one has.
    gone_address = models.CharField(max_length=64, blank=True, db_default="")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["channel", "receiver"], name="batchjobs_receiver_once")]
