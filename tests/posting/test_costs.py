"""Costs follow the work at hand. They are counted in rows and chunks, and never timed."""

from functools import partial
from random import Random

import pytest
from django.db import connection, transaction

from batchjobs.engine.starting.due_jobs import start_due_jobs, start_some
from batchjobs.jobs.controlling import controls
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.scheduling import serial
from batchjobs.server import registration
from staging import mending
from staging.errors import errorlog
from staging.errors.causes import causes_of
from staging.kinds import kinds
from staging.models import LaneHint
from staging.posting.arrivals import Arrivals
from staging.posting.chunk_size import ChunkSize
from staging.testing import post_rows
from tests.builders import invoice, job_of, marks, staged
from tests.shop.models import StagedReading

INVOICES = kinds["vendor-invoices"]


def rows_read(work, *models, tables=()):
    """From the tables of these models, or of all, and their indexes, within the present transaction."""
    count = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
        WHERE coalesce(indrelid, oid) = ANY(:tables::regclass[])
    """
    tables = [*tables, *(model._meta.db_table for model in models)] or connection.introspection.table_names()
    [(before,)] = db.query(count, tables=tables)
    work()
    return db.query(count, tables=tables)[0][0] - before


def chunks(fixed, per_row, number=30):
    size, noise, sizes = ChunkSize(INVOICES), Random(1), []
    for _ in range(number):
        sizes.append(size.rows)
        size.took(size.rows, (fixed + per_row * size.rows) * noise.uniform(0.95, 1.05))
    return sizes


@pytest.mark.parametrize("fixed", [0.3, 0.6, 3])
def test_chunks_grow_until_their_fixed_cost_is_the_lesser_part(fixed):
    assert min(chunks(fixed, per_row := 0.001)[15:]) * per_row > 2 * fixed


@pytest.mark.parametrize(("per_row", "most"), [(0.001, 600), (0.3, 2), (30, 1)])
def test_chunks_of_costly_rows_stay_short(per_row, most):
    assert sorted(chunks(0.005, per_row))[-5] <= most  # now and then it tries a larger one


def test_one_delayed_chunk_does_not_keep_chunks_small():
    size = ChunkSize(INVOICES)
    for rows, seconds in ((1, 0.3), (2, 0.9)):
        size.took(rows, seconds)
    for _ in range(15):
        size.took(size.rows, 0.3 + size.rows / 10_000)
    assert size.rows > 5000


def test_a_chunk_shrinks_when_rows_turn_slow():
    size = ChunkSize(INVOICES)
    for rows, seconds in ((1, 0.01), (32, 0.012), (1000, 0.06), (9000, 90)):
        size.took(rows, seconds)
    assert 40 < size.rows < 60


BULK_WORK = {
    "causes": lambda: causes_of(INVOICES, 50, by=PROGRAM),
    "verify": broken_guarantees,
    "re-post": lambda: mending.repost(
        INVOICES, INVOICES.rows.filter(status="error"), changes={"vendor": "V1"}, by=PROGRAM
    ),
    "discard": lambda: mending.discard(
        INVOICES, errorlog.failing(INVOICES.rows, errorlog.open_entries(INVOICES)), "No", by=PROGRAM
    ),
    "restore": lambda: mending.restore(INVOICES, INVOICES.rows.all(), by=PROGRAM),
}


def test_bulk_work_is_linear_under_statistics_from_before_the_errors(transactional_db, vendor):
    staged(*(invoice(f"G{n}") for n in range(1000)))
    post_rows(INVOICES.name)
    db.execute("VACUUM ANALYZE")
    staged(*(invoice(f"B{n}", "V9") for n in range(1000)))
    post_rows(INVOICES.name)
    for name, work in BULK_WORK.items():
        with transaction.atomic():
            assert rows_read(work) < 100_000, name
            transaction.set_rollback(name != "discard")


@pytest.mark.slow
def test_an_arrival_reads_nothing_of_the_lanes_that_are_held(worker):
    staged(
        *(
            StagedReading(meter=f"M{n}", value=1, status=status)
            for status in ("error", "to_be_processed")
            for n in range(2000)  # a table of a few pages is rightly read whole
        )
    )
    arrivals = Arrivals(kinds["readings"])
    assert (arrivals.work(worker.side), LaneHint.objects.count()) == (False, 0)
    db.execute("TRUNCATE staging_lanehint")  # of dead rows, which a vacuum keeps while any snapshot is open
    staged(StagedReading(meter="healthy", value=7))
    with transaction.atomic():
        assert rows_read(lambda: [arrivals.work(worker.side) for _ in range(2)]) < 100
    assert (marks(), LaneHint.objects.count()) == (["healthy=7"], 0)


def test_a_backlog_of_lanes_is_listed_once_and_not_for_each_chunk(worker):
    db.execute("VACUUM ANALYZE staging_lanehint, shop_stagedreading")  # Both are now thought to be empty.
    staged(*(StagedReading(meter=f"M{n}", value=1) for n in range(3000)))  # A few pages would rightly be scanned.
    (arrivals := Arrivals(kinds["readings"])).work(worker.side)
    with transaction.atomic():
        assert rows_read(lambda: [arrivals.work(worker.side) for _ in range(10)]) < 1000
    assert len(marks()) == 11


def test_jobs_behind_a_serial_key_are_not_read_in_the_search_for_a_due_one(transactional_db):
    server = registration.register("alone", 1, [])
    for _ in range(200):
        job_of("shop.noop", serial_key="one")
    start_due_jobs(server.pk)
    db.execute("VACUUM batchjobs_batchjob")
    with transaction.atomic():
        db.prefer_indexes()
        assert rows_read(lambda: start_some(server.pk)) < 20


def test_the_next_on_a_serial_key_is_freed_however_the_first_leaves(worker):
    first, second, third = (job_of("shop.mark", {"text": text}, serial_key="one") for text in "123")
    controls.withhold(first.pk, by=PROGRAM)
    assert list(BatchJob.objects.filter(is_behind=True)) == [third]
    BatchJob.objects.filter(pk=second.pk).delete()
    serial.free_heads()
    worker.drain()
    assert marks() == ["3"]


@pytest.mark.parametrize(
    ("statement", "trick"),
    [
        (
            "SELECT FROM queue WHERE status{} = 'ready' AND id = ANY(ARRAY(SELECT generate_series(1, 5)))",
            " || ''",
        ),
        (
            "SELECT FROM few, LATERAL (SELECT FROM queue WHERE id = few.id{}) found",
            " OFFSET 0",
        ),
    ],
    ids=["hide from index", "do not flatten"],
)
def test_each_planner_trick_saves_reading_a_whole_table(db, statement, trick):
    with connection.cursor() as cursor:
        cursor.execute("""
            CREATE TABLE queue (id int PRIMARY KEY, status text, turn int);
            CREATE INDEX ON queue (turn) WHERE status = 'ready';
            INSERT INTO queue SELECT -n, 'ended' FROM generate_series(1, 2000) n;
            CREATE TABLE few AS SELECT generate_series(1, 2000) AS id;
            ANALYZE queue, few;
            DELETE FROM few WHERE id > 5;
            INSERT INTO queue SELECT n, 'ready', n FROM generate_series(1, 2000) n
        """)
        plain, tricked = (
            rows_read(partial(cursor.execute, statement.format(each)), tables=["queue"]) for each in ("", trick)
        )
    assert tricked < 20 and plain >= 2000
