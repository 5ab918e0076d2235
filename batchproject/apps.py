from typing import Any

from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class ProjectConfig(AppConfig):
    name = "batchproject"

    def ready(self) -> None:
        post_migrate.connect(_show_users_to_auditors, sender=apps.get_app_config("auth"))


def _show_users_to_auditors(sender: AppConfig, **kwargs: Any) -> None:
    """The reusable apps leave this to their host, whose users are its own business."""
    from batchjobs import roles

    roles.grant(sender, {}, ["user", "group"], **kwargs)
