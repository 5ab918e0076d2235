"""Plausible vendors and invoices, with a few of each error."""

import csv
import random
from datetime import date, timedelta
from itertools import product
from pathlib import Path

from django.utils import timezone

from staging.ledger.models import ClosedPeriod, Vendor

INVOICES = 20_000
_PLACES = ("Northern", "Harbour", "Summit", "Valley", "Central", "Coastal", "Alpine", "Riverside", "Meadow", "Granite")
_TRADES = ("Steel", "Freight", "Packaging", "Paper", "Tools", "Energy", "Plastics", "Catering", "Software", "Timber")
_GOODS = ("Spare parts", "Freight", "Raw material", "Maintenance", "Licences", "Consulting", "Office supplies")


def create_master_data() -> date:
    """Returns a day in the period that it closes."""
    names = [" ".join(parts) for parts in product(_PLACES, _TRADES, ("Ltd", "GmbH"))]
    Vendor.objects.bulk_create(
        Vendor(account=f"V{1000 + n}", name=name, blocked=n == 13) for n, name in enumerate(names)
    )
    end = (timezone.localdate() - timedelta(days=120)).replace(day=1) - timedelta(days=1)
    ClosedPeriod.objects.create(start=end.replace(day=1), end=end)
    return end


def write_file(path: Path, closed_day: date) -> None:
    chance, today = random.Random(1), timezone.localdate()
    accounts = list(Vendor.objects.filter(blocked=False).order_by("account").values_list("account", flat=True))
    lines = [
        [
            chance.choice(accounts),
            f"INV-{100_000 + number}",
            str(today - timedelta(days=chance.randrange(60))),
            f"{chance.lognormvariate(6, 1.2) * (-1 if chance.random() < 0.02 else 1):,.2f}",
            chance.choices(["EUR", "GBP", "USD"], [8, 1, 1])[0],
            chance.choice(_GOODS),
        ]
        for number in range(INVOICES)
    ]
    faults = [(0, "V2042")] * 31 + [(0, "V2107")] * 6 + [(0, "V1013")] * 12 + [(2, str(closed_day))] * 18
    faults += [(3, "see attachment")] * 3 + [(2, "soon")] * 2
    for line, (column, value) in zip(chance.sample(lines[10:], len(faults)), faults, strict=True):
        line[column] = value
    with path.open("w", newline="") as file:
        header = ["Supplier", "Invoice No.", "Invoice date", "Amount", "Currency", "Description"]
        csv.writer(file).writerows([header, *lines, *lines[:5]])
