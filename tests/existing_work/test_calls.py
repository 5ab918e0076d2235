"""Jobs that call jobs."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from batchjobs.api import BatchHeader, batch_job, control_job, run_job_now
from batchjobs.jobs import calls
from batchjobs.jobs.names import find
from batchjobs.models import TaskRun
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_job, run_task, sign_off, sync_jobs
from tests.builders import marks
from tests.month_end.jobs import named, pending, signed
from tests.nights.jobs import job, march
from tests.processes import manage, until

pytestmark = pytest.mark.django_db


def caller(child, then="shop.collect", name="parent", **settings):
    header = BatchHeader(name.title(), name=name, **settings)
    header.add_dependency(header.add_task(then, caption="Then"), header.add_job(child))
    return header.save()


def test_a_caller_takes_the_results_and_passes_on_its_date_and_the_runs_link_to_each_other(tab_of):
    run = run_job(caller(job("child")), date=march(14))
    assert run.tasks.get(caption="Then").result == [["child", [["Dated", {"done": "child 14", "inputs": []}]]]]
    page = tab_of("Auditor")(f"/admin/batchjobs/run/{run.pk}/change/")
    assert page.follow("of CHILD").follow("of Parent").url == page.url


def test_a_failure_is_passed_up_and_a_resume_goes_on_with_the_same_run(broken):
    broken.add(("child", march(14)))
    run = run_job(caller(job("child")), date=march(14))
    assert (run.status, "child is broken" in run.failures().get().reason) == ("error", True)
    control_job("resume", "parent")
    assert run_job("parent").status == "error"
    broken.clear()
    control_job("resume", "parent")
    assert (run_job("parent").status, find("child").runs.count(), marks()) == ("ended", 1, ["child 14"])
    assert not broken_guarantees()


def test_a_caller_waits_without_a_thread_and_gets_the_files(signers):
    run = run_job(caller(signed(), "shop.show_files"))
    assert (run.status, TaskRun.objects.exclude(worker_id=None).count(), broken_guarantees()) == ("executing", 0, [])
    sign_off("signed", signers[0])
    run_task("batchjobs.clean_up", params={"days": 0})
    assert list(run_job("parent").tasks.get(caption="Then").result) == ["report.txt", "balance.csv"]


def test_a_cancel_is_passed_down_and_up(signers):
    run_job(caller(signed())), run_job(caller("signed", name="second"))
    control_job("cancel", "second"), control_job("cancel", "parent")
    calls.settle_calls()
    assert (find("signed").runs.get().status, pending("signed")) == ("canceled", [])
    run = run_job("parent")
    control_job("cancel", "signed")
    assert (run_job("parent").pk, find("parent").last_run.status) == (run.pk, "canceled")


def test_a_circle_is_refused_when_it_is_saved_or_formed():
    batch_job("a")(lambda header: header.add_job("b")), batch_job("b")(lambda header: header.add_job("a"))
    with pytest.raises(ValidationError, match="in a circle"):
        sync_jobs()
    with pytest.raises(ValidationError, match="nothing"):
        caller("nothing")
    run = run_job(caller(named("child", "shop.call_later", {"job": "parent"})))
    assert "wait for one another in a circle" in run.failures().get().reason


def test_a_call_that_its_own_serial_key_would_block_fails():
    run = run_job(caller(job("child", serial_key="k"), serial_key="k"))
    assert "serial key" in run.failures().get().reason


def test_a_child_that_was_done_again_is_not_resumed_too(broken):
    broken.add(("child", march(14)))
    run_job(caller(job("child")), date=march(14))
    broken.clear()
    run_job("child", date=march(14)), control_job("resume", "parent")
    assert (run_job("parent").status, marks()) == ("ended", ["child 14"])


def test_a_corrected_call_asks_for_a_new_run():
    run_job(parent := caller(named("child", "shop.mark", {"fail": True})))
    parent.tasks.filter(name="batchjobs.run_job").update(params={"job": "child", "params": {"company": "A"}})
    control_job("resume", parent), run_job(parent)
    assert [run.params for run in find("child").runs.order_by("pk")] == [{}, {"company": "A"}]


def test_calls_whose_runs_must_be_resumed_take_turns(worker):
    (header := BatchHeader("Parent", name="parent")).add_job(named("child", "shop.fail_until", {"attempt": 2}))
    header.add_job("child")
    run_job_now(header.save())

    def is_over():
        worker.drain(), calls.settle_calls()
        return find("parent").last_run.ended_at

    until(is_over), control_job("resume", "parent"), until(is_over)
    assert (find("parent").last_run.status, marks()) == ("ended", ["attempt 2"] * 2)


def test_two_runs_that_call_each_other_do_not_hang(worker):
    for name, other in ("ab", "ba"):
        run_job_now(named(name, "shop.call_later", {"job": other}))
    worker.drain()
    assert "in a circle" in TaskRun.objects.filter(status="error").earliest("pk").reason


def test_a_timeout_limits_the_wait_and_cancels_the_run(signers, clock):
    (header := BatchHeader("Parent", name="parent")).add_job(signed(), timeout=60)
    run_job(header.save())
    clock.set(timezone.now() + timedelta(minutes=2))
    assert "Timed out" in run_job("parent").failures().get().reason
    assert find("signed").last_run.status == "canceled"


@pytest.mark.slow
def test_a_burst_server_with_one_thread_sees_nested_calls_through(transactional_db):
    run_job_now(caller(caller(job("child"), name="middle")))
    assert manage("batch_server", "--burst", "--threads", "1").returncode == 0
    assert (find("parent").last_run.status, len(marks())) == ("ended", 1)
