"""The kinds that a user may work with, and their pages."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.actors import Actor
from batchjobs.kit.site import admin_url
from staging.kinds import RegisteredKind, kinds, record_kinds


def kinds_for(request: HttpRequest, action: str) -> list[RegisteredKind]:
    return [kind for kind in kinds.values() if kind.allows(Actor.of(request.user), action)]


def kinds_in_log(request: HttpRequest) -> list[RegisteredKind]:
    """The kinds whose errors the user may see. A `batch_each`'s errors need only the permission of its task."""
    staged = kinds_for(request, "view") if request.user.has_perm("staging.view_errorentry") else []
    return [*staged, *(kind for kind in record_kinds.values() if kind.allows(Actor.of(request.user), "view"))]


def kind_url(kind: RegisteredKind, page: str, *args: Any, query: str = "") -> str:
    meta = kind.model._meta
    return admin_url(f"{meta.app_label}_{meta.model_name}_{page}", *args) + (f"?{query}" if query else "")


def failed_url(kind: RegisteredKind, **filtered: Any) -> str:
    """The URL that lists the kind's rows in Error. A `batch_each` has no list of rows, so it gets the error log."""
    if kind.name in record_kinds:
        return (
            f"{admin_url('staging_errorentry_changelist')}?{urlencode({'kind': kind.name, 'state': 'open'} | filtered)}"
        )
    return kind_url(kind, "changelist", query=urlencode(filtered or {"status": "error"}))


@admin.display(description=_("kind"), ordering="kind")
def of_kind(instance: Any) -> str:
    """A column, for a model that names a kind."""
    return kinds[instance.kind].label if instance.kind in kinds else str(instance.kind)
