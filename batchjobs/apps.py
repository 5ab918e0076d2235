from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules


def _permissions(actions: str, models: str) -> list[str]:
    return [f"{action}_{model}" for action in actions.split() for model in models.split()]


class BatchjobsConfig(AppConfig):
    name = "batchjobs"
    verbose_name = "Batch jobs"
    default_auto_field = "django.db.models.BigAutoField"
    batch_roles = {
        "Batch operator": [
            *_permissions("view add change delete", "batchjob alertrule batchgroup calendar calendarday activeperiod"),
            *_permissions("view change delete", "batchserver"),
            *_permissions("view", "run taskrun"),
            "control_batchjob",
        ],
        "Finance": _permissions("view", "batchjob run taskrun"),
    }

    def ready(self) -> None:
        import_module("batchjobs.checks")
        post_migrate.connect(import_module("batchjobs.roles").on_migrated)
        autodiscover_modules("batch_tasks")
