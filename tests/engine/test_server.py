from batchjobs.models import BatchServer, Worker
from tests.builders import command, job_of, marks
from tests.processes import finished, manage


def test_a_job_saved_while_a_server_idles_runs_without_waiting_for_the_poll(servers):
    servers.start(POLL_SECONDS="3600")
    assert finished(job_of("shop.mark")).status == "ended"
    assert marks() == ["done"]


def test_burst_exits_once_retries_are_done_and_signs_off(servers):
    job = job_of("shop.fail_until", {"attempt": 3}, options={"retries": 2})
    servers.burst()
    status = command("batch_status", job.pk, "--json")
    assert (status["status"], status["run"]["status"]) == ("ended", "ended")
    assert status["tasks"] == [{"caption": "Fail until", "status": "ended", "attempts": 3}]
    assert marks() == ["attempt 3"]
    assert not Worker.objects.exists()
    assert BatchServer.objects.get().stopped


def test_a_name_that_is_in_use_is_refused(servers):
    servers.start("--name", "alpha", threads=1)
    second = manage("batch_server", "--name", "alpha", "--burst")
    assert second.returncode == 1
    assert "alpha is running" in second.stderr
    assert "Traceback" not in second.stderr
