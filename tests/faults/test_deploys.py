"""Workers that outgrow their memory, servers with different code, and other people's slow receivers."""

import time

import pytest
from django.core import checks

from batchjobs.api import Alerts, BatchHeader
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchServer, BatchTask, Delivery, TaskRun, Worker
from batchjobs.server import registration
from staging.kinds import kinds
from staging.posting.start import start_posting
from tests.builders import codes, job_of, marks, staged
from tests.faults.models import StagedScript
from tests.gates import SHORT, attempts, outcomes
from tests.processes import finished, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("how", "outcome"), [("fail", "error"), ("grow", "ended")])
def test_a_worker_is_replaced_after_a_memory_error_or_past_its_ceiling(servers, how, outcome):
    servers.start(threads=1, BATCH_WORKER_MEMORY_MB="250")
    first, second, hungry, last = (
        finished(job_of(task, params))
        for task, params in [("shop.noop", {})] * 2 + [("faults.eat_memory", {"how": how}), ("shop.noop", {})]
    )
    assert [outcomes(job) for job in (hungry, last)] == [[outcome], ["ended"]]
    pids = [attempts(job).get().pid for job in (first, second, hungry, last)]
    assert (len(set(pids[:3])), pids[3] in pids[:3], Worker.objects.count()) == (1, False, 1)


def test_a_row_that_runs_out_of_memory_is_found_like_one_that_kills_its_worker(servers):
    rows = staged(*(StagedScript(steps=steps) for steps in ("", "starve", "")))
    servers.start(threads=1)
    finished(start_posting(kinds["scripts"], threads=1, by=PROGRAM))
    assert [codes(row) for row in rows] == [[], ["WORKER_CRASHED"], []]


@pytest.mark.parametrize(("groups", "left"), [([], True), (["other"], False)])
def test_a_task_is_left_to_a_live_server_that_has_it_and_takes_its_group(worker, groups, left):
    worker.drain()
    new, old = job_of("shop.noop"), job_of("shop.mark")
    new.tasks.update(name="shop.newer")
    BatchServer.objects.filter(pk=registration.register("newer", 1, groups).pk).update(tasks=["shop.newer"])
    worker.drain()
    assert (outcomes(old), TaskRun.objects.get(run__job=new).status) == (["ended"], "ready" if left else "error")
    BatchServer.objects.filter(name="newer").update(stopped=True)
    worker.report_in()
    worker.drain()
    assert "not registered" in TaskRun.objects.get(run__job=new).reason


def test_a_check_names_the_stored_jobs_that_new_code_has_broken(db):
    gone, changed, _, over = (job_of("shop.mark") for _ in range(4))
    BatchTask.objects.filter(job__in=[gone, over]).update(name="shop.gone")
    changed.tasks.update(params={"renamed": 1})
    type(over).objects.filter(pk=over.pk).update(status="ended")
    first, second = (found.msg for found in checks.run_checks(tags=["database"], databases=["default"]))
    assert f"1 stored job would fail at the task shop.gone: “A job” (job {gone.pk})" in first
    assert (f"(job {changed.pk})" in second, "renamed" in second) == (True, True)


@pytest.mark.slow(once=True)
def test_a_slow_receiver_gets_its_alert_once_and_holds_up_no_other(servers, gate):
    def alert(caption):
        (header := BatchHeader(caption)).add_task("shop.noop")
        header.alerts = Alerts(ended=True)
        header.save()

    servers.start(threads=1, ALERT_GATE=str((held := gate()).path), **SHORT)
    alert("Slow")
    held.wait()
    alert("Quick")
    until(marks)
    time.sleep(5)  # past the server's own idle timeout
    held.open()
    until(lambda: not Delivery.objects.filter(status="pending").exists())
    assert (marks(), held.reached()) == (["“Quick” ended", "“Slow” ended"], False)
