from staging.api import register
from staging.ledger.kinds.invoices import VendorInvoices
from staging.ledger.kinds.items import Items
from staging.ledger.kinds.output import ProductionOutput
from staging.ledger.kinds.vendors import Vendors

for kind in (Vendors, VendorInvoices, Items, ProductionOutput):
    register(kind)
