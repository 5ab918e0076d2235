"""A user's rights to a kind are their permissions on its model: view, add to import, change to mend and post."""

from typing import Any

from django.contrib.auth import get_permission_codename
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from batchjobs.site import admin_url
from staging.kinds import RegisteredKind, kinds


def may(request: HttpRequest, action: str, kind: RegisteredKind) -> bool:
    meta = kind.model._meta
    actions = ("view", "change") if action == "view" else (action,)
    return any(request.user.has_perm(f"{meta.app_label}.{get_permission_codename(one, meta)}") for one in actions)


def must(request: HttpRequest, action: str, kind: RegisteredKind) -> None:
    if not may(request, action, kind):
        raise PermissionDenied


def kinds_for(request: HttpRequest, action: str) -> list[RegisteredKind]:
    return [kind for kind in kinds.values() if may(request, action, kind)]


def kind_url(kind: RegisteredKind, page: str, *args: Any, query: str = "") -> str:
    meta = kind.model._meta
    return admin_url(f"{meta.app_label}_{meta.model_name}_{page}", *args) + (query and f"?{query}")
