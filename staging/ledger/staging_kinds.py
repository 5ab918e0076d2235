from staging.api import EInvoices, register
from staging.ledger.files import clues
from staging.ledger.files.fec_xml import FecXml
from staging.ledger.kinds.accounts import Accounts, changed_accounts
from staging.ledger.kinds.invoices import VendorInvoices, new_vendors
from staging.ledger.kinds.items import Items
from staging.ledger.kinds.journals import Journals, new_accounts
from staging.ledger.kinds.output import ProductionOutput
from staging.ledger.kinds.vendors import Vendors, changed_vendors
from staging.ledger.voucher_numbers import identity_in_file

register(Vendors, clues=clues.OF_VENDORS, new_names=changed_vendors)
register(
    VendorInvoices,
    flag_permissions={"create_vendors": "staging_ledger.add_vendor"},
    readers=[EInvoices()],
    clues=clues.OF_INVOICES,
    new_names=new_vendors,
    personal=["description"],
)
# These two names are common, so a project's own kind of the same name takes their place.
register(Accounts, clues=clues.OF_ACCOUNTS, new_names=changed_accounts, replaceable=True)
register(
    Journals,
    flag_permissions={"create_accounts": "staging_ledger.add_account"},
    readers=[FecXml()],
    clues=clues.OF_JOURNALS,
    new_names=new_accounts,
    personal=["description"],
    identity=identity_in_file,
    replaceable=True,
)
register(Items)
register(ProductionOutput)
