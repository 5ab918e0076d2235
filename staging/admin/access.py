"""The kinds that a user may work with, and their pages."""

from typing import Any

from django.http import HttpRequest

from batchjobs.kit.site import admin_url
from staging.kinds import RegisteredKind, kinds


def kinds_for(request: HttpRequest, action: str) -> list[RegisteredKind]:
    return [kind for kind in kinds.values() if kind.allows(request.user, action)]


def kind_url(kind: RegisteredKind, page: str, *args: Any, query: str = "") -> str:
    meta = kind.model._meta
    return admin_url(f"{meta.app_label}_{meta.model_name}_{page}", *args) + (f"?{query}" if query else "")
