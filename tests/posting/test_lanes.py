from datetime import date
from decimal import Decimal

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction

from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.kit.db import MOST_SAVEPOINTS
from batchjobs.models import Alert, BatchJob, TaskRun
from staging import mending
from staging.kinds import kinds
from staging.ledger.models import (
    ClosedPeriod,
    Item,
    ItemLedgerEntry,
    Location,
    ProductionOrder,
    StagedItem,
    StagedOutput,
    Stock,
)
from staging.models import Subscription
from staging.posting.lanes import LaneRounds
from staging.posting.notices import alert_subscribers
from staging.posting.start import start_posting
from staging.testing import post_rows
from tests.builders import codes, command, job_of, marks, staged
from tests.gates import outcomes
from tests.processes import in_thread, until
from tests.shop.models import Mark, StagedPayment, StagedReading

pytestmark = pytest.mark.django_db


@pytest.fixture
def order():
    item = Item.objects.create(number="X", description="Axle")
    return ProductionOrder.objects.create(number="P1", item=item, location=Location.objects.create(code="MAIN"))


def output(quantity=1, order="P1", **fields):
    return StagedOutput(order=order, quantity=Decimal(quantity), **fields)


def readings(*pairs):
    return staged(*(StagedReading(meter=meter, value=value) for meter, value in pairs))


def test_output_updates_the_order_and_the_stock_and_closes_the_order(order):
    Location.objects.create(code="SIDE")
    rows = staged(output(5), output("2.5", location="SIDE"), output(-1, finished=True), output(9), output(9))
    assert post_rows("production-output")["status"] == {
        "to_be_processed": 1,
        "in_processing": 0,
        "processed": 3,
        "error": 1,
        "discarded": 0,
    }
    order.refresh_from_db()
    assert (order.finished_quantity, order.finished, codes(rows[3])) == (Decimal("6.5"), True, ["ORDER_FINISHED"])
    assert dict(Stock.objects.values_list("location__code", "quantity")) == {"MAIN": 4, "SIDE": Decimal("2.5")}
    assert "All guarantees hold" in command("batch_verify")


def test_output_gets_all_its_reasons(order):
    Item.objects.update(blocked=True)
    ProductionOrder.objects.update(location=None)
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    rows = staged(output(posting_date=date(2026, 1, 31)), output(order="P9"))
    post_rows("production-output")
    assert [codes(row) for row in rows] == [["LOCATION_MISSING", "ITEM_BLOCKED", "PERIOD_CLOSED"], ["ORDER_NOT_FOUND"]]
    assert not ItemLedgerEntry.objects.exists()


def test_a_bad_item_neither_stalls_the_queue_nor_leaves_a_gap():
    staged(*(StagedItem(description=f"Item {n}") for n in range(12)))
    Item.objects.create(number="taken", description="Its row cannot post", source=StagedItem.objects.order_by("pk")[4])
    assert post_rows("items")["errors"] == {"UNEXPECTED_ERROR": 1}
    items = Item.objects.exclude(number="taken").order_by("number")
    assert [int(item.number) for item in items] == list(range(1, 12))
    assert [item.description for item in items] == [f"Item {n}" for n in range(12) if n != 4]


def test_rows_post_on_arrival_without_a_job_and_an_error_holds_its_own_lane_only(worker):
    readings(("a", 1), ("b", 1), ("a", -1), ("b", 2), ("a", 3))
    worker.drain()
    assert (sorted(marks()), BatchJob.objects.exists()) == (["a=1", "b=1", "b=2"], False)


def test_a_row_that_is_re_posted_keeps_its_place_in_its_lane(worker):
    readings(("a", -1), ("a", 3))
    worker.drain()
    mending.repost(kinds["readings"], kinds["readings"].rows, changes={"value": 2}, by=PROGRAM)
    worker.drain()
    assert marks() == ["a=2", "a=3"]


def test_discarding_the_row_in_error_wakes_its_lane(servers):
    bad, _ = readings(("a", -1), ("a", 2))
    servers.start(threads=1, POLL_SECONDS="3600")
    until(lambda: codes(bad))
    mending.discard(kinds["readings"], kinds["readings"].rows.filter(pk=bad.pk), "A test reading", by=PROGRAM)
    assert until(marks) == ["a=2"]


