"""A batch server with another project's settings would take this project's jobs, and fail them."""

from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connection
from django.utils.module_loading import module_has_submodule

from batchjobs.engine import hooks
from batchjobs.models import ProjectApp


def note_after_migrating(using: str, **kwargs: Any) -> None:
    if using != "default" or ProjectApp._meta.db_table not in connection.introspection.table_names():
        return
    # The bundled project has tasks only for its demo, so a host may take over a database that it has migrated.
    hosts = (app for app in apps.get_app_configs() if app.name != "batchproject")
    labels = [app.label for app in hosts if any(module_has_submodule(app.module, name) for name in hooks.modules)]
    ProjectApp.objects.exclude(label__in=labels).delete()
    ProjectApp.objects.bulk_create([ProjectApp(label=label) for label in labels], ignore_conflicts=True)


def refuse_if_any_is_missing() -> None:
    if missing := sorted(ProjectApp.objects.exclude(label__in=list(apps.app_configs)).values_list("label", flat=True)):
        raise ValidationError(
            f"This database's project has apps that {settings.SETTINGS_MODULE} lacks: {', '.join(missing)}. "
            "Start the server with that project's manage.py. If you have removed those apps, run migrate."
        )
