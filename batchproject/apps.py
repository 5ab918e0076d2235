from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class ProjectConfig(AppConfig):
    name = "batchproject"

    def ready(self) -> None:
        post_migrate.connect(_show_users_to_auditors)


def _show_users_to_auditors(sender: AppConfig, **kwargs: Any) -> None:
    """The reusable apps leave this to their host, whose users are its own business."""
    if sender.label == "auth":
        import_module("batchjobs.roles").grant(sender, {}, ["user", "group"], **kwargs)
