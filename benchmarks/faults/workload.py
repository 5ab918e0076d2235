"""What the servers are given to do, and a record of it that is kept outside the database."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

from django.conf import settings
from django.utils import timezone

from batchjobs.api import BatchHeader, Recurrence
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob
from benchmarks.faults.batch_tasks import ShipOrders, ShipOrdersInSets, parts, step
from benchmarks.faults.dated_chain import DatedChain
from benchmarks.faults.enqueued_jobs import EnqueuedJobs
from benchmarks.faults.models import Order, StagedTick
from benchmarks.faults.payment_files import PaymentFiles
from benchmarks.faults.web_of_jobs import WebOfJobs
from staging.kinds import kinds
from staging.ledger.models import Vendor
from staging.posting.start import start_posting
from staging.testing import stage_file

INVOICES, JOURNALS = "vendor-invoices", "journals"
VENDORS, TERMINALS = 200, 5


class Workload:
    def __init__(self, random: Random, folder: Path) -> None:
        self._random, self._file = random, folder / "invoices.csv"
        self.payable: dict[tuple[str, str], Decimal] = {}
        self.ticks: Counter[str] = Counter()
        self.vouchers: dict[str, tuple[int, int]] = {}  # the sound ones, with their lines and their debits
        self.invoices = self.lines = self._voucher_number = 0
        self.amount = Decimal(0)
        self.orders: list[int] = []
        Vendor.objects.bulk_create(Vendor(account=f"V{n}", name=f"Vendor {n}") for n in range(VENDORS))
        self.web, self.chain, self.enqueued_jobs = WebOfJobs(), DatedChain(random), EnqueuedJobs()
        self.payments = PaymentFiles(Path(settings.BATCHJOBS["DESTINATIONS"]["bank"]["path"]))
        self.graphs = [self._recurring_graph(number) for number in range(30)]  # one is due every 2 s

    def feed(self, rows: int) -> None:
        invoices = [self._invoice() for _ in range(rows)]
        self._import(invoices)
        if self._random.random() < 0.1:
            self._import(invoices[::-1])
        self._import_vouchers(rows // 5)
        self.web.feed(self._random.choice(["left", "right"]))
        self.chain.feed()
        self.payments.feed()
        self.enqueued_jobs.feed()
        ticks = []
        for terminal in (f"T{self._random.randrange(TERMINALS)}" for _ in range(20)):
            self.ticks[terminal] += 1
            ticks.append(StagedTick(terminal=terminal, number=self.ticks[terminal]))
        StagedTick.objects.bulk_create(ticks)
        for _ in range(self._random.choice([1, 2])):
            start_posting(
                kinds[INVOICES], threads=2, strategy=self._random.choice(["top-picking", "bundling"]), by=PROGRAM
            )
        start_posting(kinds[JOURNALS], threads=2, strategy=self._random.choice(["top-picking", "bundling"]), by=PROGRAM)
        if self._random.random() < 0.2:
            start_posting(kinds["ticks"], threads=2, by=PROGRAM)
        if self._random.random() < 0.3:
            bulk = 2000 if self._random.random() < 0.2 else 0
            made = Order.objects.bulk_create(Order(is_bulk=number < bulk) for number in range(bulk + 40))
            self.orders += [order.pk for order in made]
            for _ in range(self._random.choice([1, 2])):
                self.ship()

    def ship(self) -> None:
        header = BatchHeader("Ship orders")
        header.add_task(ShipOrders)
        header.add_task(ShipOrdersInSets)
        header.save()

    def _invoice(self) -> tuple[str, str, Decimal]:
        self.invoices += 1
        number, amount = f"N{self.invoices}", Decimal(self._random.randint(1, 999_999)) / 100
        if self._random.random() < 0.01:
            return "Nobody", number, amount
        vendor = f"V{self._random.randrange(VENDORS)}"
        self.payable[vendor, number] = amount
        return vendor, number, amount

    def _import(self, invoices: list[tuple[str, str, Decimal]]) -> None:
        lines = (f"{vendor},{number},2024-03-02,{amount:.2f},EUR\n" for vendor, number, amount in invoices)
        self._file.write_text("vendor,invoice_number,invoice_date,amount,currency\n" + "".join(lines))
        stage_file(INVOICES, self._file)
        self.lines += len(invoices)
        self.amount += sum(amount for _, _, amount in invoices)

    def _import_vouchers(self, count: int) -> None:
        """Their lines are shuffled. A few are large, a few are lopsided, and some files come twice."""
        lines = []
        for _ in range(count):
            self._voucher_number += 1
            number, amount = str(self._voucher_number), self._random.randint(1, 9999)
            pairs, is_sound = self._random.choices([1, 3, 200], [90, 9, 0.5])[0], self._random.random() > 0.02
            lines += [
                f"{number},2024-03-02,1000,{amount},\n",
                f"{number},2024-03-02,4000,,{amount + (not is_sound)}\n",
            ] * pairs
            if is_sound:
                self.vouchers[number] = 2 * pairs, amount * pairs
        for _ in range(self._random.choices([1, 2], [9, 1])[0]):
            self._random.shuffle(lines)
            self._file.write_text("voucher,posting_date,account,debit,credit\n" + "".join(lines))
            stage_file(JOURNALS, self._file, currency="EUR", create_accounts=True, again=True)

    def _recurring_graph(self, number: int) -> BatchJob:
        header = BatchHeader(f"Graph {number}")
        first, middle = header.add_task(step, params={"name": "open"}), header.add_task(parts)
        header.add_dependency(middle, first)
        header.add_dependency(header.add_task(step, params={"name": "close"}), middle)
        header.recurrence = Recurrence(unit="minute", start=timezone.now() + timedelta(seconds=2 + 2 * number))
        return header.save()
