"""The admin with 1,000,000 rows of three companies, a tenth in Error: with no scopes, and for a user of one company."""

import time
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client, override_settings

from batchjobs.api import BatchHeader
from batchjobs.kit import db
from benchmarks.speed.batch_tasks import empty
from benchmarks.speed.harness import Report, expect, finish, server

_SEED = """
INSERT INTO speed_stagedbill (company, supplier, amount)
SELECT chr(65 + n / 1000 % 3), CASE WHEN n % 100 < 10 THEN 'X' ELSE 'V' END || n * 7 % 1000, n % 100000 / 100.0
FROM generate_series(1, 1000000) n
"""
PAGES = [
    "",
    *(f"speed/stagedbill/{query}" for query in ("", "?p=150", "?status=error", "?error_code=NOT_FOUND", "?q=nothing")),
    *(f"staging/errorentry/{query}" for query in ("", "?q=nothing", "causes/")),
    *(f"batchjobs/{page}" for page in ("batchjob/", "run/", "taskrun/")),
]


def of_company_a(user: Any) -> list[str]:
    return ["A"]


def run(report: Report) -> None:
    db.execute(_SEED)
    with server(2):
        for company in "ABC":
            header = BatchHeader(f"Post {company}", scope=company)
            header.add_task("staging.post", params={"kind": "bills", "threads": 2})
            for _ in range(5000):
                header.add_task(empty)
            finish(header.save())
    db.execute("VACUUM ANALYZE")
    compare_pages(report, PAGES)


def compare_pages(report: Report, pages: list[str]) -> None:
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_superuser("companies"))

    def load(page: str, scopes: str) -> float:
        with override_settings(BATCHJOBS=settings.BATCHJOBS | {"SCOPES": scopes}):
            started = time.monotonic()
            expect(page, client.get(f"/admin/{page}").status_code, 200)
            return 1000 * (time.monotonic() - started)

    for page in pages:
        load(page, "")
        cases = {page or "home": partial(load, page, ""), "  of A": partial(load, page, f"{__name__}.of_company_a")}
        whole, held = report.medians("ms", cases)
        report.line("  against no scopes", held / whole, "times")
