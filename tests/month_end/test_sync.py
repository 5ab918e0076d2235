"""`batch_job` and `batch_sync`."""

from datetime import timedelta

import pytest
import time_machine
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import CommandError
from django.utils import timezone

from batchjobs.api import (
    After,
    Alerts,
    BatchHeader,
    OnEvent,
    Recurrence,
    batch_job,
    control_job,
    job_status,
    raise_event,
)
from batchjobs.jobs.defining import editing, sync
from batchjobs.jobs.names import find
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob
from batchjobs.testing import run_job, sync_jobs
from tests.builders import command, marks
from tests.month_end.jobs import in_code, named, pending
from tests.processes import in_thread, until_blocked
from tests.web.sample import snapshot

pytestmark = pytest.mark.django_db


def test_the_second_time_it_changes_nothing_even_a_day_later(signers):
    @batch_job("all-in")
    def everything(header):
        first = header.add_task("shop.give", params={"value": [1.5, 1e20, (1, 2)]}, timeout=60, group="night")
        header.add_dependency(header.add_approval("Sign", group="Signers"), first)
        header.recurrence, header.deadline = Recurrence(unit="day"), Recurrence(cron="0 7 * * 1-5")
        header.triggers, header.alerts = [After("b", "a"), OnEvent("file")], Alerts(long_after=60)

    in_code("a"), in_code("b", triggers=[After("a")])
    assert sorted(command("batch_sync").splitlines()) == ["a: Created.", "all-in: Created.", "b: Created."]
    before = snapshot()
    with time_machine.travel(timezone.now() + timedelta(days=1)):
        assert command("batch_sync") == command("batch_sync", "--check") == "The stored jobs are what the code says.\n"
        assert (snapshot(), sync.differing_names()) == (before, [])


def test_a_job_with_no_recurrence_runs_only_on_request_and_one_with_a_past_start_does_not_catch_up():
    in_code("asked"), in_code("nightly", recurrence=Recurrence(unit="day", start=timezone.now() - timedelta(days=2.5)))
    sync_jobs()
    assert (find("asked").status, find("asked").due_at) == ("waiting", None)
    assert find("nightly").due_at > timezone.now()
    assert command("batch_verify") == "All guarantees hold.\n"


def test_check_says_what_would_change_and_changes_nothing():
    in_code("a", "shop.mark", {"text": "old"})
    sync_jobs()
    in_code("a", "shop.mark", {"text": "new"}, group="new group"), in_code("b")
    before = snapshot()
    with pytest.raises(CommandError, match="would change 2 jobs"):
        command("batch_sync", "--check")
    assert (sync.differing_names(), snapshot()) == (["a", "b"], before)


def test_a_change_keeps_history_a_withhold_and_the_alerts_of_staff(signers):
    in_code("a", "shop.mark", {"text": "old"}, alerts=Alerts())
    sync_jobs()
    run = run_job("a")
    control_job("withhold", "a")
    header = BatchHeader.load("a")
    header.alerts = [header.alerts, Alerts(user=signers[0], ended=True)]
    header.save()
    in_code("a", "shop.mark", {"text": "new"})
    assert command("batch_sync") == "a: Removed the alerts for everyone. Changed the task “Mark”.\n"
    job = find("a")
    assert (job.status, job.last_run, [rule.user for rule in job.alert_rules.all()]) == ("withhold", run, signers[:1])
    run_job("a")
    assert marks() == ["old", "new"]


@pytest.mark.parametrize("withheld_by_staff", [False, True])
def test_a_job_that_has_left_the_code_is_withheld_until_it_is_back(code, withheld_by_staff):
    in_code("a", triggers=[OnEvent("file")])
    sync_jobs()
    if withheld_by_staff:
        control_job("withhold", "a")
    kept = code.pop("a")
    assert sync.differing_names() == ["a"]
    assert command("batch_sync") == "a: It has left the code, and is withheld.\n"
    assert (find("a").status, sync.sync(by=PROGRAM)) == ("withhold", [])
    raise_event("file")
    code["a"] = kept
    sync_jobs()
    assert (find("a").held, len(pending("a")), sync.sync(by=PROGRAM)) == (withheld_by_staff, 0, [])


def test_its_definition_belongs_to_the_code_and_a_copy_does_not():
    in_code("a", triggers=[OnEvent("file")])
    sync_jobs()
    header = BatchHeader.load("a")
    header.caption = "Mine"
    with pytest.raises(ValidationError, match="is defined in the code"):
        header.save()
    copy = control_job("copy", "a")
    assert (copy.name, copy.origin, copy.triggers.count(), editing.is_deletable(find("a"))) == ("", "", 0, False)


def test_staff_and_the_code_never_take_each_others_names():
    named("theirs"), in_code("theirs"), in_code("first")
    with pytest.raises(CommandError, match="is not from the code"):
        command("batch_sync")
    assert BatchJob.objects.count() == 1
    with pytest.raises(ValidationError, match="belongs to a job in the code"):
        named("first")


@pytest.mark.parametrize("name", ["123", "", "two words", "a/b", "x" * 101, "é", "a\n", print])
def test_a_name_can_be_told_from_an_id_and_stand_in_an_address(name):
    with pytest.raises(ImproperlyConfigured, match="not digits alone"):
        batch_job(name)


def test_a_circle_is_refused_and_a_trigger_can_be_turned_round():
    in_code("a", triggers=[After("b")]), in_code("b")
    sync_jobs()
    in_code("b", triggers=[After("a")])
    with pytest.raises(CommandError, match="form a circle"):
        command("batch_sync")
    in_code("a")
    sync_jobs()
    assert (find("a").triggers.count(), find("b").triggers.get().after) == (0, find("a"))


def test_a_wrong_job_is_named_and_none_is_saved():
    in_code("good"), in_code("wrong", triggers=[After("nobody")])
    with pytest.raises(CommandError, match="The job wrong: There is no job nobody"):
        command("batch_sync")
    assert not BatchJob.objects.exists()


def test_two_deploys_at_once_make_one_job(rival):
    in_code("nightly", recurrence=Recurrence(unit="day"))
    with rival.transaction():
        rival.execute("LOCK batchjobs_batchjob")
        deploys = [in_thread(sync.sync, by=PROGRAM), in_thread(sync.sync, by=PROGRAM)]
        until_blocked(2)
    assert sorted(deploy.result() for deploy in deploys) == [[], ["nightly: Created."]]


def test_a_job_that_has_left_the_code_collects_nothing(code):
    def define():
        @batch_job("follower")
        def follower(header):
            header.add_task("shop.noop")
            header.triggers = [OnEvent("news"), After("leader")]

    batch_job("leader")(lambda header: header.add_task("shop.noop"))
    define(), sync_jobs()
    del code["follower"]
    sync_jobs()
    assert (raise_event("news"), run_job("leader").status) == ([], "ended")
    define(), sync_jobs()
    assert job_status("follower")["requests"] == []


def test_the_home_page_does_not_compare_each_job_with_the_code(code, admin_client, django_assert_max_num_queries):
    def define(number, text):
        @batch_job(f"job-{number}")
        def job(header):
            header.add_task("shop.mark", params={"text": text})
            header.recurrence, header.alerts = Recurrence(unit="day"), Alerts()

    for number in range(30):
        define(number, "old")
    sync_jobs()
    define(29, "new")
    with django_assert_max_num_queries(100):
        assert "differ for job-29." in admin_client.get("/admin/").text
