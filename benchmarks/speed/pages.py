"""The admin with 1,000,000 staged rows, a tenth of them in Error, and 100,000 task runs."""

import time
import tracemalloc
from functools import partial

from django.contrib.auth.models import User
from django.test import Client

from batchjobs.kit import db
from benchmarks.speed.batch_tasks import empty
from benchmarks.speed.dispatch import save
from benchmarks.speed.harness import Report, expect, finish, posting_rate, server
from staging.ledger.models import StagedInvoice

ROWS, LEDGER, LOG = "staging_ledger/stagedinvoice/", "staging_ledger/vendortransaction/", "staging/errorentry/"
PAGES = [
    "",
    *(
        ROWS + query
        for query in (
            "",
            "?p=150",
            "?o=7",
            "?status=error",
            "?status=processed",
            "?error_code=VENDOR_NOT_FOUND",
            "?vendor=V123",
        )
    ),
    *(
        ROWS + query
        for query in (
            "?amount_from=5&amount_to=5.01",
            "?invoice_date_from=2026-02-01&invoice_date_to=2026-02-01",
            "?q=000123456",
            "?q=nothing",
        )
    ),
    *(LEDGER + query for query in ("", "?q=000123456", "?vendor_text=V123", "?amount_from=5&amount_to=5.01")),
    *(LOG + query for query in ("", "?state=open&code=VENDOR_NOT_FOUND", "?q=nothing", "causes/")),
    *(
        f"batchjobs/{page}"
        for page in (
            "batchjob/",
            "batchjob/?q=nothing",
            "run/",
            "run/2/change/",
            "taskrun/",
            "taskrun/?status__exact=error",
            "taskrun/?q=nothing",
        )
    ),
]


def run(report: Report) -> None:
    with server(2):
        posting_rate("vendor-invoices", 1_000_000, bad=10)
        for job in [save(empty, 5000) for _ in range(20)]:
            finish(job)
    db.execute("VACUUM ANALYZE")
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_superuser("benchmark"))

    def load(page: str) -> float:
        started = time.monotonic()
        expect(page, client.get(f"/admin/{page}").status_code, 200)
        return 1000 * (time.monotonic() - started)

    load("")
    report.medians("ms", {page[-66:] or "home": partial(load, page) for page in PAGES})
    tracemalloc.start()
    started = time.monotonic()
    client.post(
        f"/admin/{ROWS}?status=error", {"action": "repost", "select_across": 1, "index": 0, "_selected_action": 0}
    )
    report.line("re-posting 100,000 filtered rows: the request", time.monotonic() - started, "s")
    report.line(
        "re-posting 100,000 filtered rows: memory in the web process", tracemalloc.get_traced_memory()[1] / 2**20, "MB"
    )
    tracemalloc.stop()
    expect("rows to post again", StagedInvoice.objects.filter(status="to_be_processed").count(), 100_000)
