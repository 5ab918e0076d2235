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
    "ClosedPeriod",
    "Item",
    "ItemLedgerEntry",
    "Location",
    "NumberSeries",
    "PeriodEvent",
    "ProductionOrder",
    "StagedInvoice",
    "StagedItem",
    "StagedOutput",
    "StagedVendor",
    "Stock",
    "Vendor",
    "VendorTransaction",
]
