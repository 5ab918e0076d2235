import threading

import pytest
from django.core.exceptions import ImproperlyConfigured

from batchjobs.jobs.controlling import controls
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.testing import run_task
from staging.api import batch_each
from staging.models import ErrorEntry
from tests.builders import job_of, marks, staged
from tests.each import service
from tests.each.batch_tasks import LookingUp, LookUp, LookUpAsync, LookUpPatiently, LookUpSlowly
from tests.each.models import Order, StagedFetchedCall
from tests.each.orders import assert_invoiced_once, open_codes, orders
from tests.processes import finished, in_thread, until

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    monkeypatch.setattr(LookingUp, "calls", made := [])
    return lambda: sorted(pk for pk, _ in made)


def test_many_fetches_are_in_flight_at_once(monkeypatch):
    monkeypatch.setattr(LookingUp, "together", threading.Barrier(8))
    made = orders(*["meet"] * 16)
    run_task(LookUp)
    assert_invoiced_once(made)


@pytest.mark.parametrize("task", [LookUp, LookUpAsync], ids=["plain", "async"])
def test_trouble_costs_only_its_record_and_repeats_no_other_fetch(task, calls):
    made = orders("refused", "", "hang", "bug", "query", "busy", *[""] * 20)
    assert run_task(task).counts["processed"] == 22
    assert open_codes() == ["REFUSED", "TIMED_OUT", "UNEXPECTED_ERROR", "UNEXPECTED_ERROR"]
    assert "fetch cannot use the database" in ErrorEntry.objects.order_by("row_id").last().message
    assert_invoiced_once([order for order in made if order.note in ("", "busy")])
    assert [calls().count(order.pk) for order in made if order.note in ("", "busy")] == [1, 2, *[1] * 20]
    assert len(set(LookingUp.calls)) == len(set(calls()))


def test_a_fetch_holds_no_transaction_and_is_made_again_if_its_record_changes(worker, gate, calls, rival):
    [order] = orders(f"gate {(held := gate()).path}")
    job_of(LookUpPatiently)
    working = in_thread(worker.drain)
    held.wait()
    rival.execute("SET lock_timeout = '1s'; UPDATE each_order SET region = 'south'")
    held.open()
    working.result(20)
    assert (calls(), marks()) == ([order.pk] * 2, [str(order.pk)])


def test_a_cancel_does_not_wait_for_a_fetch(worker, gate):
    orders(f"gate {(held := gate()).path}")
    job = job_of(LookUpPatiently)
    working = in_thread(worker.drain)
    held.wait()
    controls.cancel(job.pk, by=PROGRAM)
    working.result(20)
    held.open()
    assert (finished(job).status, marks()) == ("canceled", [])


def test_a_dry_run_fetches_and_changes_nothing():
    orders("", "refused")
    said = LookUp.preview({}, True, PROGRAM)
    assert ("1 would fail" in said[1], "does not know it" in said[2], marks()) == (True, True, [])


def test_a_lane_keeps_its_order_in_its_calls_too(worker, tmp_path):
    log = str(tmp_path / "calls")
    rows = staged(
        *(StagedFetchedCall(line=line, busy=busy, log=log) for line, busy in zip("AABAB", (1, 0, 0, 0, 0), strict=True))
    )
    until(lambda: worker.drain() or len(marks()) == 5)
    first, second, _, third, _ = (f"{row.line}{row.pk}" for row in rows)
    assert [key for key in service.keys(log) if "A" in key] == [first, first, second, third]
    assert [text for text in marks() if "A" in text] == [first, second, third]
    assert db.fetch("SELECT FROM pg_locks WHERE locktype = 'advisory'") == []


def test_fetches_need_their_method():
    with pytest.raises(ImproperlyConfigured, match="needs the method fetch"):
        batch_each(fetches=2)(type("NoFetch", (), {"select": lambda self: Order.objects.all(), "process": print}))


def test_two_workers_share_the_fetches_and_heed_a_rate(servers, tmp_path):
    servers.start()
    for task, number in ((LookUpPatiently, 200), (LookUpSlowly, 25)):
        orders(*[f"call {(log := tmp_path / task.name)}"] * number)
        assert finished(job_of(task)).last_run.counts["processed"] == len(service.keys(log)) == number
    assert service.most_in_a_second(log) <= 10
