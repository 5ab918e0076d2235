"""Payment files that a receiver collects as soon as they appear, and their part of the oracle."""

import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from batchjobs.api import BatchHeader, run_job_now
from batchjobs.models import RunFile, SentFile
from benchmarks.faults.batch_tasks import write_payment_file
from benchmarks.faults.models import Payment


class PaymentFiles:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._stop = folder, threading.Event()
        self.received: list[tuple[str, str]] = []
        header = BatchHeader("Pay", name="pay")
        written = header.add_task(write_payment_file)
        header.add_dependency(header.add_task("batchjobs.deliver", params={"to": "bank"}), written)
        header.save()
        header = BatchHeader("Payment day", name="payment-day")
        header.add_job("pay")
        header.save()
        self._collector = threading.Thread(target=self._collect_until_stopped, daemon=True)
        self._collector.start()

    def feed(self) -> None:
        Payment.objects.bulk_create(Payment() for _ in range(5))
        run_job_now("payment-day")

    def findings(self) -> Iterator[tuple[str, int]]:
        self._stop.set()
        self._collector.join()
        self._collect()
        times = Counter(int(line) for _, text in self.received for line in text.split())
        yield "payments that the bank got twice", sum(number > 1 for number in times.values())
        made = {name: bytes(data).decode() for name, data in RunFile.objects.values_list("name", "data")}
        yield "files that arrived in part", sum(made.get(name) != text for name, text in self.received)
        names, sent = {name for name, _ in self.received}, SentFile.objects.all()
        yield "files in doubt", sent.filter(state="in_doubt").count()
        yield "delivered files that never came", sent.filter(state="delivered").exclude(name__in=names).count()
        # A file stays behind only if its run was canceled, or lost its worker too often.
        behind = RunFile.objects.exclude(name__in=names)
        yield "files of ended runs that never came", behind.filter(task__run__status="ended").count()
        in_files = sorted(int(line) for text in made.values() for line in text.split())
        paid = sorted(Payment.objects.exclude(file="").values_list("pk", flat=True))
        yield "payments that are not in exactly one file", in_files != paid or not self.received

    def _collect_until_stopped(self) -> None:
        while not self._stop.wait(0.002):
            self._collect()

    def _collect(self) -> None:
        for path in self._folder.glob("*.txt"):
            self.received.append((path.name, path.read_text()))
            path.unlink()
