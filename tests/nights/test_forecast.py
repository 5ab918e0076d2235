"""Knowing early that a night will be late, and seeing from outside that it is dead."""

import re
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.core.management import CommandError
from django.db.models import F
from django.utils import timezone

from batchjobs.api import After, OnEvent, Recurrence
from batchjobs.engine.starting.due_jobs import start_job
from batchjobs.jobs.forecast.risks import alert_on_risks
from batchjobs.jobs.names import find
from batchjobs.models import Alert, BatchServer, TaskRun
from batchjobs.monitoring import metrics
from batchjobs.server.health import Heartbeat
from batchjobs.testing import run_job
from tests.builders import command, job_of
from tests.month_end.jobs import signed
from tests.nights.jobs import job, march
from tests.processes import ROOT


def with_history(name, *hours):
    for day, took in enumerate(hours, 1):
        run = run_job(name, date=f"2026-02-{day:02}")
        run.tasks.update(started_at=F("ended_at") - timedelta(hours=took))
        run.job.refresh_from_db()
    return find(name)


def forecast():
    return {line.pop("job"): line for line in command("batch_forecast", "--json")}


def ends():
    return {name: line["expected_end"] and line["expected_end"][8:16] for name, line in forecast().items()}


@pytest.fixture
def night(clock, member):
    """Load starts at 22:00 and takes two hours. The report then takes three, and is due at 06:00."""
    clock.set("2026-03-01 12:00")
    job("load", "0 22 * * *")
    job("report", triggers=[After("load")], deadline=Recurrence(cron="0 6 * * *"), owner=member("Batch operator"))
    with_history("load", 2, 9, 2)
    clock.serve()
    TaskRun.objects.filter(run__job__name="report").update(started_at=F("ended_at") - timedelta(hours=3))


def test_the_forecast_follows_triggers_with_median_durations(night):
    assert ends() == {"load": "02T00:00", "report": "02T03:00"}
    report = forecast()["report"]
    assert report | {"expected_end": 0} == {
        "date": "2026-03-01",
        "expected_end": 0,
        "deadline": "2026-03-02T06:00:00+00:00",
        "at_risk": False,
        "waits_for": None,
    }


@pytest.mark.parametrize(("threads", "key", "last"), [(2, "", "01T23:00"), (1, "", "02T00:00"), (2, "k", "02T00:00")])
def test_threads_and_serial_keys_make_jobs_take_turns(clock, settings, threads, key, last):
    clock.set("2026-03-01 12:00")
    settings.BATCHJOBS = settings.BATCHJOBS | {"THREADS": threads}
    for name in "ab":
        with_history(job(name, "0 22 * * *", serial_key=key).name, 1)
    assert ends() == {"a": "01T23:00", "b": last}


def test_no_time_is_invented(clock, signers):
    clock.set("2026-03-01 12:00")
    job("new", "0 22 * * *"), run_job(signed())
    with_history(job("bank", triggers=[OnEvent("came")], deadline=Recurrence(cron="0 6 * * *")).name, 1)
    assert ends() == {"new": None, "signed": None, "bank": None}
    waits_for = {name: line["waits_for"] for name, line in forecast().items()}
    assert ("no history" in waits_for["new"], "sign off" in waits_for["signed"]) == (True, True)
    assert (waits_for["bank"], forecast()["bank"]["at_risk"]) == ("the event came", False)
    clock.set("2026-03-02 05:10")
    assert forecast()["bank"]["at_risk"]


def test_an_operator_finds_the_late_night_mends_it_and_sees_it_recover(night, clock, broken, tab_of):
    broken.add(("load", march(1)))
    clock.serve("2026-03-01 22:00")
    alert_on_risks()
    assert not Alert.objects.filter(subject__contains="risk").exists()
    clock.set("2026-03-02 01:30")
    alert_on_risks(), alert_on_risks()
    [alert] = Alert.objects.filter(job__name="report")
    assert "The job that holds things up is “LOAD”" in alert.message
    tonight = (home := tab_of("Batch operator")("/admin/")).follow("REPORT, for 2026-03-01")
    assert "Deadlines at risk" in home.text
    [run_url] = {link for link in tonight.links() if "/run/" in link}
    tab_of("Batch operator")(run_url).follow("Skip").press("Skip", comment="Loaded by hand.")
    assert (ends()["report"], forecast()["report"]["at_risk"]) == ("02T04:30", False)
    assert "Deadlines at risk" not in home.again().text


def test_a_late_start_is_known_at_once(night, clock):
    clock.set("2026-03-02 02:00")
    start_job(find("load").pk, timezone.now())
    assert (ends()["report"], forecast()["report"]["at_risk"]) == ("02T07:00", True)


def test_each_named_job_has_its_gauges(night, clock, broken):
    broken.add(("load", march(1)))
    clock.serve("2026-03-01 22:00")

    def gauges(name):
        return {one.name[14:]: one.value for one in metrics._measures() if one.labels == {"name": name}}

    clock.set("2026-03-02 02:00")
    assert (gauges("load")["open_failures"], gauges("report")["deadline_at_risk"]) == (1, 1)
    assert (gauges("report")["deadline_missed"], gauges("load")["last_success_timestamp_seconds"] > 0) == (0, True)
    clock.set("2026-03-02 06:01")
    assert gauges("report")["deadline_missed"] == 1


def test_the_alert_rules_name_only_gauges_that_exist(night):
    named = set(re.findall(r"batchjobs_\w+", (ROOT / "deploy/prometheus/alerts.yml").read_text()))
    assert (len(named), named - {one.name for one in metrics._measures()}) == (7, set())


def test_health_says_whether_a_server_is_alive(new_worker):
    with pytest.raises(CommandError, match="No batch server has ever run"):
        command("batch_health")
    new_worker("one")
    command("batch_health"), command("batch_health", "--server", "one")
    with pytest.raises(CommandError, match="no batch server two"):
        command("batch_health", "--server", "two")
    BatchServer.objects.update(last_seen=timezone.now() - timedelta(hours=1))
    with pytest.raises(CommandError, match="gone silent"):
        command("batch_health")


def test_the_heartbeat_is_requested_once_a_minute_and_only_while_work_moves(new_worker, settings):
    beats = []

    class Receiver(BaseHTTPRequestHandler):
        def do_GET(self):
            beats.append(self.path)
            self.send_response(200), self.end_headers()

    def beat(heartbeat):
        heartbeat.beat_if_due()
        for thread in (thread for thread in threading.enumerate() if thread.name == "heartbeat"):
            thread.join()
        return len(beats)

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        settings.BATCHJOBS = settings.BATCHJOBS | {"HEARTBEAT_URL": f"http://127.0.0.1:{receiver.server_port}/beat"}
        assert beat(heartbeat := Heartbeat()) == 0
        new_worker()
        assert (beat(heartbeat), beat(heartbeat)) == (1, 1)
        job_of("shop.noop", start=timezone.now() - timedelta(hours=1))
        assert beat(Heartbeat()) == 1
        receiver.shutdown()
