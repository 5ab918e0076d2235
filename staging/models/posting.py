"""The tables that posting keeps for its own use, and the subscriptions to its errors."""

from collections.abc import Collection

from django.conf import settings
from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _


class StopCause(models.TextChoices):
    TIMEOUT = "timeout"
    ABORT = "abort"


class ChunkInFlight(models.Model):
    """A chunk that is being posted, or whose worker died. See posting/suspects.py.

    It is written over a second connection and deleted by the chunk's own transaction, so it stays if the worker dies.
    """

    worker = models.CharField(max_length=60)
    kind = models.CharField(max_length=60)
    first_id = models.BigIntegerField()
    last_id = models.BigIntegerField()
    # The ids with commas between them. It is empty if the chunk has every id from the first to the last.
    row_ids = models.TextField()
    crashed = models.BooleanField(db_default=False)
    at = models.DateTimeField(db_default=Now())
    # A chunk that is posted on arrival has no task, so its timeout and its abort are kept here.
    on_arrival = models.BooleanField(db_default=False)
    stop_cause = models.CharField(max_length=7, choices=StopCause, blank=True, db_default="")
    stop_message = models.TextField(blank=True, db_default="")

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["kind", "last_id"], name="staging_chunk_of_kind")]

    @property
    def ids(self) -> Collection[int]:
        return set(map(int, self.row_ids.split(","))) if self.row_ids else range(self.first_id, self.last_id + 1)


class LaneHint(models.Model):
    """Says that a lane may have rows to post. With an empty key, any lane of the kind may have some."""

    id = models.BigAutoField(primary_key=True)
    kind = models.TextField()
    lane_key = models.TextField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["kind", "lane_key"], name="staging_hint_of_kind")]


class RowWait(models.Model):
    """A row whose posting raised Retry. It keeps its status, and is not tried before its time."""

    id = models.BigAutoField(primary_key=True)
    kind = models.CharField(max_length=60)
    row_id = models.BigIntegerField()
    until = models.DateTimeField()
    tries = models.IntegerField()
    cause = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["kind", "row_id"], name="staging_wait_of_row")]


class ErrorNotice(models.Model):
    """Says that rows have failed and that subscribers have not been told yet.

    Posting only inserts notices and never updates one, so workers do not wait for each other here.
    """

    kind = models.CharField(max_length=60)
    rows = models.IntegerField()
    at = models.DateTimeField(db_default=Now())

    class Meta:
        default_permissions = ()


class Subscription(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", verbose_name=_("user"))
    kind = models.CharField(_("kind"), max_length=60)
    popup = models.BooleanField(_("pop-up"), default=False)
    email = models.BooleanField(_("e-mail"), default=False)

    class Meta:
        verbose_name = _("error subscription")
        verbose_name_plural = _("error subscriptions")
        constraints = [models.UniqueConstraint(fields=["kind", "user"], name="staging_subscription_once")]

    def __str__(self) -> str:
        # Translators: This names a user's subscription to the errors of one kind of rows.
        return gettext("{kind} for {user}").format(kind=self.kind.replace("-", " "), user=self.user)
