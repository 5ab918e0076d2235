"""Only a task's current attempt can commit. No recovery ends the connection here, so the fence stands alone."""

from contextlib import suppress

import pytest

from batchjobs.api import batch_task
from batchjobs.engine.attempts import finish
from batchjobs.engine.attempts.finish import Ending
from batchjobs.engine.claiming.claimer import Claimer
from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.models import Attempt, Outcome, TaskRun
from tests.builders import job_of, marks
from tests.environment import DATABASE
from tests.shop.models import Mark

CHANGES = {
    "taken over": "attempt = attempt + 1",
    "given up": "status = 'error', worker_id = NULL",
    "aborted": "aborting = true",
}


def write_and_meet(change):
    Mark.objects.create(text="written")
    with DATABASE.connect("batchjobs") as other:
        other.execute(f"UPDATE batchjobs_taskrun SET {change}")


@batch_task(name="fence.atomic")
def atomic(ctx, change):
    write_and_meet(change)


@batch_task(name="fence.checkpoint", atomic=False)
def checkpoint(ctx, change):
    with suppress(Exception), ctx.checkpoint(1):
        write_and_meet(change)


@pytest.mark.parametrize("task", [atomic, checkpoint], ids=["completion", "checkpoint"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_task_whose_row_was_changed_from_another_connection_commits_nothing(worker, task, change):
    job_of(task, {"change": CHANGES[change]})
    assert worker.step()
    assert (marks(), TaskRun.objects.get().state) == ([], None)
    assert not Attempt.objects.filter(outcome="ended").exists()


@pytest.mark.parametrize("task", [atomic, checkpoint], ids=["completion", "checkpoint"])
def test_a_task_that_was_only_asked_to_stop_commits(worker, task):
    job_of(task, {"change": "status = 'canceling'"})
    worker.step()
    assert marks() == ["written"]


def test_the_end_of_an_earlier_attempt_leaves_the_current_one_alone(worker):
    job_of("shop.noop")
    start_due_jobs(worker.server.pk)
    TaskRun.objects.update(attempt=1)
    claim = Claimer(0, "", 0, 0).claim_task(TaskRun.objects.get())
    finish.settle(claim.id, 1, Ending(Outcome.CRASHED))
    assert TaskRun.objects.values_list("status", "attempt", "crashes").get() == ("executing", 2, 0)
