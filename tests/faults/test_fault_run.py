"""The fault run has a database and settings of its own, so each test is a process."""

import subprocess
import sys

import pytest

from tests.processes import ROOT

_TAMPER = """
import io
from random import Random
from benchmarks.environment import throwaway_database

with throwaway_database() as database:
    from django.core.management import CommandError, call_command
    from django.db import transaction
    from batchjobs.kit import db
    from batchjobs.testing import run_task
    from benchmarks.faults import oracle
    from benchmarks.faults.batch_tasks import ShipOrders
    from benchmarks.faults.workload import INVOICES, Workload
    from staging.testing import post_rows

    sent = Workload(Random(1), database.home)
    sent.feed(50)
    post_rows(INVOICES), post_rows("journals"), post_rows("ticks"), run_task(ShipOrders)
    ledger = "staging_ledger_vendortransaction"
    columns = "vendor_id, invoice_number, invoice_date, posting_date, amount, currency"
    for statement in (
        "SELECT 1",
        f"INSERT INTO {ledger} ({columns}, holds_number) SELECT {columns}, false FROM {ledger} LIMIT 1",
        f"DELETE FROM {ledger} WHERE id = (SELECT min(id) FROM {ledger})",
        "DELETE FROM staging_ledger_ledgerentry WHERE id = (SELECT min(id) FROM staging_ledger_ledgerentry)",
    ):
        with transaction.atomic():
            db.execute(statement)
            try:
                call_command("batch_verify", stdout=io.StringIO(), stderr=io.StringIO())
                verdict = "passes"
            except (CommandError, SystemExit):
                verdict = "fails"
            print(verdict, oracle.findings(sent)[:1])
            transaction.set_rollback(True)
"""


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=400, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow(once=True)
def test_a_short_fault_run_loses_and_doubles_nothing():
    assert "Nothing lost, doubled or stuck." in python("-m", "benchmarks.faults", "--faults=27", "--rows=5000")


@pytest.mark.slow(once=True)
def test_the_oracle_and_batch_verify_notice_a_posting_doubled_or_removed_by_hand():
    assert python("-c", _TAMPER).splitlines() == [
        "passes []",
        "fails ['invoices doubled or invented: 1']",
        "fails ['invoices lost: 1']",
        "fails ['vouchers that are not whole: 1']",
    ]
