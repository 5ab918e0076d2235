from batchjobs.kit.site import admin_site
from staging.ledger import models
from staging.ledger.admin import payables, periods, production

admin_site().unregister(models.StagedInvoice)
for model, model_admin in {
    models.StagedInvoice: payables.StagedInvoiceAdmin,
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
