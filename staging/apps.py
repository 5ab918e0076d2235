from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class StagingConfig(AppConfig):
    name = "staging"
    verbose_name = "Staging"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import_module("staging.checks")
        if self.apps.is_installed("batchjobs"):  # if not, a system check says so
            autodiscover_modules("staging_kinds")
            import_module("staging.wiring").join_engine()
