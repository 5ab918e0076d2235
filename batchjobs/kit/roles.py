"""Roles are auth groups that `migrate` creates and fills."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.apps import AppConfig, apps
from django.db import connection
from django.db.models import Q

AUDITOR = "Auditor"
Grants = Mapping[str, Iterable[str]]  # role: codenames of one app's permissions
# Each of these functions is called for every app, and returns the permissions that roles get in that app.
offers: list[Callable[[AppConfig], Grants]] = []

_known_before_migrating: set[int] | None = None


def codenames(actions: str, model_names: Iterable[str]) -> list[str]:
    return [f"{action}_{name}" for name in model_names for action in actions.split()]


def view_all(app: AppConfig) -> list[str]:
    return [f"view_{model._meta.model_name}" for model in app.get_models()]


def on_migrating(sender: AppConfig, using: str, **kwargs: Any) -> None:
    """Note which permissions exist before `migrate`, so that `on_migrated` can tell which ones an upgrade added."""
    global _known_before_migrating
    if using == "default" and sender.label == "auth" and _has_groups():
        _known_before_migrating = set(apps.get_model("auth", "Permission").objects.values_list("pk", flat=True))


def on_migrated(sender: AppConfig, using: str, **kwargs: Any) -> None:
    """Create the roles and add their permissions for this app.

    A role gains only permissions that are new, or that are on a model where the role has none. So a permission that an
    administrator took away stays away, as long as the role keeps another on that model.
    """
    wanted: dict[str, set[str]] = defaultdict(set)
    for offer in offers:
        for role, names in offer(sender).items():
            wanted[role].update(names)
    if not wanted or using != "default" or not _has_groups():
        return
    # These are imported late, because not every host's commands have the auth app.
    from django.contrib.auth.management import create_permissions
    from django.contrib.auth.models import Group, Permission

    create_permissions(**{**kwargs, "app_config": sender, "verbosity": 0})
    for role, names in wanted.items():
        # Bulk writes send no signals. Those would write to the audit trail, whose table may not exist yet.
        if not Group.objects.filter(name=role).exists():
            Group.objects.bulk_create([Group(name=role)])
        group = Group.objects.get(name=role)
        narrowed = Q(content_type__in=group.permissions.values("content_type"))
        if _known_before_migrating is not None:
            narrowed &= Q(pk__in=_known_before_migrating)
        offered = Permission.objects.filter(content_type__app_label=sender.label, codename__in=names)
        link = Group.permissions.through
        granted = [link(group=group, permission=permission) for permission in offered.exclude(narrowed)]
        link.objects.bulk_create(granted, ignore_conflicts=True)


def _has_groups() -> bool:
    """Whether the table of auth groups exists. It may not, if only some apps have been migrated so far."""
    return "auth_group" in connection.introspection.table_names()
