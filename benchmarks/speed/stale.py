"""Bulk work on fresh errors, with statistics from when no row was in Error, and after ANALYZE."""

import time
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

from django.db import transaction

from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from benchmarks.speed.harness import Report, expect, seed, wipe
from staging import mending
from staging.errors import errorlog
from staging.errors.causes import causes_of
from staging.kinds import kinds
from staging.ledger.models import VendorTransaction
from staging.ledger.reversal import reverse
from staging.posting.trial import dry_run
from staging.testing import post_rows

GOOD_ROWS = 20_000
KIND = kinds["vendor-invoices"]


def _work(errors: int) -> Iterator[tuple[str, Callable[[], object], object]]:
    """Each with what it must return."""
    failed = KIND.rows.filter(status="error")
    by_code = errorlog.failing(KIND.rows, errorlog.open_entries(KIND).filter(code="VENDOR_NOT_FOUND"))

    def discard_and_restore() -> int:
        mending.discard(KIND, failed, "Benchmark", by=PROGRAM)
        return mending.restore(KIND, KIND.rows.filter(status="discarded"), by=PROGRAM).done

    latest = VendorTransaction.objects.filter(pk__gt=GOOD_ROWS - errors)
    yield "re-post", lambda: mending.repost(KIND, failed, by=PROGRAM).done, errors
    yield (
        "re-post from the log, changed",
        lambda: mending.repost(KIND, by_code, changes={"vendor": "V1"}, by=PROGRAM).done,
        errors,
    )
    yield "discard and restore", discard_and_restore, errors
    yield "dry run", lambda: len(dry_run(KIND, failed).failures), errors
    yield "reverse as many", lambda: reverse(latest, date(2026, 6, 1), "Benchmark", by=PROGRAM).done, errors
    yield "errors by cause", lambda: len(causes_of(KIND, 50, by=PROGRAM)), 50
    yield "batch_verify", broken_guarantees, []


def _milliseconds(work: Callable[[], object], wanted: object) -> float:
    with transaction.atomic():
        started = time.perf_counter()
        expect("its result", work(), wanted)
        took = time.perf_counter() - started
        transaction.set_rollback(True)
    return 1000 * took


def run(report: Report) -> None:
    tables = (
        KIND.model._meta.db_table,
        "staging_errorentry",
        "batchjobs_auditentry",
        "staging_ledger_vendortransaction",
    )
    for table in tables:
        db.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    for errors in (3000, 12_000):
        wipe()
        seed(KIND.name, GOOD_ROWS, bad=0)
        post_rows(KIND.name)
        db.execute("VACUUM ANALYZE")
        seed(KIND.name, errors, bad=100, first=GOOD_ROWS + 1)
        post_rows(KIND.name)
        for statistics in ("stale", "analysed"):
            for name, work, wanted in _work(errors):
                report.medians("ms", {f"{name}, {errors:,} errors, {statistics}": partial(_milliseconds, work, wanted)})
            db.execute("ANALYZE")
    for table in tables:
        db.execute(f"ALTER TABLE {table} RESET (autovacuum_enabled)")
