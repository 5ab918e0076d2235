from django.apps import AppConfig

_MENDED = ("stagedinvoice", "stageditem", "stagedoutput", "vendor", "item", "location", "productionorder")
_SEEN = ("stagedvendor", "vendortransaction", "itemledgerentry", "stock", "closedperiod", "periodevent")


class LedgerConfig(AppConfig):
    name = "staging.ledger"
    label = "staging_ledger"
    verbose_name = "Ledger"
    default_auto_field = "django.db.models.BigAutoField"
    finance_roles = {
        "Finance": [
            *(f"{action}_{model}" for action in ("view", "add", "change") for model in _MENDED),
            *(f"view_{model}" for model in _SEEN),
            "add_closedperiod",
        ],
        "Finance manager": [
            *("unblock_vendor", "reopen_closedperiod", "reverse_vendortransaction", "override_duplicate"),
            *("add_stagedvendor", "change_stagedvendor"),  # a staged vendor can unblock one
        ],
    }
