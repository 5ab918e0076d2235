"""Leases, with the clock moved by an UPDATE."""

from datetime import timedelta

import pytest
from django.db.models.functions import Now

from batchjobs.engine.claiming.claimer import Claimer
from batchjobs.engine.recovery import lost_workers
from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.models import TaskRun, Worker
from tests.builders import job_of, marks
from tests.gates import outcomes
from tests.processes import finished

LONG = timedelta(days=1)


@pytest.fixture
def held(worker, settings):
    """A task on a worker of a live server."""
    settings.BATCHJOBS = settings.BATCHJOBS | {"LEASE_SECONDS": 0.01}  # PostgreSQL itself must be up for a lease
    job = job_of("shop.mark")
    start_due_jobs(worker.server.pk)
    Claimer(worker.server.pk, "", Worker.objects.get().pk, 0).claim()
    return job


def recover_after(lease_left, connected_for=LONG):
    Worker.objects.update(lease_until=Now() + lease_left)
    lost_workers.expire_leases(connected_for)
    lost_workers.recover_lost_workers()


def test_a_task_whose_lease_has_run_out_runs_again_on_another_worker(held, new_worker):
    recover_after(-LONG)
    new_worker("other").drain()
    assert (outcomes(held), marks()) == (["crashed", "ended"], ["done"])


def test_a_task_whose_lease_holds_is_left_alone(held):
    recover_after(LONG)
    assert outcomes(held) == [""]


def test_no_lease_runs_out_straight_after_an_outage(held):
    recover_after(-LONG, connected_for=timedelta(0))
    assert outcomes(held) == [""]


def test_a_worker_that_was_given_up_claims_nothing_until_it_has_reported_in(held, worker):
    recover_after(-LONG)
    assert not worker.step()
    worker.report_in()
    assert worker.step()


def test_the_third_lost_worker_ends_the_task_in_error(held):
    TaskRun.objects.update(crashes=2)
    recover_after(-LONG)
    assert finished(held).status == "error"
    assert "lost 3 times" in TaskRun.objects.get().reason
