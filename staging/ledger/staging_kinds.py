from staging.api import EInvoices, register
from staging.ledger.kinds.invoices import VendorInvoices
from staging.ledger.kinds.items import Items
from staging.ledger.kinds.output import ProductionOutput
from staging.ledger.kinds.vendors import Vendors

register(Vendors)
register(VendorInvoices, flag_permissions={"create_vendors": "staging_ledger.add_vendor"}, readers=[EInvoices()])
register(Items)
register(ProductionOutput)
