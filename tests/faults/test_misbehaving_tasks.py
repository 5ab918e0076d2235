from batchjobs import operations
from batchjobs.engine.servers import process_status
from batchjobs.models import Run
from tests.builders import job_of, marks
from tests.faults.helpers import attempts, job_at, outcomes, reach
from tests.processes import finished, until

HANGS = ["spin", "sleep", "sql", "gil"]


def test_a_task_can_be_timed_out_and_aborted_however_it_hangs(servers, tmp_path):
    servers.start(threads=6)
    bystander = job_at(tmp_path / "gate")
    for job in [job_of("faults.hang", {"how": how}, options={"timeout": 0.5}) for how in [*HANGS, "commit"]]:
        assert (finished(job).status, outcomes(job)[-1]) == ("error", "timed_out")
    jobs = [job_of("faults.hang", {"how": how, "path": str(tmp_path / f"{how}.in")}) for how in HANGS]
    for how, job in zip(HANGS, jobs, strict=True):
        reach(tmp_path / how)
        operations.abort(attempts(job).get().task_id)
    assert [outcomes(finished(job)) for job in jobs] == [["aborted"]] * 4
    job, pid_file = job_of("faults.hang", {"how": "program", "path": str(tmp_path / "sh")}), tmp_path / "sh.pid"
    program = int(until(lambda: pid_file.exists() and pid_file.read_text()))
    operations.abort(attempts(job).get().task_id)
    until(lambda: process_status(program) == "dead")
    (tmp_path / "gate").touch()
    assert (outcomes(finished(bystander)), marks()) == (["ended"], ["passed"])


def test_a_task_that_blows_up_ends_in_error_and_harms_no_other(servers, tmp_path):
    servers.start(threads=3)
    bystander = job_at(tmp_path / "gate")
    ways = ["segfault", "exit", "unprintable", "nul", "surrogate", "huge"]
    jobs = [job_of("faults.blow_up", {"how": how}) for how in ways]
    assert {finished(job).status for job in jobs} == {"error"}
    assert [outcomes(job) for job in jobs] == [["crashed"] * 3, *[["error"]] * 5]
    (tmp_path / "gate").touch()
    assert (outcomes(finished(bystander)), marks()) == (["ended"], ["passed"])


def test_a_checkpoint_stays_committed_when_its_commit_hook_raises(servers):
    servers.start(threads=1)
    job = job_of("faults.survive_a_hook")
    run = until(Run.objects.filter(job=job, ended_at__isnull=False).first)
    assert (run.status, run.counts, marks()) == ("ended", {"things": 1}, ["saved", "child"])
