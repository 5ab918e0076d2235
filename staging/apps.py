from importlib import import_module

from django.apps import AppConfig, apps
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class StagingConfig(AppConfig):
    name = "staging"
    # Translators: This is the part of the product that holds rows from files and clients until they are posted.
    verbose_name = _("Staging")
    default_auto_field = "django.db.models.BigAutoField"

    finance_roles = {
        "Finance": [
            *("view_errorentry", "view_inboxfile", "view_approval", "view_import", "add_import", "change_import"),
            *(
                f"{action}_{model}"
                for action in ("view", "add", "change", "delete")
                for model in ("importprofile", "subscription")
            ),
        ],
        "Finance manager": ["decide_approval", "view_audittrail", "erase_personal_data"],
    }

    def import_models(self) -> None:
        # This cannot be a system check, because loading the models would fail before any check ran.
        if not apps.is_installed("batchjobs"):
            raise ImproperlyConfigured("The app staging needs batchjobs. Add 'batchjobs' to INSTALLED_APPS.")
        super().import_models()

    def ready(self) -> None:
        autodiscover_modules("staging_kinds")
        import_module("staging.wiring")
