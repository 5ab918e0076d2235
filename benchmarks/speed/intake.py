import csv
import json
import os
import subprocess
import sys
import time
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from django.db import transaction

from batchjobs.server.process import child_environment
from benchmarks.speed.harness import VENDORS, Report, expect, wipe
from staging.ledger.models import StagedInvoice


def write_file(path: Path, lines: int) -> Path:
    with path.open("w") as file:
        file.write("vendor,invoice_number,invoice_date,amount,currency,description\n")
        for n in range(lines):
            file.write(f"V{n % VENDORS},INV-{n:09},2026-01-{n % 28 + 1:02},{n % 9973}.{n % 100:02},EUR,Spare parts\n")
    return path


def run(report: Report) -> None:
    peaks = []

    def stage(path: Path, lines: int) -> float:
        """The whole command, start-up, duplicate check and the kept original included."""
        wipe()
        command = [sys.executable, "-m", "django", "staging_import", "vendor-invoices", path, "--json"]
        started = time.monotonic()
        with subprocess.Popen(command, env=child_environment(), stdout=subprocess.PIPE) as process:
            result = json.loads(process.stdout.read())
            peaks.append(os.wait4(process.pid, 0)[2].ru_maxrss / 1024)
        rate = lines / (time.monotonic() - started)
        expect("rows", (result["rows"], result["errors"], StagedInvoice.objects.count()), (lines, 0, lines))
        return rate

    with TemporaryDirectory() as folder:
        small, large = (write_file(Path(folder) / f"{lines}.csv", lines) for lines in (100_000, 1_000_000))
        ours, _, orm = report.medians(
            "lines/s",
            {
                "a CSV of 1,000,000 lines": lambda: stage(large, 1_000_000),
                "a CSV of 100,000 lines": lambda: stage(small, 100_000),
                "bulk_create, 100,000 lines": lambda: _bulk_create(small),
            },
        )
    report.line("against bulk_create", ours / orm, "×")
    report.line("most memory", max(peaks), "MB")


def _bulk_create(path: Path) -> float:
    wipe()
    started = time.monotonic()
    with path.open() as file, transaction.atomic():
        rows = (
            StagedInvoice(
                **line | {"invoice_date": date.fromisoformat(line["invoice_date"]), "amount": Decimal(line["amount"])}
            )
            for line in csv.DictReader(file)
        )
        while batch := list(islice(rows, 2000)):
            StagedInvoice.objects.bulk_create(batch)
    return StagedInvoice.objects.count() / (time.monotonic() - started)
