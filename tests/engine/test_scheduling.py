from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import IntegrityError
from django.utils import timezone

from batchjobs.alerts import raising
from batchjobs.api import Alerts, BatchHeader, Recurrence, control_job
from batchjobs.engine.starting.due_jobs import start_due_jobs, start_job
from batchjobs.jobs.controlling import controls
from batchjobs.jobs.defining import editing
from batchjobs.jobs.watching.waiting import why_job_waits
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.models import ActivePeriod, Alert, BatchGroup, BatchJob, JobRecurrence, Run
from batchjobs.server import registration
from batchjobs.testing import run_job, run_task
from tests.builders import command, job_of, marks, statuses

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)


@pytest.fixture
def tick():
    server = registration.register("test", 1, [])
    return lambda: start_due_jobs(server.pk)


def hourly(since=timedelta(0), params=None, header=None, **rule):
    built = BatchHeader("Hourly", **header or {})
    built.add_task("shop.mark", params=params)
    built.recurrence = Recurrence(unit="hour", start=timezone.now() - since, **rule)
    built.alerts = Alerts()
    return built.save()


def fresh(job):
    return BatchJob.objects.get(pk=job.pk)


def test_missed_occurrences_collapse_into_one_run_and_leave_a_record(tick):
    job = hourly(since=3.5 * HOUR)
    start = job.recurrence.start
    tick()
    run_job(job)
    tick()
    assert Run.objects.get().scheduled_for == start + 3 * HOUR
    assert (fresh(job).status, fresh(job).due_at) == ("waiting", start + 4 * HOUR)
    assert job.events.get(action="missed").detail.startswith("3 occurrences")


def test_missed_occurrences_can_be_skipped(tick):
    job = hourly(since=3.5 * HOUR, missed="skip")
    tick()
    assert not Run.objects.exists()
    assert job.events.get(action="missed").detail.startswith("4 occurrences")
    assert fresh(job).due_at == job.recurrence.start + 4 * HOUR


def test_the_test_kit_runs_a_job_whose_occurrence_would_be_skipped():
    assert run_job(hourly(since=3.5 * HOUR, missed="skip")).status == "ended"


