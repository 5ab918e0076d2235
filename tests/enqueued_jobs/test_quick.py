"""Batches on a worker that the test steps. `test_quick_faults` has those that take real processes."""

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from batchjobs.api import BatchHeader, batch_task, control_job, job_status
from batchjobs.engine.attempts import quick
from batchjobs.engine.claiming import batch_sizes
from batchjobs.engine.claiming.batch_sizes import BatchSizes
from batchjobs.jobs.controlling import controls
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchGroup, BatchJob, TaskRun
from batchjobs.monitoring.verify import broken_guarantees
from tests.builders import marks
from tests.faults.batch_tasks import brief
from tests.gates import attempts, outcomes
from tests.processes import in_thread, until
from tests.shop.batch_tasks import mark


@pytest.fixture
def batching(worker, monkeypatch):
    """A worker that takes ten at a time, however slow this machine is."""
    monkeypatch.setattr(worker.sizes, "as_json", lambda: '{"faults.brief": 10}')
    monkeypatch.setattr(quick, "LONGEST_SECONDS", 60)
    yield worker
    assert broken_guarantees() == []


@pytest.fixture
def five(tmp_path):
    """Enqueues the jobs a to e, of which c is special. `five.calls()` says whose bodies ran."""

    def enqueue(settings=None, **special):
        plain = [{"text": text, "calls": str(tmp_path / "calls")} for text in "abcde"]
        return brief.enqueue_many([*plain[:2], plain[2] | special, *plain[3:]], **settings or {})

    enqueue.calls = lambda: "".join((tmp_path / "calls").read_text().split())
    return enqueue


def commits():
    return db.fetch("SELECT count(DISTINCT xmin::text) FROM batchjobs_attempt")[0][0]


def test_a_batch_commits_once_and_each_job_has_its_own_history(batching, five):
    jobs = five()
    batching.drain()
    assert (marks(), commits()) == (list("abcde"), 1)
    for job, text in zip(jobs, "abcde", strict=True):
        task = {"caption": "Brief", "status": "ended", "attempts": 1, "result": text, "reason": ""}
        assert (job_status(job)["status"], job_status(job)["tasks"], outcomes(job)) == ("ended", [task], ["ended"])


@pytest.mark.parametrize("how", ["fail", "hide", "hook, then fail", "raw, then fail", "bad value, then fail"])
def test_a_task_that_fails_costs_its_neighbours_nothing(batching, five, how):
    jobs = five(how=how)
    batching.drain()
    assert [outcomes(job) for job in jobs] == [["ended"], ["ended"], ["error"], ["ended"], ["ended"]]
    assert (marks(), five.calls(), job_status(jobs[2])["status"]) == (list("abde"), "abcde", "error")


@pytest.mark.parametrize("how", ["fail at once", "bad syntax"])
def test_a_failure_that_comes_before_its_savepoint_undoes_no_neighbour(batching, five, how):
    jobs = five(how=how)
    batching.drain()
    assert (marks(), [job_status(job)["status"] for job in jobs].count("ended")) == (list("abde"), 4)


def test_when_the_commit_fails_all_run_singly_and_one_is_blamed(batching, five):
    jobs = five(how="break the commit")
    batching.drain()
    assert [outcomes(job) for job in jobs] == [["handed_back", "error" if job == jobs[2] else "ended"] for job in jobs]
    assert (marks(), five.calls()) == (list("abde"), "abcde" * 2)


def test_one_tasks_hook_does_not_cost_another_its_own(batching):
    brief.enqueue_many([{"text": "a", "how": "hook"}, {"text": "b", "how": "bad hook"}, {"text": "c", "how": "hook"}])
    batching.drain()
    assert (marks(), commits()) == (["a", "b", "c", "after a", "after c"], 1)


def test_hooks_run_once_the_worker_holds_nothing_and_so_cannot_get_it_killed(batching, monkeypatch):
    held = []
    monkeypatch.setattr(
        quick, "_run_hooks", lambda *given: held.append(TaskRun.objects.exclude(worker_id=None).count())
    )
    brief.enqueue_many([{"text": "a", "how": "hook"}, {"text": "b", "how": "fail"}, {"text": "c"}])
    batching.drain()
    assert held == [0]


