from staging.ledger.models.journals import (
    Account,
    LedgerEntry,
    StagedAccount,
    StagedVoucher,
    StagedVoucherLine,
    Voucher,
)
from staging.ledger.models.payables import StagedInvoice, StagedVendor, Vendor, VendorTransaction
from staging.ledger.models.periods import ClosedPeriod, PeriodEvent
from staging.ledger.models.production import (
    Item,
    ItemLedgerEntry,
    Location,
    NumberSeries,
    ProductionOrder,
    StagedItem,
    StagedOutput,
    Stock,
)

__all__ = [
    "Account",
    "ClosedPeriod",
    "Item",
    "ItemLedgerEntry",
    "LedgerEntry",
    "Location",
    "NumberSeries",
    "PeriodEvent",
    "ProductionOrder",
    "StagedAccount",
    "StagedInvoice",
    "StagedItem",
    "StagedOutput",
    "StagedVendor",
    "StagedVoucher",
    "StagedVoucherLine",
    "Stock",
    "Vendor",
    "VendorTransaction",
    "Voucher",
]
