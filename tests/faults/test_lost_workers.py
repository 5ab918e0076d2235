"""Workers and servers that are killed, frozen or stopped."""

import os
import signal

import psutil
import pytest

from batchjobs.kit import db
from batchjobs.models import Attempt, BatchGroup, TaskRun, Worker
from benchmarks.faults.fleet import is_alive
from tests.builders import job_of, marks
from tests.gates import LEASE, SHORT, attempts, never_overlap, outcomes
from tests.processes import finished, until


def seconds_until_taken_over(job, held, fault):
    before = db.now()
    fault(attempts(job).last().pid)
    held.wait()
    return (attempts(job).last().started_at - before).total_seconds()


@pytest.mark.kill
def test_a_killed_or_frozen_workers_task_soon_runs_again_and_commits_once(servers, gate):
    servers.start(**SHORT)
    job = (held := gate()).job()
    assert seconds_until_taken_over(job, held, lambda pid: os.kill(pid, signal.SIGKILL)) < 5
    assert seconds_until_taken_over(job, held, lambda pid: os.kill(pid, signal.SIGSTOP)) < LEASE + 5
    held.open()
    assert finished(job).status == "ended"
    assert (outcomes(job), marks()) == (["crashed", "crashed", "ended"], ["passed"])


def test_an_unreachable_servers_task_is_taken_over_and_its_worker_cannot_commit(servers, gate):
    silent = servers.start(threads=1, **SHORT)
    job = (held := gate()).job()
    other = servers.start(threads=1, **SHORT)
    assert seconds_until_taken_over(job, held, lambda pid: silent.send_signal(signal.SIGSTOP)) < LEASE + 5
    silent.send_signal(signal.SIGCONT)
    held.open()
    assert finished(job).status == "ended"
    other.terminate()
    assert other.wait(30) == 0
    assert finished(job_of("shop.mark"), 15).status == "ended"  # the worker that was given up works again
    assert (outcomes(job), marks()) == (["crashed", "ended"], ["passed", "done"])


@pytest.mark.kill
def test_a_killed_server_leaves_no_process_even_one_that_holds_the_gil(servers, gate):
    server = servers.start(threads=1)
    job_of("faults.hang", {"how": "gil", "seconds": 30, "path": f"{(held := gate()).path}.in"})
    held.wait()
    family = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    assert family
    until(lambda: not any(map(is_alive, family)), 10)


def test_healthy_long_tasks_are_left_alone_and_hide_no_lost_one(servers, gate):
    servers.start(threads=3, **SHORT)
    healthy = [job_of("faults.hang", {"how": how, "seconds": LEASE + 2}) for how in ("gil", "sleep")]
    lost = (held := gate()).job()
    assert seconds_until_taken_over(lost, held, lambda pid: os.kill(pid, signal.SIGKILL)) < 5
    assert [outcomes(finished(job)) for job in healthy] == [["ended"], ["ended"]]


def test_limits_and_serial_keys_hold_across_servers_through_crashes(servers, gate):
    BatchGroup.objects.create(name="narrow", limit=1)
    servers.start(), servers.start()
    for name, header in {"limit": {"group": "narrow"}, "key": {"serial_key": "books"}}.items():
        first = (held := gate(name)).job(**header)
        jobs = [first, *(job_of("faults.hang", {"how": "sleep", "seconds": 0.05}, **header) for _ in range(5))]
        os.kill(attempts(first).get().pid, signal.SIGKILL)
        held.wait()
        held.open()
        assert {finished(job).status for job in jobs} == {"ended"}
        theirs = Attempt.objects.filter(task__run__job__in=jobs)
        assert (theirs.count(), never_overlap(theirs)) == (7, True)


def test_sigterm_lets_a_checkpoint_commit_and_hands_work_back_at_no_cost(servers, gate, new_worker):
    server = servers.start(threads=3, BATCH_GRACE_SECONDS="3")
    polite, stubborn = gate("polite"), gate("stubborn")
    jobs = [polite.job("faults.two_checkpoints"), stubborn.job()]
    server.terminate()
    until(lambda: Worker.objects.count() == 2)  # the idle one has left
    late = job_of("shop.mark", {"text": "late"})
    polite.open()
    assert server.wait(15) == 0
    assert (marks(), [outcomes(job) for job in (*jobs, late)]) == (["first"], [["handed_back"], ["handed_back"], []])
    assert set(TaskRun.objects.values_list("status", "failures", "crashes", "contentions")) == {("ready", 0, 0, 0)}
    stubborn.open()
    new_worker().drain()
    assert sorted(marks()) == ["first", "late", "passed", "second"]
