import secrets
from hashlib import sha256

from django.db import models
from django.db.models.functions import Now


def token_hash(token: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing but delay.
    return sha256(token.encode(errors="replace")).hexdigest()


class Client(models.Model):
    """A terminal or system that may send rows over HTTP."""

    name = models.CharField(max_length=100, unique=True)
    kinds = models.JSONField(default=list)
    revoked = models.BooleanField(default=False, help_text="Its token is refused. Its rows stay.")
    token_hash = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField("created", db_default=Now(), editable=False)

    class Meta:
        ordering = ["name"]
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return self.name

    def new_token(self) -> str:
        """Replaces the old one when the client is saved. Only its hash is kept."""
        token = f"stg_{secrets.token_urlsafe(32)}"
        self.token_hash = token_hash(token)
        return token


class Receipt(models.Model):
    """Which client sent a row, and under which idempotency key."""

    client = models.ForeignKey(Client, models.PROTECT, db_index=False)
    kind = models.CharField(max_length=60)
    key = models.CharField(max_length=200, null=True)
    digest = models.CharField(max_length=32)
    row_id = models.BigIntegerField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["client", "kind", "key"], name="staging_key_once")]
        indexes = [models.Index(fields=["row_id", "kind"], name="staging_receipt_of_row")]
