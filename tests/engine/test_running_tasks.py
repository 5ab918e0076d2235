"""What only a real server can show: races, wake-ups, and control of running tasks."""

from itertools import product

import pytest

from batchjobs.api import Alerts, BatchHeader, Condition
from batchjobs.models import Attempt, BatchGroup, LogLine, Progress, TaskRun
from batchjobs.monitoring.verify import broken_guarantees
from tests.builders import command, job_of, marks, statuses
from tests.gates import attempts, never_overlap
from tests.processes import finished, until

pytestmark = pytest.mark.usefixtures("shared_server")


def test_a_job_saved_while_a_server_idles_runs_without_waiting_for_the_poll():
    assert (finished(job_of("shop.mark")).status, marks()) == ("ended", ["done"])


@pytest.mark.parametrize("repeat", range(4))
def test_tasks_that_end_together_start_their_child_once_and_alert_once(gate, repeat):
    barrier, header = gate(), BatchHeader("Fan")
    parents = [header.add_task("shop.gate", params=barrier.params) for _ in range(4)]
    child = header.add_task("shop.spawn", params={"children": [["shop.noop", {}]] * 20})
    for parent in parents:
        header.add_dependency(child, parent)
    header.alerts = Alerts(ended=True)
    job = header.save()
    until(lambda: TaskRun.objects.filter(status="executing").count() == 4)
    barrier.open()
    assert finished(job).status == "ended"
    assert (attempts(job).count(), job.alerts.count(), broken_guarantees()) == (25, 1, [])


def test_logs_and_progress_are_seen_before_the_task_commits(gate):
    job = (held := gate()).job()
    until(Progress.objects.filter(done=1, total=2).exists)
    assert (LogLine.objects.get().text, marks()) == ("at the gate", [])
    held.open()
    finished(job)


def test_a_task_that_heeds_a_cancel_rolls_back_and_keeps_its_log(gate):
    job = job_of("shop.gate", (held := gate()).params | {"heed_cancel": True})
    held.wait()
    command("batch_control", "cancel", job.pk)
    assert (finished(job).status, marks(), LogLine.objects.count()) == ("canceled", [], 1)


def test_a_task_that_returns_after_a_cancel_commits_and_its_dependant_does_not_run(gate):
    held, header = gate(), BatchHeader("Two")
    header.add_dependency(header.add_task("shop.mark"), header.add_task("shop.gate", params=held.params))
    job = header.save()
    held.wait()
    command("batch_control", "cancel", job.pk)
    assert (statuses(job)["Gate"], job.status) == ("canceling", "canceling")
    held.open()
    assert (finished(job).status, marks()) == ("canceled", ["gate"])
    assert statuses(job) == {"Mark": "did_not_run", "Gate": "ended"}


def test_an_abort_stops_the_task_that_it_names_and_no_other(gate):
    gates, header = {name: gate(name) for name in ("deaf", "other")}, BatchHeader("Two")
    for name, one in gates.items():
        header.add_task("shop.gate", params=one.params, caption=name)
    job = header.save()
    until(lambda: all(one.reached() for one in gates.values()))
    command("batch_control", "abort", job.pk, "--task", "deaf")
    until(lambda: statuses(job)["deaf"] == "canceled")
    gates["other"].open()
    assert (finished(job).status, marks()) == ("canceled", ["other"])


def test_a_group_with_a_limit_of_one_runs_a_task_at_a_time_and_wakes_the_next(gate):
    BatchGroup.objects.create(name="one", limit=1)
    first, second = gate("first"), gate("second")
    jobs = [first.job(group="one"), *(job_of("shop.gate", second.params, group="one") for _ in range(5))]
    finished(job_of("shop.noop"))  # the idle workers have looked, and have passed the full group by
    assert not second.reached()
    second.open()
    first.open()
    assert {finished(job).status for job in jobs} == {"ended"}
    assert never_overlap(Attempt.objects.filter(task__group__name="one"))


def test_the_seven_task_graph_ends_as_it_should_whichever_tasks_fail():
    jobs = {}
    for fails in product([False, True], repeat=4):
        header = BatchHeader("Seven")
        t = {
            n: header.add_task("shop.mark", params={"fail": n < 5 and fails[n - 1]}, caption=f"T{n}")
            for n in range(1, 8)
        }
        header.add_dependency(t[2], t[1], Condition.FINISHED_OR_ERROR)
        for task, parent in ((3, 2), (4, 2), (7, 3), (7, 4)):
            header.add_dependency(t[task], t[parent])
        header.add_dependency(t[5], t[2], Condition.ERROR)
        header.add_dependency(t[6], t[3], Condition.ERROR)
        jobs[fails] = header.save()
    for (f1, f2, f3, f4), job in jobs.items():
        runs = [True, True, not f2, not f2, f2, not f2 and f3, not (f2 or f3 or f4)]
        ends = ["error" if fails else "ended" for fails in (f1, f2, f3, f4, False, False, False)]
        expected = [end if ran else "did_not_run" for ran, end in zip(runs, ends, strict=True)]
        assert finished(job).status == ("error" if "error" in expected else "ended")
        assert list(statuses(job).values()) == expected


def test_a_server_raises_the_alert_of_a_run_that_takes_too_long(gate):
    held, header = gate(), BatchHeader("Slow")
    header.add_task("shop.gate", params=held.params)
    header.alerts = Alerts(long_after=0.01)
    job = header.save()
    assert until(job.alerts.first).kind == "long"
    held.open()
    finished(job)
