"""What only real servers can show: races, limits, priorities and control of running tasks."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from batchjobs import db
from batchjobs.api import Alerts, BatchHeader, Recurrence
from batchjobs.engine import alerts, finish
from batchjobs.models import Alert, Attempt, BatchGroup, BatchServer, LogLine, Progress, Run, TaskRun
from batchjobs.states import Outcome
from tests.builders import command, job_of, marks, statuses
from tests.processes import finished, until


class Gate:
    def __init__(self, path):
        self.path, self.params = path, {"path": str(path), "text": path.name}

    def reached(self):
        return self.path.with_name(f"{self.path.name}.in").exists()

    def open(self):
        self.path.touch()


@pytest.fixture
def gate(tmp_path):
    return lambda name: Gate(tmp_path / name)


def test_two_servers_start_an_occurrence_once_also_one_that_fell_due_while_none_was_up(servers):
    for _ in range(20):
        header = BatchHeader("Hourly")
        header.add_task("shop.mark")
        header.recurrence = Recurrence(unit="hour", start=timezone.now() - timedelta(minutes=5))
        header.save()
    both = [servers.spawn("batch_server", "--burst", "--threads", 2) for _ in range(2)]
    assert [server.wait(60) for server in both] == [0, 0]
    assert (Run.objects.count(), len(marks())) == (20, 20)


def test_tasks_that_end_together_start_their_child_once_and_alert_once(servers, gate):
    servers.start(threads=4)
    for round_number in range(5):
        barrier, header = gate(f"round {round_number}"), BatchHeader("Fan")
        parents = [header.add_task("shop.gate", params=barrier.params) for _ in range(4)]
        child = header.add_task("shop.spawn", params={"children": [["shop.noop", {}]] * 20})
        for parent in parents:
            header.add_dependency(child, parent)
        header.alerts = Alerts(ended=True)
        job = header.save()
        until(lambda: TaskRun.objects.filter(status="executing").count() == 4)
        barrier.open()
        assert finished(job).status == "ended"
        assert (Attempt.objects.filter(task__run__job=job).count(), job.alerts.count()) == (25, 1)
    assert "All guarantees hold" in command("batch_verify")


def test_cancel_asks_abort_forces_and_logs_are_seen_meanwhile(servers, gate):
    servers.start(threads=3)
    gates, header = {name: gate(name) for name in ("heeds", "returns", "deaf")}, BatchHeader("Three")
    for name, one in gates.items():
        last = header.add_task("shop.gate", params=one.params | {"heed_cancel": name == "heeds"}, caption=name)
    header.add_dependency(header.add_task("shop.mark", caption="later"), last)
    job = header.save()
    until(lambda: all(one.reached() for one in gates.values()))
    until(lambda: Progress.objects.filter(done=1, total=2).count() == 3)
    assert (LogLine.objects.count(), marks()) == (3, [])
    command("batch_control", "cancel", job.pk)
    until(lambda: statuses(job)["heeds"] == "canceled")
    command("batch_control", "abort", job.pk, "--task", "deaf")
    until(lambda: statuses(job)["deaf"] == "canceled")
    assert job.status == "canceling"
    gates["returns"].open()
    assert finished(job).status == "canceled"
    assert statuses(job) == {"heeds": "canceled", "returns": "ended", "deaf": "canceled", "later": "did_not_run"}
    assert (marks(), LogLine.objects.count()) == (["returns"], 3)


def test_a_limit_of_one_holds_through_a_stale_finish_and_wakes_the_next(servers, gate):
    BatchGroup.objects.create(name="one", limit=1)
    servers.start(threads=3, POLL_SECONDS="3600")
    first, second = gate("first"), gate("second")
    job = job_of("shop.gate", first.params, group="one")
    until(first.reached)
    others = [job_of("shop.gate", second.params, group="one") for _ in range(5)]
    task = TaskRun.objects.get(run__job=job)
    finish.settle(task.pk, task.attempt - 1, finish.Ending(Outcome.CRASHED))
    finished(job_of("shop.noop"))  # the idle workers have looked, and have passed the full group by
    assert not second.reached()
    second.open()
    first.open()
    for other in others:
        finished(other)
    spans = list(Attempt.objects.filter(task__group__name="one").order_by("started_at"))
    assert all(earlier.ended_at <= later.started_at for earlier, later in zip(spans, spans[1:], strict=False))


def test_a_lock_on_the_log_table_costs_a_line_and_never_hangs_the_task(servers, gate):
    servers.start(threads=1)
    blocked = gate("blocked")
    job = job_of("shop.gate", blocked.params, start=timezone.now() + timedelta(hours=1))
    with closing(connection.copy()) as other:
        other.cursor().execute("BEGIN; LOCK TABLE batchjobs_logline")
        command("batch_control", "run", job.pk)
        until(blocked.reached)
    blocked.open()
    assert (finished(job).status, LogLine.objects.count()) == ("ended", 0)


def test_no_worker_starts_before_the_saving_transaction_commits(servers):
    servers.start(threads=1)
    with transaction.atomic():
        job_of("shop.mark", {"text": "rolled back"})
        transaction.set_rollback(True)
    finished(job_of("shop.mark", {"text": "committed"}))
    assert marks() == ["committed"]


def test_priorities_are_weights_so_low_work_is_slowed_and_never_starved(servers):
    for priority in ("low", "critical"):
        header = BatchHeader(priority, priority=priority)
        for _ in range(70):
            header.add_task("shop.mark", params={"text": priority})
        header.save()
    servers.burst(threads=1)
    assert 8 <= marks()[:70].count("low") <= 13  # 5 in 35, after a first task that may have had no rival


def test_a_server_takes_only_its_groups_and_none_that_is_paused(servers):
    BatchGroup.objects.create(name="paused", paused=True)
    jobs = {group: job_of("shop.noop", group=group) for group in ("ours", "theirs", "paused")}
    servers.burst("--groups", "ours,paused")
    found = {group: command("batch_status", job.pk, "--json")["status"] for group, job in jobs.items()}
    assert found == {"ours": "ended", "theirs": "waiting", "paused": "waiting"}


def test_a_server_can_be_drained_or_held_to_fewer_threads(servers):
    servers.start("--name", "drained", threads=1)
    servers.start("--name", "held", threads=2)
    BatchServer.objects.filter(name="drained").update(draining=True)
    BatchServer.objects.filter(name="held").update(max_threads=1)
    db.notify(db.Topic.CONTROL)
    finished(job_of("shop.spawn", {"children": [["shop.noop", {}]] * 200}))
    assert [server for server, _ in Attempt.objects.values_list("server", "pid").distinct()] == ["held"]


def test_late_and_long_alerts_are_raised_once(servers, gate):
    BatchGroup.objects.create(name="paused", paused=True)
    slow = gate("slow")
    for group in ("paused", "default"):
        header = BatchHeader(group, group=group)
        header.add_task("shop.gate", params=slow.params)
        header.alerts = Alerts(late_after=0.1 if group == "paused" else None, long_after=0.1)
        header.save()
    servers.start(threads=1)
    until(lambda: Alert.objects.count() == 2)
    alerts.raise_overdue()
    assert sorted(Alert.objects.values_list("kind", "job__caption")) == [("late", "paused"), ("long", "default")]


def test_thousands_of_run_time_tasks_and_a_long_chain_finish(servers):
    wide = job_of("shop.spawn", {"children": [["shop.noop", {}]] * 3000})
    header = BatchHeader("Chain")
    tasks = [header.add_task("shop.mark", params={"text": str(n)}) for n in range(300)]
    for earlier, later in zip(tasks, tasks[1:], strict=False):
        header.add_dependency(later, earlier)
    chain = header.save()
    servers.burst()
    assert (finished(wide).status, finished(chain).status) == ("ended", "ended")
    assert Attempt.objects.count() == 3301
    assert marks() == [str(n) for n in range(300)]
