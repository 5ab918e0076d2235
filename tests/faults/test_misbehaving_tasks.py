"""Each test has a bystander, a task that runs all the while and must come to no harm."""

import pytest

from batchjobs.jobs.controlling import controls
from batchjobs.kit.actors import PROGRAM
from batchjobs.server.registration import process_status
from tests.builders import job_of, marks
from tests.gates import attempts, outcomes
from tests.processes import finished, until

pytestmark = pytest.mark.slow
HANGS = ["spin", "sleep", "sql", "gil"]


@pytest.fixture(autouse=True)
def bystander(shared_server, gate):
    job = (held := gate("bystander")).job()
    yield
    held.open()
    assert (outcomes(finished(job)), "passed" in marks()) == (["ended"], True)


def test_a_task_times_out_however_it_hangs():
    jobs = [job_of("faults.hang", {"how": how}, options={"timeout": 0.3}) for how in [*HANGS, "commit"]]
    assert [(finished(job).status, outcomes(job)[-1]) for job in jobs] == [("error", "timed_out")] * 5
    assert marks() == []


def test_a_task_can_be_aborted_however_it_hangs(gate):
    jobs = {how: job_of("faults.hang", {"how": how, "path": f"{gate(how).path}.in"}) for how in HANGS}
    for how, job in jobs.items():
        gate(how).wait()
        controls.abort(attempts(job).get().task_id, by=PROGRAM)
    assert ([outcomes(finished(job)) for job in jobs.values()], marks()) == ([["aborted"]] * 4, [])


def test_an_abort_kills_the_programs_that_the_task_started(tmp_path):
    job, pid_file = job_of("faults.hang", {"how": "program", "path": str(tmp_path / "sh")}), tmp_path / "sh.pid"
    program = int(until(lambda: pid_file.exists() and pid_file.read_text()))
    controls.abort(attempts(job).get().task_id, by=PROGRAM)
    until(lambda: process_status(program) == "dead")
    assert outcomes(finished(job)) == ["aborted"]


@pytest.mark.parametrize("how", ["exit", "unprintable", "nul", "surrogate", "huge"])
def test_a_task_that_blows_up_ends_in_error(how):
    job = finished(job_of("faults.blow_up", {"how": how}))
    assert (job.status, outcomes(job), marks()) == ("error", ["error"], [])


def test_a_task_that_kills_its_worker_ends_in_error_the_third_time():
    job = finished(job_of("faults.blow_up", {"how": "segfault"}))
    assert (job.status, outcomes(job), marks()) == ("error", ["crashed"] * 3, [])


def test_a_checkpoint_stays_committed_when_its_commit_hook_raises():
    run = finished(job_of("faults.survive_a_hook")).last_run
    assert (run.status, run.counts, sorted(marks())) == ("ended", {"things": 1}, ["child", "saved"])
