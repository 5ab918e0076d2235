from django.utils.translation import gettext_lazy as _

from batchjobs.kit.admin import navigation
from batchjobs.kit.site import admin_site
from staging.kinds import kind_of
from staging.ledger import models
from staging.ledger.admin import journals, payables, periods, production

for staged, row_admin in {
    models.StagedInvoice: payables.StagedInvoiceAdmin,
    models.StagedVoucher: journals.StagedVoucherAdmin,
}.items():
    # The ready-made kind is not registered if a project's own kind has taken its name.
    if kind_of(staged):
        admin_site().unregister(staged)
        admin_site().register(staged, row_admin)

for model, model_admin in {
    models.Account: journals.AccountAdmin,
    models.Voucher: journals.VoucherAdmin,
    models.LedgerEntry: journals.LedgerEntryAdmin,
    models.Vendor: payables.VendorAdmin,
    models.VendorTransaction: payables.TransactionAdmin,
    models.ClosedPeriod: periods.ClosedPeriodAdmin,
    models.PeriodEvent: periods.PeriodEventAdmin,
    models.Item: production.ItemAdmin,
    models.Location: production.LocationAdmin,
    models.ProductionOrder: production.OrderAdmin,
    models.ItemLedgerEntry: production.EntryAdmin,
    models.Stock: production.StockAdmin,
}.items():
    admin_site().register(model, model_admin)

_TRIAL_BALANCE = navigation.Page(
    _("Trial balance"),
    "staging_ledger_ledgerentry_trial_balance",
    lambda request: request.user.has_perm("staging_ledger.view_ledgerentry"),
)
navigation.add(40, _("Ledger"), models.VendorTransaction, models.Voucher, models.LedgerEntry, _TRIAL_BALANCE)
navigation.add(40, _("Ledger"), models.ClosedPeriod, models.PeriodEvent, models.ItemLedgerEntry, models.Stock)
navigation.add(
    50, _("Master data"), models.Vendor, models.Account, models.Item, models.Location, models.ProductionOrder
)
