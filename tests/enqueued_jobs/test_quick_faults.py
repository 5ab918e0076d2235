"""A batch's worker is a real process here, and is killed."""

from collections import Counter

import pytest

from batchjobs.jobs.controlling import controls
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import Attempt, TaskRun
from batchjobs.monitoring.verify import broken_guarantees
from tests.builders import marks
from tests.faults.batch_tasks import brief
from tests.gates import attempts, outcomes
from tests.processes import finished, until
from tests.shop.batch_tasks import noop

pytestmark = pytest.mark.slow
NEIGHBOURS = 150


@pytest.fixture
def among_neighbours(servers):
    """Enqueues a special task behind enough others that batches have grown. They must all come to no harm."""
    servers.start(threads=1, POLL_SECONDS="3600")

    def enqueue(**special):
        plain = [{"text": str(number)} for number in range(NEIGHBOURS)]
        return brief.enqueue_many([*plain[:130], {"text": "special", **special}, *plain[130:]])[130]

    yield enqueue
    until(lambda: not TaskRun.objects.filter(family_status="").exists())
    assert Counter(text for text in marks() if text.isdigit()) == Counter(map(str, range(NEIGHBOURS)))
    assert not TaskRun.objects.exclude(params__text="special").exclude(crashes=0, failures=0, status="ended").exists()
    assert Attempt.objects.exclude(task__params__text="special").filter(number=2).exists()  # so there was a batch
    assert broken_guarantees() == []


def test_a_task_that_kills_its_worker_is_found_by_running_alone(among_neighbours):
    job = among_neighbours(how="die")
    until(lambda: TaskRun.objects.filter(run__job=job, status="error").exists(), 60)
    assert (outcomes(job), "special" in marks()) == (["crashed"] * 4, False)


def test_the_neighbours_of_a_task_that_hangs_are_set_free(among_neighbours, gate):
    job = among_neighbours(how="gate", path=str((held := gate()).path))
    until(lambda: outcomes(job) == ["handed_back", ""])
    until(lambda: TaskRun.objects.exclude(worker_id=None).count() == 1)
    held.open()
    assert until(lambda: marks().count("special")) == 1


def test_a_task_in_a_batch_can_be_aborted(among_neighbours, gate):
    job = among_neighbours(how="gate", path=str((held := gate()).path))
    held.wait()
    controls.abort(attempts(job).get().task_id, by=PROGRAM)
    until(lambda: outcomes(job) == ["aborted"])
    assert "special" not in marks()


def test_two_servers_run_each_job_once_with_no_poll_to_help(servers):
    for _ in range(2):
        servers.start(POLL_SECONDS="3600")
    brief.enqueue_many([{"text": str(number)} for number in range(1500)])
    last = [noop.enqueue() for _ in range(100)][-1]
    finished(last)
    until(lambda: len(marks()) >= 1500)
    assert Counter(marks()) == Counter(map(str, range(1500)))
