"""Roles are auth groups that `migrate` creates and fills."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.apps import AppConfig
from django.db import connection

AUDITOR = "Auditor"
Grants = Mapping[str, Iterable[str]]  # role: codenames of one app's permissions
# Each is asked about every app, and says what roles may do there.
offers: list[Callable[[AppConfig], Grants]] = []


def codenames(actions: str, model_names: Iterable[str]) -> list[str]:
    return [f"{action}_{name}" for name in model_names for action in actions.split()]


def view_all(app: AppConfig) -> list[str]:
    return [f"view_{model._meta.model_name}" for model in app.get_models()]


def on_migrated(sender: AppConfig, using: str, **kwargs: Any) -> None:
    """A group that has any permission on a model keeps just those, so an administrator's choice survives an upgrade."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for offer in offers:
        for role, names in offer(sender).items():
            wanted[role].update(names)
    if not wanted or using != "default":
        return
    from django.contrib.auth.management import create_permissions  # not every host's commands have the auth app
    from django.contrib.auth.models import Group, Permission

    if Group._meta.db_table not in connection.introspection.table_names():
        return  # only some apps have been migrated so far
    create_permissions(**{**kwargs, "app_config": sender, "verbosity": 0})
    for role, names in wanted.items():
        group = Group.objects.get_or_create(name=role)[0]
        permissions = Permission.objects.filter(content_type__app_label=sender.label, codename__in=names)
        group.permissions.add(*permissions.exclude(content_type__in=group.permissions.values("content_type")))
