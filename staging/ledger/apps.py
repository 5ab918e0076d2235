from django.apps import AppConfig


class LedgerConfig(AppConfig):
    name = "staging.ledger"
    label = "staging_ledger"
    verbose_name = "Ledger"
    default_auto_field = "django.db.models.BigAutoField"
