from importlib import import_module

from django.apps import AppConfig, apps
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import autodiscover_modules

_ALL = ("view", "add", "change", "delete")


class StagingConfig(AppConfig):
    name = "staging"
    verbose_name = "Staging"
    default_auto_field = "django.db.models.BigAutoField"
    batch_roles = {
        "Finance": [
            *("view_errorentry", "view_import", "add_import", "change_import"),
            *(f"{action}_{model}" for action in _ALL for model in ("importprofile", "subscription")),
        ],
        "Finance manager": ["view_client", "add_client", "change_client"],
    }

    def import_models(self) -> None:
        if not apps.is_installed("batchjobs"):  # loading would fail before any system check could say so
            raise ImproperlyConfigured("The app staging needs batchjobs. Add 'batchjobs' to INSTALLED_APPS.")
        super().import_models()

    def ready(self) -> None:
        import_module("staging.checks")
        autodiscover_modules("staging_kinds")
        import_module("staging.wiring").join_engine()
