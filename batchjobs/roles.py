"""The four roles, as auth groups. An app's config lists its permissions for each in `batch_roles`."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.apps import AppConfig
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission
from django.db import connection

OPERATOR, FINANCE, MANAGER, AUDITOR = "Batch operator", "Finance", "Finance manager", "Auditor"


def on_migrated(sender: AppConfig, using: str, **kwargs: Any) -> None:
    if using == "default" and (grants := getattr(sender, "batch_roles", None)):
        grant(sender, grants, [model._meta.model_name or "" for model in sender.get_models()], **kwargs)


def grant(app: AppConfig, grants: Mapping[str, Iterable[str]], model_names: list[str], **migrated: Any) -> None:
    """Auditors see all these models, and managers may do all that Finance may.

    A group that has any permission on a model keeps just those, so an administrator's choice survives an upgrade.
    """
    if Group._meta.db_table not in connection.introspection.table_names():
        return  # only some apps have been migrated so far
    create_permissions(**{**migrated, "app_config": app, "verbosity": 0})
    wanted = {role: set(grants.get(role, ())) for role in (OPERATOR, FINANCE, MANAGER, AUDITOR)}
    wanted[MANAGER] |= wanted[FINANCE]
    wanted[AUDITOR] |= {f"view_{name}" for name in model_names}
    for role, codenames in wanted.items():
        group = Group.objects.get_or_create(name=role)[0]
        permissions = Permission.objects.filter(content_type__app_label=app.label, codename__in=codenames)
        group.permissions.add(*permissions.exclude(content_type__in=group.permissions.values("content_type")))