def test_a_start_that_daylight_saving_skips_keeps_its_time_of_day():
    (header := BatchHeader("Nightly")).add_task("shop.noop")
    start = datetime(2047, 3, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    header.recurrence = Recurrence(unit="day", start=start, time_zone="Europe/Berlin")
    for rule in (header.recurrence, BatchHeader.load(header.save().pk).recurrence):
        assert [f"{moment:%d %H:%M}" for moment in rule.preview(2)] == ["31 03:00", "01 02:30"]


def test_a_resumed_run_is_not_too_long_for_the_time_that_it_lay_failed():
    (header := BatchHeader("Slow")).add_task("shop.mark", params={"fail": True})
    header.alerts = Alerts(error=False, long_after=HOUR)
    run_job(job := header.save())
    Run.objects.update(started_at=timezone.now() - 3 * HOUR, ended_at=timezone.now() - 3 * HOUR)
    control_job("resume", job.pk)
    raising.raise_overdue()
    assert not Alert.objects.exists()
    Run.objects.update(started_at=timezone.now() - 5 * HOUR)
    raising.raise_overdue()
    assert Alert.objects.get().kind == "long"


def test_a_recurring_job_waits_again_after_a_failure_and_ends_after_its_count():
    job = hourly(params={"fail": True}, count=2)
    run_job(job)
    assert fresh(job).status == "waiting"
    run_job(job)
    assert (fresh(job).status, fresh(job).due_at) == ("error", None)


def test_runs_of_one_job_never_overlap(tick):
    job = hourly()
    tick()
    BatchJob.objects.update(due_at=timezone.now() - HOUR)
    tick()
    assert job.runs.count() == 1
    with pytest.raises(ValidationError, match="Cannot run"):
        controls.run(job.pk, by=PROGRAM)


def test_an_occurrence_that_has_run_is_not_run_again_when_the_rule_is_changed():
    header = BatchHeader.load((job := hourly(since=-HOUR)).pk)
    first = run_job(job).scheduled_for  # early, as the test kit does
    header.recurrence = replace(header.recurrence, missed="skip")
    assert header.save().due_at == first + HOUR


def test_the_database_refuses_a_second_run_of_an_occurrence():
    run = run_job(hourly())
    run.pk = None
    with pytest.raises(IntegrityError, match="occurrence_once"):
        run.save()


def test_a_job_released_just_before_the_hour_runs_once_on_the_hour(tick):
    job = hourly(since=timedelta(hours=2, minutes=55))
    controls.withhold(job.pk, by=PROGRAM)
    controls.release(job.pk, by=PROGRAM)
    tick()
    assert not Run.objects.exists()
    assert fresh(job).due_at == job.recurrence.start + 3 * HOUR


def test_a_broken_schedule_is_flagged_and_the_others_run(tick):
    broken, sound = hourly(since=HOUR), hourly()
    JobRecurrence.objects.filter(job=broken).update(time_zone="Gone/Away")
    tick()
    assert (fresh(broken).status, fresh(sound).status) == ("withhold", "ready")
    assert "Gone/Away" in fresh(broken).problem
    assert "cannot be started" in Alert.objects.get().subject


def test_run_now_leaves_the_recurrence_and_a_hold_as_they_were():
    job = hourly(since=-HOUR)
    controls.withhold(job.pk, by=PROGRAM)
    controls.run(job.pk, by=PROGRAM)
    run_job(job)
    assert (fresh(job).status, fresh(job).next_occurrence, marks()) == ("withhold", job.next_occurrence, ["done"])


def test_a_recurring_job_can_be_withheld_while_it_runs(tick):
    job = hourly()
    tick()
    controls.withhold(job.pk, by=PROGRAM)
    assert (run_job(job).status, fresh(job).status) == ("ended", "withhold")


def test_an_active_period_puts_the_start_off(tick):
    opens = (timezone.now() + 2 * HOUR).replace(microsecond=0)
    ActivePeriod.objects.create(name="Later", start=opens.time(), end=(opens + HOUR).time())
    job = job_of("shop.noop", active_period="Later")
    tick()
    assert (fresh(job).status, fresh(job).due_at) == ("waiting", opens)
    assert "“Later” opens" in why_job_waits(fresh(job))


def test_a_serial_key_goes_by_due_time_and_a_failure_releases_the_next(tick):
    now = timezone.now()
    second = job_of("shop.noop", serial_key="k", start=now - HOUR)
    first = job_of("shop.mark", {"fail": True}, serial_key="k", start=now - 2 * HOUR)
    tick()
    assert (fresh(first).status, fresh(second).status) == ("ready", "waiting")
    assert f"job {first.pk}" in why_job_waits(fresh(second))
    run_job(first)
    tick()
    assert fresh(second).status == "ready"
    with pytest.raises(ValidationError, match="serial key"):
        control_job("resume", first.pk)


def test_a_waiting_job_says_why(tick):
    job = job_of("shop.noop", group="nights")
    assert "free thread" in why_job_waits(fresh(job))
    registration.register("test", 1, ["days"])
    assert "No live server" in why_job_waits(fresh(job))
    BatchGroup.objects.update(paused=True)
    assert "paused" in why_job_waits(fresh(job))


@pytest.mark.parametrize("started", [False, True])
def test_a_cancel_before_the_start_keeps_the_task_from_running_until_it_is_resumed(tick, started):
    job = job_of("shop.mark")
    if started:
        tick()
    command("batch_control", "cancel", job.pk)
    tick()
    assert (statuses(job), job.status) == ({"Mark": "did_not_run"}, "canceled")
    assert "command line" in job.events.get(action="cancel").actor
    command("batch_control", "resume", job.pk)
    assert (run_job(job).status, marks()) == ("ended", ["done"])


def test_editing_a_job_never_changes_a_run_in_progress(tick):
    job = job_of("shop.mark", {"text": "old"})
    tick()
    header = BatchHeader.load(job.pk)
    header.tasks[0].params["text"] = "new"
    header.save()
    run_job(job)
    run_job(job)
    assert marks() == ["old", "new"]


def test_a_copy_starts_withheld_with_the_whole_definition(tick):
    header = BatchHeader.load(hourly().pk)
    header.add_dependency(header.add_task("shop.noop"), header.tasks[0], "error")
    copy = editing.copy(header.save().pk, by=Actor.program("ann"))
    tick()
    assert (fresh(copy).status, copy.recurrence.unit, copy.alert_rules.count()) == ("withhold", "hour", 1)
    run_job(copy)
    assert statuses(copy) == {"Mark": "ended", "Noop": "did_not_run"}


@pytest.mark.parametrize(
    "arguments", [("batch_control", "release"), ("batch_control", "resume"), ("batch_control", "abort")]
)
def test_a_control_that_does_not_fit_is_refused(arguments):
    job = job_of("shop.noop")
    for job_id in (job.pk, 10**6):
        with pytest.raises(CommandError):
            command(*arguments, job_id)
    assert (fresh(job).status, job.events.get().action) == ("waiting", "created")


def test_the_clean_up_deletes_old_and_unwanted_runs_and_nothing_else():
    picky = job_of("shop.fail_until", {"attempt": 1}, history="errors_only")
    _, latest = run_job(picky), run_job(picky)
    failing = job_of("shop.mark", {"fail": True}, history="errors_only")
    failures = [run_job(failing), run_job(failing)]
    old = job_of("shop.noop")
    start_job(old.pk, timezone.now())
    controls.cancel(old.pk, by=PROGRAM)
    long_ago = timezone.now() - timedelta(days=100)
    old.runs.update(ended_at=long_ago)
    BatchJob.objects.update(created_at=long_ago)
    own = run_task("batchjobs.clean_up")
    assert set(Run.objects.all()) == {latest, *failures, own}
    assert own.counts["runs deleted"] == 2
    assert set(BatchJob.objects.all()) == {picky, failing, own.job}
