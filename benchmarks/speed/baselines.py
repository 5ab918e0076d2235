"""The same posting on the product's tables without the product: the textbook way, and in hand-written SQL."""

import multiprocessing
import time
from collections.abc import Callable
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from batchjobs.kit import db
from benchmarks.speed.harness import expect
from staging.api import RowError
from staging.kinds import kinds
from staging.ledger.models import ClosedPeriod, StagedInvoice, Vendor, VendorTransaction
from staging.models import ErrorEntry

_SNAPSHOT = """
UPDATE staging_ledger_stagedinvoice SET status = 'in_processing', run_id = 1
WHERE status = 'to_be_processed' AND id BETWEEN :first AND :last
"""
_POST = """
WITH posted AS (
    INSERT INTO staging_ledger_vendortransaction
        (source_id, vendor_id, invoice_number, invoice_date, posting_date, amount, currency, description)
    SELECT s.id, v.id, invoice_number, invoice_date, coalesce(posting_date, invoice_date), amount, currency, description
    FROM staging_ledger_stagedinvoice s JOIN staging_ledger_vendor v ON v.account = s.vendor AND NOT v.blocked
    WHERE s.id BETWEEN :first AND :last AND NOT EXISTS (
        SELECT FROM staging_ledger_closedperiod p WHERE coalesce(posting_date, invoice_date) BETWEEN p.start AND p.end)
    ON CONFLICT (vendor_id, number_key, side) DO NOTHING RETURNING source_id
), marked AS (
    UPDATE staging_ledger_stagedinvoice
    SET status = CASE WHEN id IN (SELECT source_id FROM posted) THEN 'processed' ELSE 'error' END, processed_at = now()
    WHERE id BETWEEN :first AND :last RETURNING id, status, vendor
)
INSERT INTO staging_errorentry (kind, row_id, code, message, cause)
SELECT 'vendor-invoices', id, 'VENDOR_NOT_FOUND', vendor || ' not found', vendor FROM marked WHERE status = 'error'
"""


def on_two_cores(work: Callable[[int], object]) -> float:
    connection.close()
    context = multiprocessing.get_context("fork")
    ready = context.Barrier(3)

    def worker(index: int) -> None:
        connection.ensure_connection()
        ready.wait()
        work(index)

    workers = [context.Process(target=worker, args=[index]) for index in range(2)]
    for process in workers:
        process.start()
    ready.wait()
    started = time.monotonic()
    for process in workers:
        process.join()
        expect("a baseline's exit code", process.exitcode, 0)
    return time.monotonic() - started


def hand_written_sql(rows: int) -> float:
    """Each core snapshots and posts half the rows, in one statement each, with statistics in place."""
    db.execute("ANALYZE staging_ledger_stagedinvoice, staging_ledger_vendor")

    def half(index: int) -> None:
        for statement in (_SNAPSHOT, _POST):
            db.execute(statement, first=index * rows // 2 + 1, last=(index + 1) * rows // 2)

    return on_two_cores(half)


def post_invoice(row: StagedInvoice) -> None:
    if not (vendor := Vendor.objects.filter(account=row.vendor, blocked=False).first()):
        raise RowError("VENDOR_NOT_FOUND", f"Vendor {row.vendor} not found")
    day = row.posting_date or row.invoice_date
    if ClosedPeriod.objects.filter(start__lte=day, end__gte=day).exists():
        raise RowError("PERIOD_CLOSED", f"{day} is closed")
    copied = {name: getattr(row, name) for name in ("invoice_number", "invoice_date", "amount", "currency")}
    VendorTransaction.objects.create(source=row, vendor=vendor, posting_date=day, **copied)


def textbook(kind: str, post: Callable[[Any], None]) -> float:
    """Top picking, one row per transaction through the ORM. It is spared the snapshot."""
    waiting = kinds[kind].rows.filter(status="to_be_processed").order_by("pk").select_for_update(skip_locked=True)

    def pick(index: int) -> None:
        while True:
            with transaction.atomic():
                if (row := waiting.first()) is None:
                    return
                try:
                    post(row)
                    row.status, row.processed_at = "processed", timezone.now()
                except RowError as error:
                    ErrorEntry.objects.create(kind=kind, row_id=row.pk, code=error.code, message=error.message)
                    row.status = "error"
                row.save(update_fields=["status", "processed_at"])

    return on_two_cores(pick)