def test_counts_and_run_time_tasks_are_kept(batching):
    counting, parent = brief.enqueue_many([{"text": "a", "how": "count"}, {"text": "b", "how": "spawn"}])
    batching.drain()
    assert (job_status(counting)["counts"], job_status(parent)["status"]) == ({"things": 2}, "ended")
    assert marks() == ["a", "b", "child"]


def test_tasks_of_one_job_are_batched_and_their_dependant_waits(batching):
    header = BatchHeader("Graph")
    last = header.add_task(mark)
    for text in "abc":
        header.add_dependency(last, header.add_task(brief, params={"text": text}))
    job = header.save()
    batching.drain()
    assert (marks(), commits(), job_status(job)["status"]) == (["a", "b", "c", "done"], 2, "ended")


def test_a_batch_that_turns_slow_puts_the_rest_back_untouched(batching, five, monkeypatch):
    monkeypatch.setattr(quick, "LONGEST_SECONDS", 0.29)
    jobs = five(how="slow")
    batching.step()
    assert {"d", "e"}.isdisjoint(marks())
    batching.drain()
    assert ([outcomes(job) for job in jobs], five.calls()) == ([["ended"]] * 5, "abcde")


def test_a_batch_does_not_keep_its_locks_while_it_waits_for_another(batching, five):
    jobs = five(how="lock")
    with transaction.atomic():
        db.lock("brief")
        assert in_thread(batching.step).result(10)
        assert (marks(), outcomes(jobs[2])) == (["a", "b"], ["contended"])
    until(lambda: batching.drain() or len(marks()) == 5)


def test_a_limited_group_has_no_batches(batching, five):
    BatchGroup.objects.create(name="narrow", limit=2)
    five({"group": "narrow"})
    batching.drain()
    assert (marks(), commits()) == (list("abcde"), 5)


def test_an_aborted_task_cannot_commit_and_a_canceled_job_is_canceled(batching, five, gate):
    jobs = five(how="gate", path=str((held := gate()).path))
    running = in_thread(batching.step)
    held.wait()
    controls.abort(attempts(jobs[0]).get().task_id, by=PROGRAM)
    control_job("cancel", jobs[4])
    held.open()
    running.result(10)
    batching.drain()
    assert [job.status for job in BatchJob.objects.order_by("pk")] == [
        "canceled",
        "ended",
        "ended",
        "ended",
        "canceled",
    ]
    assert marks() == ["b", "c", "passed", "d"]
    assert not TaskRun.objects.exclude(failures=0, crashes=0).exists()


def test_batches_grow_to_their_target_time_and_shrink_at_once():
    sizes, seen = BatchSizes(), []
    for seconds_each in [0.0001] * 5 + [0.01, 1]:
        sizes.learn("task", size := sizes.of("task"), size * seconds_each)
        seen.append(sizes.of("task"))
    assert (seen, sizes.of("other")) == ([4, 16, 64, batch_sizes.MOST, batch_sizes.MOST, 5, 1], 1)
    sizes.met_lock_trouble("task")
    sizes.learn("task", 1, 0.0001)
    assert sizes.of("task") == 1


def test_tasks_that_write_stay_within_the_savepoints_that_postgresql_caches(worker, monkeypatch):
    monkeypatch.setattr(batch_sizes, "TARGET_SECONDS", 60)
    monkeypatch.setattr(quick, "LONGEST_SECONDS", 60)
    brief.enqueue_many([{"text": "a"}] * 200)
    worker.drain()
    assert worker.sizes.of(brief.name) == db.MOST_SAVEPOINTS


def test_a_quick_task_must_be_atomic():
    with pytest.raises(ImproperlyConfigured, match="must be atomic"):
        batch_task(quick=True, atomic=False)(lambda ctx: None)
