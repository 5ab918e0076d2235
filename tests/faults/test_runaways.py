import pytest

from batchjobs.api import After, BatchHeader, OnEvent, raise_event
from batchjobs.engine.attempts import runtime_tasks
from batchjobs.models import Alert, BatchJob, Run, lineage
from batchjobs.testing import run_job
from tests.builders import job_of
from tests.faults.batch_tasks import go_on


@pytest.fixture(autouse=True)
def short_chains(monkeypatch):
    monkeypatch.setattr(lineage, "LONGEST_CHAIN", 6)


def test_a_circle_of_an_event_and_a_trigger_is_stopped_and_shown(worker):
    first, second = BatchHeader("First", name="first"), BatchHeader("Second", name="second")
    first.add_task("shop.noop"), second.add_task(go_on, params={"how": "event"})
    first.triggers, second.triggers = [OnEvent("again")], [After("first")]
    first.save(), second.save()
    raise_event("again")
    worker.drain()
    alert = Alert.objects.get()
    assert (Run.objects.count(), alert.subject) == (8, "“Second” has run away")
    assert "at once: second → first → second." in alert.message


@pytest.mark.parametrize("how", ["enqueue", "hook"])
def test_a_job_that_enqueues_itself_is_stopped(worker, how):
    go_on.enqueue({"how": how})
    worker.drain()
    assert Run.objects.count() == 7


def test_a_later_start_begins_a_new_chain(db):
    job = go_on.enqueue({"how": "later"})
    for _ in range(8):
        assert run_job(job).status == "ended"
        job = BatchJob.objects.latest("pk")


def test_a_task_that_adds_itself_is_stopped(db, monkeypatch):
    monkeypatch.setattr(runtime_tasks, "MOST_TASKS", 10)
    monkeypatch.setattr(runtime_tasks, "COUNT_EVERY", 3)
    run = run_job(job_of(go_on, {"how": "task"}))
    assert (run.status, 10 <= run.tasks.count() < 13) == ("error", True)
    assert "adds the next: “Go on” → “Go on”." in Alert.objects.get().message
