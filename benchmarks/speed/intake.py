import csv
import json
import subprocess
import sys
import time
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.db import transaction

from batchjobs.kit.processes import child_environment
from benchmarks.speed.harness import VENDORS, Report, expect, wipe
from staging.ledger.models import StagedInvoice

# A process's peak memory starts at its parent's, so a small parent stands between this one and the command.
_WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed_import(kind: str, path: Path, *options: str) -> tuple[Any, float, float]:
    """The whole command's result, seconds and peak MB: start-up, duplicate check and the kept original included."""
    command = [sys.executable, "-m", "django", "staging_import", kind, str(path), "--json", *options]
    started = time.monotonic()
    printed = subprocess.check_output([sys.executable, "-c", _WITH_PEAK, *command], env=child_environment())
    result, kilobytes = printed.rsplit(maxsplit=1)
    return json.loads(result), time.monotonic() - started, int(kilobytes) / 1024


def write_file(path: Path, lines: int) -> Path:
    with path.open("w") as file:
        file.write("vendor,invoice_number,invoice_date,amount,currency,description\n")
        for n in range(lines):
            file.write(f"V{n % VENDORS},INV-{n:09},2026-01-{n % 28 + 1:02},{n % 9973}.{n % 100:02},EUR,Spare parts\n")
    return path


def run(report: Report) -> None:
    peaks = []

    def stage(path: Path, lines: int) -> float:
        wipe()
        result, seconds, megabytes = timed_import("vendor-invoices", path)
        peaks.append(megabytes)
        expect("rows", (result["rows"], result["errors"], StagedInvoice.objects.count()), (lines, 0, lines))
        return lines / seconds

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
