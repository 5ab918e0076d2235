"""`Retry` in tasks and kinds, and rates, with workers that the tests step."""

from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db.models import F
from django.db.models.functions import Now

from batchjobs.api import Retry, batch_task, control_job
from batchjobs.models import RateSlot, TaskRun
from batchjobs.tasks.rates import Rate, RateReached
from batchjobs.testing import run_job
from staging.kinds import kinds
from staging.models import RowWait
from staging.posting.arrivals import Arrivals
from staging.posting.trial import dry_run
from staging.testing import errors_of, post_rows
from tests.builders import job_of, marks, staged
from tests.each import service
from tests.each.models import Order, StagedCall, StagedLaneCall, StagedLimitedCall
from tests.gates import outcomes


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "calls")


def steps(worker):
    while worker.step():
        pass


def let_time_pass():
    RowWait.objects.update(until=Now())
    TaskRun.objects.update(ready_at=Now())


def test_a_task_that_asks_to_be_retried_is_rolled_back_and_spends_none_of_its_retries(db, log):
    assert run_job(job := job_of("each.call", {"log": log, "busy": 2})).status == "ended"
    assert (marks(), outcomes(job)) == (["attempt 3"], ["postponed", "postponed", "ended"])


def test_a_task_gives_up_with_the_last_cause_and_has_all_its_tries_again_on_resume(db, log):
    run = run_job(job := job_of("each.call", {"log": log, "busy": 5}))
    assert (run.status, run.tasks.get().reason) == ("error", "It gave up after try 3: The bank is busy")
    control_job("resume", job.pk)
    assert run_job(job).status == "ended"


def test_a_task_that_waits_holds_no_thread_and_its_page_says_why_and_until_when(worker, log, admin_client):
    job = job_of("each.call", {"log": log, "busy": 1, "seconds": 3600})
    job_of("shop.mark")
    worker.drain()
    assert (marks(), len(service.calls(log))) == (["done"], 1)
    page = admin_client.get(f"/admin/batchjobs/batchjob/{job.pk}/change/").text
    assert "The bank is busy" in page
    assert f"{TaskRun.objects.get(run__job=job).ready_at:%H:%M} UTC" in page


def test_a_row_gives_up_with_the_last_cause(db, log):
    rows = staged(*(StagedCall(busy=busy, log=log) for busy in (0, 2, 3)))
    post_rows("calls")
    assert (sorted(marks()), RowWait.objects.count()) == (["A0", "A2"], 0)
    assert errors_of(rows[2]) == [("GAVE_UP", "It gave up after try 3: The bank is busy")]


def test_a_worker_whose_rows_all_wait_gives_its_thread_back(worker, log, admin_client):
    waiting, _ = staged(StagedCall(busy=1, seconds=3600, log=log), StagedCall(log=log))
    job = job_of("staging.post", {"kind": "calls", "threads": 1})
    worker.drain()
    assert (marks(), outcomes(job)) == (["A0"], ["ended", "handed_back"])
    for page in ("", f"{waiting.pk}/change/"):
        assert "for try 2 of 3: The bank is busy" in admin_client.get(f"/admin/each/stagedcall/{page}").text
    let_time_pass()
    worker.drain()
    job.refresh_from_db()
    assert (marks(), job.status, job.last_run.counts["posted"]) == (["A0", "A1"], "ended", 2)


def test_a_waiting_row_keeps_its_place_in_its_lane_and_other_lanes_go_on(worker, log):
    staged(*(StagedLaneCall(line=line, busy=busy, seconds=3600, log=log) for line, busy in ["A1", "A0", "B0"]))
    steps(worker)
    assert marks() == ["B0"]
    let_time_pass()
    staged(StagedLaneCall(line="A", log=log))
    arrivals = Arrivals(kinds["lane-calls"])
    while arrivals.work(worker.side):
        pass
    assert marks() == ["B0", "A1", "A0", "A0"]


def test_a_waiting_row_keeps_its_place_in_the_lane_of_a_run(db, log):
    staged(*(StagedLaneCall(busy=busy, log=log) for busy in (2, 0, 1)))
    post_rows("lane-calls")
    assert marks() == ["A2", "A0", "A1"]


def test_limited_work_goes_a_row_at_a_time_so_that_a_failure_repeats_no_call(db, log):
    staged(*(StagedLimitedCall(line=line, log=log) for line in ["A"] * 20 + ["bad"] + ["A"] * 20))
    post_rows("limited-calls")
    assert (len(marks()), len(service.keys(log)), len(set(service.keys(log)))) == (40, 41, 41)


def test_a_dry_run_obeys_the_rate(transactional_db, log):
    staged(*(StagedLimitedCall(log=log) for _ in range(12)))
    kind = kinds["limited-calls"]
    assert dry_run(kind, kind.rows) == (12, {})
    assert (service.most_in_a_second(log) <= 10, marks()) == (True, [])


def test_a_rate_is_a_sliding_window_that_all_processes_share(new_worker):
    first, second = ((Rate("bank", "3/h"), new_worker(name).side.execute) for name in "ab")

    def starts(rate, execute):
        try:
            with rate.turn(execute):
                return True
        except RateReached as reached:
            assert 3500 < reached.seconds <= 3602
            return False

    assert [starts(*each) for each in (first, second, first, second, first)] == [True, True, True, False, False]
    RateSlot.objects.filter(number=1).update(free_at=F("free_at") - timedelta(seconds=3602))
    assert [starts(*second), starts(*first)] == [True, False]


@pytest.mark.parametrize("rate", ["20", "0/s", "20/d", "1.5/s", 20])
def test_a_rate_that_cannot_be_read_is_refused(rate):
    with pytest.raises(ImproperlyConfigured, match='such as "20/s"'):
        batch_task(rate=rate)(lambda ctx: None)


@pytest.mark.parametrize("arguments", [{"after": -1}, {"after": float("nan")}, {"after": 1e12}, {"cause": 30}])
def test_a_wait_that_makes_no_sense_is_refused(arguments):
    with pytest.raises(TypeError, match="at most 30 days"):
        Retry(**arguments)


@pytest.mark.parametrize("of_records", [True, False], ids=["records", "tasks"])
def test_a_retry_with_a_time_pauses_all_that_share_its_rate(worker, log, of_records):
    Order.objects.bulk_create(Order() for _ in range(5))
    for _ in range(1 if of_records else 5):
        job_of("each.CallForEach" if of_records else "each.call_at_a_rate", {"log": log})
    steps(worker)
    assert len(service.calls(log)) == 1
    assert TaskRun.objects.filter(reason__contains="the service has asked for a pause").exists()
    let_time_pass()
    RateSlot.objects.update(free_at=Now())
    steps(worker)
    assert len(service.calls(log)) == 6
