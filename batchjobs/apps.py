from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class BatchjobsConfig(AppConfig):
    name = "batchjobs"
    verbose_name = _("Batch jobs")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("batchjobs.wiring")
        autodiscover_modules("batch_tasks")
