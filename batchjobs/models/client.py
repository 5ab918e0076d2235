import secrets
from hashlib import sha256

from django.db import models
from django.db.models.functions import Now

from batchjobs.kit.actors import Actor, Sort


def token_hash(token: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing but delay.
    return sha256(token.encode(errors="replace")).hexdigest()


class Client(models.Model):
    """A terminal or system that may use the HTTP API."""

    name = models.CharField(max_length=100, unique=True)
    # This maps each sort of grant, such as "jobs", to the names that the client may use.
    grants = models.JSONField(default=dict, editable=False)
    revoked = models.BooleanField(default=False, help_text="Its token is refused. What it has sent stays.")
    token_hash = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField("created", db_default=Now(), editable=False)

    class Meta:
        ordering = ["name"]
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return self.name

    def granted(self, sort: str) -> list[str]:
        return list(self.grants.get(sort, ()))

    @property
    def actor(self) -> Actor:
        return Actor(Sort.CLIENT, f"the client {self}", frozenset(self.granted("companies")) or None)

    def new_token(self) -> str:
        """Return a new token, which replaces the old one when the client is saved. Only its hash is stored."""
        token = f"stg_{secrets.token_urlsafe(32)}"
        self.token_hash = token_hash(token)
        return token
