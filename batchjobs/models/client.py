import secrets
from hashlib import sha256

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.actors import Actor, Sort
from batchjobs.kit.language import project_language


def token_hash(token: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing but delay.
    return sha256(token.encode(errors="replace")).hexdigest()


class Client(models.Model):
    """A terminal or system that may use the HTTP API."""

    name = models.CharField(_("name"), max_length=100, unique=True)
    # This maps each sort of grant, such as "jobs", to the names that the client may use.
    # Translators: These are the things that a client of the API may use.
    grants = models.JSONField(_("grants"), default=dict, editable=False)
    revoked = models.BooleanField(
        pgettext_lazy("column", "revoked"), default=False, help_text=_("Its token is refused. What it has sent stays.")
    )
    token_hash = models.CharField(_("token hash"), max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(pgettext_lazy("column", "created"), db_default=Now(), editable=False)

    class Meta:
        # Translators: This is a terminal or system that uses the HTTP API, and not a customer.
        verbose_name = _("client")
        verbose_name_plural = _("clients")
        ordering = ["name"]
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return self.name

    def granted(self, sort: str) -> list[str]:
        return list(self.grants.get(sort, ()))

    @property
    def actor(self) -> Actor:
        with project_language():
            # Translators: This stands in place of a user's name, mostly after “by”. A client is a system.
            name = gettext("the client {name}").format(name=self)
        return Actor(Sort.CLIENT, name, frozenset(self.granted("companies")) or None)

    def new_token(self) -> str:
        """Return a new token, which replaces the old one when the client is saved. Only its hash is stored."""
        token = f"stg_{secrets.token_urlsafe(32)}"
        self.token_hash = token_hash(token)
        return token
