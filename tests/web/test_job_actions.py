"""A job's buttons and forms do what their page showed, and its record tells what happened."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from batchjobs.api import Alerts, BatchHeader, Recurrence
from batchjobs.engine.starting.due_jobs import start_job
from batchjobs.jobs.controlling import controls
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import ActivePeriod, AlertRule, Attempt, BatchJob, Run, TaskRun
from batchjobs.testing import run_job
from tests.builders import invoice, job_of, staged
from tests.web.sample import url

DAY = timedelta(days=1)


@pytest.fixture
def operator(tab_of):
    return tab_of("Batch operator")


@pytest.fixture
def page(operator):
    return lambda job, name="change": operator(url(BatchJob, name, job.pk))


@pytest.fixture
def start_form(operator):
    return operator(url(BatchJob, "add") + "?task=shop.noop")


def nightly(*, running=False, **rule):
    (header := BatchHeader("Nightly")).add_task("shop.noop")
    header.recurrence = Recurrence(unit="day", **rule)
    job = header.save()
    if running:
        with transaction.atomic():
            start_job(job.pk, job.due_at)
    return job


def stored(job):
    return BatchJob.objects.get(pk=job.pk)


def daily(first, **more):
    fields = {"repeat": "day", "first": f"{first:%Y-%m-%d}", "at": f"{first:%H:%M}"} | more
    return {f"recurrence-{name}": value for name, value in fields.items()}


def test_cancel_pressed_twice_or_in_two_tabs_ends_the_run_and_not_the_schedule(page):
    first, second = page(job := nightly(running=True)), page(job)
    assert "The run is canceled" in first.press("Cancel").text
    assert "sent twice" in first.press("Cancel").text
    assert "its run has ended" in second.press("Cancel").text
    assert (stored(job).status, job.runs.get().status) == ("waiting", "canceled")


@pytest.mark.parametrize("on_list", [False, True])
def test_cancel_leaves_alone_a_run_that_started_after_the_page_was_made(operator, page, on_list):
    job = nightly(running=True)
    tab = operator(url(BatchJob, "changelist")) if on_list else page(job)
    run_job(job)
    with transaction.atomic():
        start_job(job.pk, stored(job).due_at)
    assert "another has started since" in (tab.act("cancel", job) if on_list else tab.press("Cancel")).text
    assert stored(job).status == "ready"


def test_a_schedule_is_ended_by_its_own_button_after_a_question(operator, page):
    job = nightly()
    assert "Cancel" not in page(job).buttons()
    assert "Left alone: 1 job" in operator(url(BatchJob, "changelist")).act("cancel", job).text
    question = page(job).follow("End the schedule")
    assert stored(job).status == "waiting"
    question.press("End the schedule")
    assert (stored(job).status, stored(job).due_at) == ("canceled", None)


def test_a_double_click_on_save_makes_one_job_and_a_fresh_form_another(start_form):
    start_form.press("Save job")
    assert f"saved as job {BatchJob.objects.get().pk}" in start_form.press("Save job").text
    assert BatchJob.objects.count() == 1
    start_form.again().press("Save job")
    assert BatchJob.objects.count() == 2


def test_a_colleagues_change_to_a_jobs_settings_tasks_or_recurrence_stays(page):
    job = nightly()
    mine, theirs = page(job), page(job)
    theirs.press("Save", serial_key="theirs")
    mine.press("Save", caption="Mine")
    mine, theirs = mine.follow("Noop"), mine.follow("Noop")
    theirs.press("Save task", retries=3)
    mine.press("Save task", caption="My task")
    mine, theirs = page(job, "recurrence"), page(job, "recurrence")
    theirs.press("Save recurrence", **{"recurrence-every": 2})
    mine.press("Save recurrence", **{"recurrence-count": 9})
    job, task = stored(job), job.tasks.get()
    assert (job.caption, job.serial_key, task.caption, task.retries) == ("Mine", "theirs", "My task", 3)
    assert (job.recurrence.every, job.recurrence.count) == (2, 9)


@pytest.mark.parametrize("catch_up", [False, "on"])
def test_nothing_runs_before_the_first_time_shown_unless_the_user_catches_up(start_form, catch_up):
    rule = daily(
        timezone.now() - 1.5 * DAY, catch_up=catch_up, every=1, time_zone="UTC", on_holiday="run", missed="collapse"
    )
    shown = start_form.client.get(url(BatchJob, "preview"), rule).json()["runs"][0]
    assert f"Next run: {shown}" in start_form.press("Save job", **rule).text
    due = BatchJob.objects.get().due_at
    assert shown == ("at once" if catch_up else f"{due:%a %Y-%m-%d %H:%M} UTC")
    assert (due <= timezone.now()) == bool(catch_up)


def test_a_rule_that_has_ended_is_refused(start_form):
    rule = daily(timezone.now() - 5 * DAY, last=f"{timezone.now() - 2 * DAY:%Y-%m-%d}")
    assert ("has already ended" in start_form.press("Save job", **rule).text, BatchJob.objects.count()) == (True, 0)


def test_next_heeds_the_period_the_start_the_runs_counted_and_a_withhold(page):
    def upcoming():
        return page(job).answer.context["outlook"].runs

    noon = (timezone.now() + DAY).astimezone(ZoneInfo("UTC")).replace(hour=12, minute=0, second=0, microsecond=0)
    run_job(job := nightly(start=noon, count=3))
    assert upcoming() == [f"{noon + days * DAY:%a %Y-%m-%d} 12:00 UTC" for days in (1, 2)]
    night = ActivePeriod.objects.create(name="Night", start="22:00", end="23:00")
    page(job).press("Save", active_period=night.pk, start=f"{noon + 2 * DAY:%Y-%m-%d}T00:00")
    assert upcoming()[0] == f"{noon + 2 * DAY:%a %Y-%m-%d} 22:00 UTC"
    assert "It is withheld" in page(job).press("Withhold").text
    assert upcoming() == []


def test_saving_a_finished_job_does_not_run_it_and_says_so(page):
    run_job(ended := job_of("shop.noop"))
    assert "does not run until it is released" in page(ended).press("Save", start="2026-01-01T06:00").text
    controls.cancel((canceled := nightly()).pk, by=PROGRAM)
    assert "It is canceled" in page(canceled, "recurrence").press("Save recurrence", **{"recurrence-every": 2}).text
    assert list(BatchJob.objects.order_by("pk").values_list("status", "due_at")) == [
        ("withhold", None),
        ("canceled", None),
    ]


def test_a_job_canceled_before_its_day_offers_no_resume_and_is_released_to_that_day(operator, page):
    job = job_of("shop.noop", start=timezone.now() + 9 * DAY)
    canceled = page(job).press("Cancel")
    assert "Resume from failed tasks" not in canceled.buttons()
    assert "it has no failed or canceled run" in operator(url(BatchJob, "changelist")).act("resume", job).text
    canceled.press("Release")
    assert stored(job).due_at == job.start


@pytest.mark.parametrize(("typed", "seconds"), [("00:30", 1800), ("00:00:45", 45), ("30", None), ("-00:30", None)])
def test_a_length_of_time_is_hours_and_minutes(start_form, typed, seconds):
    start_form.press("Save job", **{"alerts-late_after": typed})
    assert [rule.late_after.total_seconds() for rule in AlertRule.objects.all()] == ([seconds] if seconds else [])


def test_a_resumed_run_keeps_its_failure_its_limit_and_its_own_time(tab_of):
    staged(invoice("1", "V9"))
    run = run_job(job := job_of("staging.post", {"kind": "vendor-invoices", "error_limit": 0}))
    [reason] = {task.reason for task in run.failures()}
    for model in (Run, TaskRun, Attempt):
        model.objects.update(started_at=F("started_at") - DAY, ended_at=F("ended_at") - DAY)
    staged(invoice("2", "V9"))
    tab = tab_of("Finance manager")(url(Run, "change", run.pk)).follow("Resume from failed tasks").press("Resume")
    run = run_job(job)
    assert reason == "1 row failed, and the limit is 0."
    assert {task.reason for task in run.failures()} == {reason}
    assert "Resumed, by finance-manager" in tab.text
    assert reason in tab.text
    assert "didnt_run" not in {task.status for task in run.tasks.filter(reason=reason)}
    assert max(one.elapsed for one in (run, *run.tasks.exclude(started_at=None))) < timedelta(minutes=1)


def test_a_run_says_who_canceled_it(page):
    run = page(nightly(running=True)).press("Cancel").follow("Open the latest run")
    assert "Canceled, by batch-operator" in run.text


def test_a_withheld_job_stays_withheld_when_its_recurrence_is_removed(page):
    controls.withhold((job := nightly()).pk, by=PROGRAM)
    page(job, "recurrence").press("Save recurrence", **{"recurrence-repeat": ""})
    assert (stored(job).status, hasattr(stored(job), "recurrence")) == ("withhold", False)


def test_removing_an_alert_is_recorded_and_a_copy_is_the_copiers(page, member):
    header = BatchHeader("Hers", owner=(ann := member("Finance")), run_by=ann)
    header.add_task("shop.noop")
    header.alerts = Alerts(ended=True)
    page(job := header.save()).press("Save", **{"alert_rules-0-DELETE": "on"})
    event = job.events.first()
    assert (event.actor, "alert" in event.detail.lower(), "finance" in event.detail) == ("batch-operator", True, True)
    page(job).press("Copy")
    copy = BatchJob.objects.latest("pk")
    assert (copy.caption != job.caption, copy.owner, copy.run_by) == (True, *[member("Batch operator")] * 2)


def test_a_cron_rules_first_day_begins_at_midnight(page):
    (header := BatchHeader("Early")).add_task("shop.noop")
    header.recurrence = Recurrence(cron="0 6 * * *", start=datetime(2040, 1, 1, 14, 37, tzinfo=UTC), time_zone="UTC")
    page(job := header.save(), "recurrence").press("Save recurrence", **{"recurrence-first": "2040-01-09"})
    assert stored(job).due_at == datetime(2040, 1, 9, 6, tzinfo=UTC)


def test_setting_ones_alerts_does_not_make_one_an_author_of_the_job(member):
    header = BatchHeader.load(nightly().pk)
    header.alerts = Alerts(user=member("Superuser"))
    assert header.save(by=member("Superuser")).events.first().action == "alerts"
