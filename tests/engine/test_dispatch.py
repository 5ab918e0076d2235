"""Which task a worker takes, and when."""

from datetime import timedelta
from itertools import pairwise

import pytest
from django.db import transaction
from django.utils import timezone

from batchjobs.api import BatchHeader, Recurrence
from batchjobs.engine.claiming.claimer import Claimer
from batchjobs.engine.starting.due_jobs import start_due_jobs, start_some
from batchjobs.models import Attempt, BatchGroup, BatchServer, LogLine, Run, Worker
from tests.builders import command, job_of, marks
from tests.processes import finished, in_thread


def test_priorities_are_weights_so_low_work_is_slowed_and_never_starved(worker):
    for priority in ("low", "critical"):
        header = BatchHeader(priority, priority=priority)
        for _ in range(70):
            header.add_task("shop.mark", params={"text": priority})
        header.save()
    start_due_jobs(worker.server.pk)
    worker.drain()
    assert marks()[:70].count("low") == 10  # 5 in 35


def test_a_server_takes_only_its_groups_and_none_that_is_paused(new_worker):
    BatchGroup.objects.create(name="paused", paused=True)
    jobs = {group: job_of("shop.noop", group=group) for group in ("ours", "theirs", "paused")}
    new_worker(groups=["ours", "paused"]).drain()
    found = {group: command("batch_status", job.pk, "--json")["status"] for group, job in jobs.items()}
    assert found == {"ours": "ended", "theirs": "waiting", "paused": "waiting"}


def test_a_drained_server_takes_nothing(worker):
    job_of("shop.mark")
    start_due_jobs(worker.server.pk)
    BatchServer.objects.update(draining=True)
    assert not worker.step()
    BatchServer.objects.update(draining=False)
    assert (worker.step(), marks()) == (True, ["done"])


def test_a_server_held_to_fewer_threads_uses_its_oldest_workers(worker, new_worker):
    younger = new_worker(server=worker.server)
    BatchServer.objects.update(max_threads=1)
    job_of("shop.noop")
    assert (younger.step(), worker.step()) == (False, True)


def test_a_worker_sees_a_job_only_once_its_transaction_has_committed(worker):
    with transaction.atomic():
        job_of("shop.mark", {"text": "committed"})
        assert not in_thread(worker.step).result()
    with transaction.atomic():
        job_of("shop.mark", {"text": "rolled back"})
        transaction.set_rollback(True)
    worker.drain()
    assert marks() == ["committed"]


def test_a_job_that_another_server_is_starting_is_passed_by(worker):
    header = BatchHeader("Hourly")
    header.add_task("shop.mark")
    header.recurrence = Recurrence(unit="hour", start=timezone.now() - timedelta(minutes=5))
    header.save()
    with transaction.atomic():
        assert start_some(worker.server.pk).ready == 1
        assert in_thread(transaction.atomic(start_some), worker.server.pk).result(10).ready == 0
    worker.drain()
    assert (Run.objects.count(), marks()) == (1, ["done"])


def test_a_task_that_another_worker_is_claiming_is_passed_by(worker):
    job_of("shop.noop")
    start_due_jobs(worker.server.pk)
    claim = transaction.atomic(Claimer(worker.server.pk, "", Worker.objects.get().pk, 0).claim)
    with transaction.atomic():
        assert claim()
        assert in_thread(claim).result(10) == []


def test_a_lock_on_the_log_table_costs_a_line_and_never_hangs_the_task(worker, rival):
    job = job_of("shop.fail_until", {"attempt": 1})
    with rival.transaction():
        rival.execute("LOCK TABLE batchjobs_logline")
        worker.drain()
    assert (finished(job).status, LogLine.objects.count()) == ("ended", 0)


@pytest.mark.slow
def test_thousands_of_run_time_tasks_finish(worker):
    job = job_of("shop.spawn", {"children": [["shop.noop", {}]] * 1500})
    worker.drain()
    assert (finished(job).status, Attempt.objects.count()) == ("ended", 1501)


@pytest.mark.slow
def test_a_long_chain_runs_in_order(worker):
    header = BatchHeader("Chain")
    tasks = [header.add_task("shop.mark", params={"text": str(n)}) for n in range(200)]
    for earlier, later in pairwise(reversed(tasks)):
        header.add_dependency(later, earlier)
    header.save()
    worker.drain()
    assert marks() == [str(n) for n in reversed(range(200))]
