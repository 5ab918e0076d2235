from importlib import import_module

from django.apps import AppConfig, apps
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

    def ready(self) -> None:
        import_module("staging.checks")
        if apps.is_installed("batchjobs"):  # if not, a system check says so
            autodiscover_modules("staging_kinds")
            import_module("staging.wiring").join_engine()
