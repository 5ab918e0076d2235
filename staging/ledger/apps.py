from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _

_MENDED = ("stagedinvoice", "stageditem", "stagedoutput", "vendor", "item", "location", "productionorder")
_MENDED_IN_JOURNALS, _SEEN_IN_JOURNALS = ("stagedvoucher", "account"), ("stagedaccount", "voucher", "ledgerentry")
_SEEN = ("stagedvendor", "vendortransaction", "itemledgerentry", "stock", "closedperiod", "periodevent")


class LedgerConfig(AppConfig):
    name = "staging.ledger"
    label = "staging_ledger"
    verbose_name = _("Ledger")
    default_auto_field = "django.db.models.BigAutoField"
    finance_roles = {
        "Finance": [
            *(f"{action}_{model}" for action in ("view", "add", "change") for model in _MENDED + _MENDED_IN_JOURNALS),
            *(f"view_{model}" for model in _SEEN + _SEEN_IN_JOURNALS),
            "add_closedperiod",
        ],
        "Finance manager": [
            *("unblock_vendor", "reopen_closedperiod", "reverse_vendortransaction", "override_duplicate"),
            # Only managers may stage vendors, because a staged vendor can unblock an existing one.
            *("add_stagedvendor", "change_stagedvendor"),
            *("unblock_account", "reverse_voucher", "add_stagedaccount", "change_stagedaccount"),
        ],
    }

    def ready(self) -> None:
        import_module("staging.ledger.wiring")
