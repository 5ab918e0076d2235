"""A worker's session outlives the sizes of the tables for which its plans were made."""

from batchjobs.kit import db
from staging.ledger.models import StagedInvoice
from staging.testing import post_rows
from tests.builders import invoice, staged

BACKLOG = 1000


def rows_scanned():
    table = StagedInvoice._meta.db_table
    return db.fetch("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = :name", name=table)[0][0]


def test_foreign_keys_are_not_checked_by_a_plan_for_a_table_that_was_small(vendor):
    staged(*(invoice(f"early-{n}") for n in range(20)))
    db.execute("ANALYZE :table", table=db.table(StagedInvoice))
    post_rows("vendor-invoices")

    staged(*(invoice(f"late-{n}") for n in range(BACKLOG)))
    before = rows_scanned()
    post_rows("vendor-invoices")
    assert StagedInvoice.objects.filter(status="processed").count() == BACKLOG + 20
    # With the old plan, each row's check would scan the table up to that row, which is hundreds of rows for each.
    assert rows_scanned() - before < 100 * BACKLOG
