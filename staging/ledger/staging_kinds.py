from staging.api import EInvoices, register
from staging.ledger.kinds.accounts import Accounts
from staging.ledger.kinds.invoices import VendorInvoices
from staging.ledger.kinds.items import Items
from staging.ledger.kinds.journals import Journals
from staging.ledger.kinds.output import ProductionOutput
from staging.ledger.kinds.vendors import Vendors

register(Vendors)
register(VendorInvoices, flag_permissions={"create_vendors": "staging_ledger.add_vendor"}, readers=[EInvoices()])
# A project may have had kinds of these names first.
register(Accounts, replaceable=True)
register(Journals, flag_permissions={"create_accounts": "staging_ledger.add_account"}, replaceable=True)
register(Items)
register(ProductionOutput)
