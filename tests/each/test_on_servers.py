"""`batch_each` and rates on a real server."""

import pytest
from django.db import transaction

from batchjobs.api import control_job
from batchjobs.jobs.controlling import controls
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import TaskRun
from tests.builders import job_of, marks, staged
from tests.each import service
from tests.each.batch_tasks import InvoiceInSets, InvoiceOrders, InvoiceSlowly
from tests.each.models import StagedLaneCall
from tests.each.orders import assert_invoiced_once, open_codes, orders
from tests.processes import finished, until, until_blocked

pytestmark = [pytest.mark.usefixtures("shared_server"), pytest.mark.slow]


@pytest.mark.parametrize("task", [InvoiceOrders, InvoiceInSets], ids=["process", "process_many"])
def test_two_runs_over_the_same_records_process_each_once(task, rival):
    made = orders(*[""] * 300)
    with rival.transaction():
        rival.execute("SELECT FROM each_order FOR NO KEY UPDATE")
        # Saved one after the other, the first job's workers could take every thread before the second has begun.
        with transaction.atomic():
            jobs = [job_of(task), job_of(task)]
        until(lambda: TaskRun.objects.filter(name=task.name, status="ended").count() == 2)
        until_blocked(4)
    counts = [finished(job).last_run.counts for job in jobs]
    assert [sum(each[name] for each in counts) for name in ("processed", "skipped")] == [300, 300]
    assert_invoiced_once(made)


def test_a_record_that_kills_its_worker_is_isolated():
    made = orders("", "die", "", "")
    assert finished(job_of(InvoiceOrders), 60).status == "ended"
    assert open_codes() == ["WORKER_CRASHED"]
    assert_invoiced_once([order for order in made if not order.note])


def test_a_record_that_kills_its_worker_is_isolated_from_its_block():
    made = orders(*[""] * 2, "die", *[""] * 2000)
    run = finished(job_of(InvoiceInSets), 90).last_run
    assert (run.status, run.counts["processed"], open_codes()) == ("ended", 2002, ["WORKER_CRASHED"])
    assert_invoiced_once([order for order in made if not order.note])


def test_a_canceled_run_is_resumed_where_it_stopped(gate):
    made = orders(*[f"gate {(held := gate()).path}"] * 300)
    job = job_of(InvoiceOrders)
    held.wait()
    controls.cancel(job.pk, by=PROGRAM)
    until(lambda: TaskRun.objects.filter(status="executing").count() == 0)
    held.open()
    assert (finished(job).status, len(marks()) < 300) == ("canceled", True)
    control_job("resume", job.pk)
    assert finished(job).last_run.counts["processed"] == 300
    assert_invoiced_once(made)


def test_records_keep_to_their_rate_and_leave_the_threads_to_others(tmp_path):
    made = orders(*[f"call {tmp_path / 'calls'} 0"] * 21)
    job = job_of(InvoiceSlowly)
    until(TaskRun.objects.filter(reason="It waits for its rate of 10 a second.").exists)
    finished(job)
    assert service.most_in_a_second(tmp_path / "calls") <= 10
    assert_invoiced_once(made)


def test_tasks_keep_to_their_rate(tmp_path):
    for job in [job_of("each.limited_call", {"log": str(tmp_path / "calls")}) for _ in range(21)]:
        assert finished(job).status == "ended"
    assert (len(service.calls(tmp_path / "calls")), service.most_in_a_second(tmp_path / "calls") <= 10) == (21, True)


def test_a_row_that_arrived_is_tried_again_at_its_time_with_no_poll(tmp_path):
    staged(StagedLaneCall(busy=1, seconds=0.3, log=tmp_path / "calls"))
    until(marks)
    (first, _), (second, _) = service.calls(tmp_path / "calls")
    assert second - first >= 0.3
