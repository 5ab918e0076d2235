import os
import signal

import psutil

from batchjobs import db
from batchjobs.models import BatchGroup, TaskRun
from benchmarks.faults.fleet import is_alive
from tests.builders import job_of, marks
from tests.faults.helpers import LEASE, SHORT, attempts, job_at, outcomes, reach
from tests.processes import finished, until


def seconds_until_taken_over(job, gate, fault):
    before = db.now()
    fault(attempts(job).last().pid)
    reach(gate)
    return (attempts(job).last().started_at - before).total_seconds()


def test_a_killed_or_frozen_workers_task_soon_runs_again_and_commits_once(servers, tmp_path):
    servers.start(**SHORT)
    job = job_at(gate := tmp_path / "gate")
    assert seconds_until_taken_over(job, gate, lambda pid: os.kill(pid, signal.SIGKILL)) < 5
    assert seconds_until_taken_over(job, gate, lambda pid: os.kill(pid, signal.SIGSTOP)) < LEASE + 5
    gate.touch()
    assert finished(job).status == "ended"
    assert (outcomes(job), marks()) == (["crashed", "crashed", "ended"], ["passed"])


def test_an_unreachable_servers_task_is_taken_over_and_its_worker_cannot_commit(servers, tmp_path):
    silent = servers.start(threads=1, **SHORT)
    job = job_at(gate := tmp_path / "gate")
    other = servers.start(threads=1, **SHORT)
    assert seconds_until_taken_over(job, gate, lambda pid: silent.send_signal(signal.SIGSTOP)) < LEASE + 5
    silent.send_signal(signal.SIGCONT)
    gate.touch()
    assert finished(job).status == "ended"
    other.terminate()
    assert other.wait(30) == 0
    assert finished(job_of("shop.mark"), 15).status == "ended"  # the worker that was given up works again
    assert (outcomes(job), marks()) == (["crashed", "ended"], ["passed", "done"])


def test_a_killed_server_leaves_no_process_even_one_that_holds_the_gil(servers, tmp_path):
    server = servers.start(threads=1)
    job_of("faults.hang", {"how": "gil", "seconds": 30, "path": str(tmp_path / "gate.in")})
    reach(tmp_path / "gate")
    family = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    assert family
    until(lambda: not any(map(is_alive, family)), 10)


def test_healthy_long_tasks_are_left_alone_and_hide_no_lost_one(servers, tmp_path):
    servers.start(threads=3, **SHORT)
    healthy = [job_of("faults.hang", {"how": how, "seconds": LEASE + 3}) for how in ("gil", "sleep")]
    lost = job_at(gate := tmp_path / "gate")
    assert seconds_until_taken_over(lost, gate, lambda pid: os.kill(pid, signal.SIGKILL)) < 5
    assert [outcomes(finished(job)) for job in healthy] == [["ended"], ["ended"]]


def test_limits_and_serial_keys_hold_across_servers_through_crashes(servers, tmp_path):
    BatchGroup.objects.create(name="narrow", limit=1)
    servers.start(), servers.start()
    for name, header in {"limit": {"group": "narrow"}, "key": {"serial_key": "books"}}.items():
        first = job_at(gate := tmp_path / name, **header)
        jobs = [first, *(job_of("faults.hang", {"how": "sleep", "seconds": 0.05}, **header) for _ in range(5))]
        os.kill(attempts(first).get().pid, signal.SIGKILL)
        reach(gate)
        gate.touch()
        assert {finished(job).status for job in jobs} == {"ended"}
        spans = sorted(span for job in jobs for span in attempts(job).values_list("started_at", "ended_at"))
        assert len(spans) == 7
        assert all(earlier[1] <= later[0] for earlier, later in zip(spans, spans[1:], strict=False))


def test_sigterm_lets_a_checkpoint_commit_and_hands_work_back_at_no_cost(servers, tmp_path):
    server = servers.start(threads=3, BATCH_GRACE_SECONDS="4")
    polite, stubborn = job_at(tmp_path / "polite", "faults.two_checkpoints"), job_at(tmp_path / "stubborn")
    server.terminate()
    until(lambda: db.fetch("SELECT count(*) FROM batchjobs_worker") == [(2,)])  # the idle one has left
    late = job_of("shop.mark", {"text": "late"})
    (tmp_path / "polite").touch()
    assert server.wait(15) == 0
    assert (marks(), outcomes(late)) == (["first"], [])
    assert outcomes(polite) == outcomes(stubborn) == ["handed_back"]
    assert set(TaskRun.objects.values_list("status", "failures", "crashes", "contentions")) == {("ready", 0, 0, 0)}
    (tmp_path / "stubborn").touch()
    servers.burst()
    assert sorted(marks()) == ["first", "late", "passed", "second"]
