from datetime import timedelta

from django.utils import timezone

from batchjobs.api import BatchHeader, Recurrence
from batchjobs.models import BatchServer, Run, Worker
from tests.builders import command, job_of, marks


def test_two_servers_start_an_occurrence_once_also_one_that_fell_due_while_none_was_up(servers):
    for _ in range(20):
        header = BatchHeader("Hourly")
        header.add_task("shop.mark")
        header.recurrence = Recurrence(unit="hour", start=timezone.now() - timedelta(minutes=5))
        header.save()
    both = [servers.spawn("batch_server", "--burst", "--threads", 2) for _ in range(2)]
    assert [server.wait(60) for server in both] == [0, 0]
    assert (Run.objects.count(), len(marks())) == (20, 20)


def test_burst_exits_once_retries_are_done_and_signs_off(servers):
    job = job_of("shop.fail_until", {"attempt": 3}, options={"retries": 2})
    servers.burst()
    status = command("batch_status", job.pk, "--json")
    assert (status["status"], status["run"]["status"]) == ("ended", "ended")
    assert status["tasks"] == [
        {"caption": "Fail until", "status": "ended", "attempts": 3, "result": None, "reason": ""}
    ]
    assert marks() == ["attempt 3"]
    assert not Worker.objects.exists()
    assert BatchServer.objects.get().stopped