def test_a_busy_lane_starves_no_other(worker):
    readings(*(("busy", n) for n in range(200)), ("quiet", 0))
    worker.drain()
    assert marks().index("quiet=0") <= MOST_SAVEPOINTS


def test_a_backlog_keeps_no_lane_waiting(worker, monkeypatch):
    first, *_ = staged(*(StagedPayment(payee="good", amount=1) for _ in range(200)))

    def post(row):
        if row == first:
            in_thread(readings, ("late", 1)).result()
        Mark.objects.create(text="payment")

    monkeypatch.setattr(kinds["payments"].code, "post", post)
    start_posting(kinds["payments"], threads=1, by=PROGRAM)
    worker.drain()
    assert marks().index("late=1") < 100


def test_a_run_that_waits_in_a_lane_gives_its_thread_to_the_run_ahead(worker):
    jobs = []
    for value in (1, 2):
        (row,) = readings(("m", value))
        share = {"first_id": row.pk, "last_id": row.pk, "rows": 1, "threads": 1}
        jobs.append(job_of("staging.post_rows", {"kind": "readings", "error_limit": None, **share}))
        start_due_jobs(worker.server.pk)
        StagedReading.objects.filter(pk=row.pk).update(status="in_processing", run_id=jobs[-1].runs.get().pk)
    TaskRun.objects.filter(run__job=jobs[0]).update(ready_at=db.now())  # as after a crash: now last in the queue
    until(lambda: worker.drain() or len(marks()) == 2)
    assert (marks(), outcomes(jobs[1])) == (["m=1", "m=2"], ["handed_back", "ended"])


def test_subscribers_get_one_alert_for_a_burst():
    Subscription.objects.create(user=User.objects.create(username="ann"), kind="readings")
    readings(("a", -1), ("a", 1), ("b", -1), ("c", -1))
    post_rows("readings")
    for _ in range(2):
        alert_subscribers(last_pass=True)
    alert = Alert.objects.get()
    assert alert.subject == "Staged readings: 3 new errors, 1 lane held up"
    assert "A reading cannot be negative (3 rows)" in alert.message


def test_a_file_that_is_being_read_keeps_no_arrival_waiting(transactional_db, file, monkeypatch):
    kind, path = kinds["readings"], file("a,1", "a,2", header="meter,value")
    read_lane = kind.code.lane

    def arrive():
        with transaction.atomic():
            db.execute("SET LOCAL lock_timeout = '5s'")
            StagedReading.objects.create(meter="a", value=0)

    def lane(row):
        if row.value == 2:
            in_thread(arrive).result()
        return read_lane(row)

    monkeypatch.setattr(kind.code, "lane", lane)
    assert command("staging_import", "readings", path, "--json")["rows"] == 2
    post_rows("readings")
    assert marks() == ["a=0", "a=1", "a=2"]
    assert "All guarantees hold" in command("batch_verify")


@pytest.mark.slow
def test_rows_from_plain_sql_are_given_their_lanes(worker):
    insert = "INSERT INTO shop_stagedreading (meter, value) VALUES ('a', :value)"
    db.query(insert, value=1)
    post_rows("readings")
    db.query(insert, value=2)
    worker.drain()
    assert (marks(), set(StagedReading.objects.values_list("lane_key", flat=True))) == (["a=1", "a=2"], {"a"})


def test_a_lane_that_cannot_be_told_refuses_the_file_by_its_line(file, monkeypatch):
    monkeypatch.setattr(kinds["readings"].code, "lane", lambda row: row.meter.split("-")[1])
    with pytest.raises(CommandError, match="Line 3.*IndexError"):
        command("staging_import", "readings", file("a-1,1", "b,2", header="meter,value"))


def test_a_lane_that_one_worker_is_posting_is_passed_by_the_others(worker):
    readings(("a", 1), ("b", 1))
    first, second = (LaneRounds(kinds["readings"], None) for _ in range(2))
    with transaction.atomic():
        first.post_next(worker.side)
        assert in_thread(transaction.atomic(second.post_next), worker.side).result(10).posted == 1
    assert marks() == ["a=1", "b=1"]
