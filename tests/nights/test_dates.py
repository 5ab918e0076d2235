"""Each run has a date, and triggers and deadlines go by it."""

from datetime import date, datetime

import pytest
from django import forms
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from batchjobs.api import After, BatchHeader, OnEvent, Recurrence, control_job, job_status, raise_event, run_job_now
from batchjobs.jobs.names import find
from batchjobs.models import Run
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_job, run_task, sync_jobs
from tests.builders import command, marks
from tests.month_end.jobs import in_code, named, pending
from tests.nights.jobs import alerts, days, inputs, job, march


@pytest.fixture(autouse=True)
def sunday(clock):
    clock.set("2026-03-01 12:00")
    yield
    assert not broken_guarantees()


@pytest.fixture
def report():
    job("sales", "0 22 * * *"), job("stock", "0 23 * * *")
    return job("report", triggers=[After("sales", "stock")])


@pytest.mark.parametrize(("starts", "day"), [("00:00", 2), ("06:00", 1)])
def test_a_night_belongs_to_the_day_that_had_begun(clock, settings, starts, day):
    settings.BATCHJOBS = settings.BATCHJOBS | {"DAY_STARTS": starts}
    job("a", "0 2 * * *")
    clock.serve("2026-03-02 09:00")
    assert marks() == [f"a {day}"]


def test_the_date_is_that_of_the_rules_zone(clock):
    job("a", recurrence=Recurrence(cron="0 7 * * *", time_zone="Pacific/Auckland"))
    clock.serve("2026-03-01 18:30")
    assert marks() == ["a 2"]


def test_a_date_survives_a_resume_and_is_carried_to_what_the_run_causes(clock, broken):
    job("a")
    job("b", triggers=[After("a")]), named("c", "shop.request_run", {"name": "d"}, triggers=[After("b")]), job("d")
    broken.add(("a", date(2025, 12, 31)))
    run_job_now("a", date=date(2025, 12, 31))
    clock.serve()
    broken.clear()
    clock.set("2026-03-05 12:00")
    control_job("resume", "a")
    clock.serve()
    assert marks() == ["a 31", "b 31", "d 31"]


def test_commands_events_and_the_kit_take_a_date(clock):
    job("a", triggers=[OnEvent("file")])
    command("batch_run", "a", "--date", "2026-02-10"), command("batch_event", "file", "--date", "2026-02-11")
    raise_event("file", date=date(2026, 2, 12)), run_job_now("a")
    run_job("a", date="2026-02-13"), run_task("shop.dated", params={"text": "kit"}, date=date(2026, 2, 14))
    assert marks() == ["a 10", "a 11", "a 12", "a 1", "a 13", "kit 14"]
    status = command("batch_status", "a", "--date", "2026-02-11", "--json")
    assert (status["run"]["date"], status["tasks"][0]["reason"]) == ("2026-02-11", "")
    assert job_status("a")["run"]["date"] == "2026-02-13"


@pytest.mark.parametrize("given", ["14.03.2026", "2026-02-30", datetime(2026, 3, 14), "0001-01-01", 5])
def test_what_is_no_date_is_refused(given):
    with pytest.raises(ValidationError, match="is not a business date"):
        run_job_now(job("a"), date=given)
    assert not pending("a")


def test_a_night_that_one_job_missed_does_not_shift_the_pairs(clock, report, broken, tab_of):
    broken.add(("sales", march(2)))
    clock.serve_until("2026-03-04 12:00")
    assert inputs("report") == [["sales 1", "stock 1"], ["sales 3", "stock 3"]]
    assert "2026-03-02" in tab_of("Batch operator")(f"/admin/batchjobs/batchjob/{report.pk}/change/").text
    broken.clear()
    control_job("resume", "sales", date=march(2))
    clock.serve_until("2026-03-05 12:00")
    assert inputs("report")[2:] == [["sales 2", "stock 2"], ["sales 4", "stock 4"]]


def test_a_later_failure_takes_a_success_back_and_a_date_fires_once(clock, report, broken):
    clock.serve("2026-03-01 22:30")
    broken.add(("sales", march(1)))
    run_job("sales", date=march(1))
    clock.serve("2026-03-01 23:30")
    assert days("report") == []
    broken.clear()
    for _ in range(2):
        run_job("sales", date=march(1))
        clock.serve()
        assert (days("report"), find("sales").failed_date) == ([1], None)


def test_a_follower_that_is_requested_without_its_inputs_fails_and_then_follows_them(clock, report):
    run_job("sales", date=march(1))
    assert "had not all done 2026-03-01" in run_job(report, date=march(1)).failures().get().reason
    run_job("stock", date=march(1)), clock.serve()
    assert (days("report"), find("report").failed_date) == ([1], None)


def test_a_job_that_is_not_due_is_represented_once_by_its_latest_occurrence(clock):
    job("rates", "0 20 * * 1"), job("sales", "0 22 * * 3,4"), job("report", triggers=[After("rates", "sales")])
    clock.serve_until("2026-03-12 23:00")
    assert inputs("report") == [["rates 2", "sales 4"], ["rates 9", "sales 5"]]


def test_a_run_that_is_not_dated_counts_for_the_next_date(clock):
    (
        job("file", triggers=[OnEvent("came")]),
        job("sales", "0 22 * * *"),
        job("report", triggers=[After("file", "sales")]),
    )
    clock.serve("2026-03-02 07:00")
    raise_event("came")
    clock.serve()
    assert (days("report"), inputs("report")) == ([1], [["file 2", "sales 1"]])


class CloseForm(forms.Form):
    month = forms.DateField(initial="2026-01-01")


def test_runs_that_differ_in_a_parameter_do_not_join_and_the_follower_learns_it(clock):
    in_code("north", form=CloseForm), in_code("south", form=CloseForm)
    in_code("group", "shop.show_params", form=CloseForm, triggers=[After("north", "south")])
    sync_jobs()
    run_job("north", params={"month": "2025-12-01"}), run_job("south", params={"month": "2025-11-01"})
    assert not pending("group")
    run_job_now("south", {"month": "2025-12-01"})
    clock.serve()
    assert marks() == ["month=datetime.date(2025, 12, 1)"]


def test_timetables_on_both_sides_of_midnight_are_called_ambiguous(clock, settings, admin_client):
    job("sales", "0 23 * * *"), job("stock", "0 1 * * *"), job("report", triggers=[After("sales", "stock")])
    assert "DAY_STARTS" in admin_client.get("/admin/").text
    settings.BATCHJOBS = settings.BATCHJOBS | {"DAY_STARTS": "06:00"}
    assert "DAY_STARTS" not in admin_client.get("/admin/").text
    clock.serve_until("2026-03-03 05:00")
    assert inputs("report") == [["sales 1", "stock 1"], ["sales 2", "stock 2"]]


def test_a_late_file_does_not_meet_the_next_days_deadline(clock, admin_user):
    job("bank", triggers=[OnEvent("came")], deadline=Recurrence(cron="0 7 * * *"), owner=admin_user)
    clock.serve("2026-03-02 07:10")
    raise_event("came")
    clock.serve()
    clock.serve("2026-03-03 07:01")
    assert alerts() == ["“BANK” has missed its deadline"] * 2
    clock.set("2026-03-04 06:00")
    raise_event("came")
    clock.serve(), clock.serve("2026-03-04 07:01")
    assert len(alerts()) == 2


def test_an_old_date_meets_no_present_deadline(clock, admin_user, broken):
    job("a", "0 22 * * *", deadline=Recurrence(cron="0 6 * * *"), owner=admin_user)
    clock.serve_until("2026-03-02 12:00")
    assert alerts() == []
    broken.add(("a", march(2)))
    clock.serve_until("2026-03-02 23:00")
    command("batch_run", "a", "--from", "2026-02-20", "--to", "2026-02-20"), run_job_now("a", date=march(1))
    clock.serve_until("2026-03-03 06:01")
    assert alerts()[-1] == "“A” has missed its deadline"


def test_each_missed_night_gets_its_own_run_or_the_backfill_is_offered(clock, admin_user, admin_client):
    job("each", "0 22 * * *", missed="each", owner=admin_user), job("one", "0 22 * * *", owner=admin_user)
    job("often", "*/5 * * * *", owner=admin_user)
    clock.serve("2026-03-05 12:00")
    assert (days("each"), days("one")) == ([1, 2, 3, 4], [4])
    assert alerts() == ["“ONE” has missed the dates from 2026-03-01 to 2026-03-03"]


def test_a_change_of_rule_keeps_an_occurrence_that_has_fallen_due(clock, code):
    in_code("a", "shop.dated", {"text": "a"}, recurrence=Recurrence(cron="0 22 * * *"))
    sync_jobs()
    clock.set("2026-03-01 22:10")
    code.clear()
    in_code("a", "shop.dated", {"text": "a"}, recurrence=Recurrence(cron="0 22 * * 0-5"))
    sync_jobs()
    clock.serve()
    assert days("a") == [1]


def test_a_failure_outlasts_the_next_nights_success(clock, broken, admin_client):
    broken.add(("a", march(1)))
    job("a", "0 22 * * *")
    clock.serve_until("2026-03-03 12:00")
    run_task("batchjobs.clean_up", params={"days": 0})
    assert "A, for 2026-03-01" in admin_client.get("/admin/").text
    with pytest.raises(CommandError, match="comment"):
        command("batch_control", "dismiss", "a")
    command("batch_control", "dismiss", "a", "--date", "2026-03-01", "--comment", "Sent by hand.")
    assert "A, for 2026-03-01" not in admin_client.get("/admin/").text
    assert find("a").events.get(action="dismiss").detail == "Sent by hand."


@pytest.mark.parametrize(("task", "is_open"), [("shop.noop", True), (None, False)])
def test_a_later_success_clears_only_a_failure_that_committed_nothing(broken, task, is_open):
    header = BatchHeader("Pay", name="pay")
    deliver = header.add_task("shop.dated", params={"text": "deliver"})
    if task:
        header.add_dependency(deliver, header.add_task(task))
    header.save()
    broken.add(("deliver", march(1)))
    failed = run_job("pay")
    broken.clear()
    assert (run_job("pay").status, Run.objects.get(pk=failed.pk).needs_someone) == ("ended", is_open)
    command("batch_control", "resume", "pay", "--run", failed.pk)
    assert (run_job("pay").pk, find("pay").failed_date) == (failed.pk, None)


@pytest.mark.parametrize(
    ("on_error", "before", "after"), [("hold", [1], [1, 2, 3, 4]), ("continue", [1, 3, 4], [1, 2, 3, 4])]
)
def test_a_job_that_holds_its_order_keeps_later_dates_back(clock, broken, on_error, before, after):
    broken.add(("a", march(2)))
    job("a", "0 22 * * *", on_error=on_error)
    clock.serve_until("2026-03-05 12:00")
    assert days("a") == before
    broken.clear()
    control_job("resume", "a")
    clock.serve()
    assert days("a") == after


def test_requested_dates_stop_at_a_failure_too(clock, broken):
    broken.add(("a", date(2026, 2, 22)))
    job("a", on_error="hold")
    for day in (24, 21, 23, 22):
        run_job_now("a", date=date(2026, 2, day))
    clock.serve()
    assert marks() == ["a 21"]
    control_job("dismiss", "a", comment="No interest that day.")
    clock.serve()
    assert marks() == ["a 21", "a 23", "a 24"]


def test_verify_finds_runs_that_joined_across_dates(clock, report):
    clock.serve_until("2026-03-02 12:00")
    report.runs.update(date=march(9))
    assert "joined runs of different dates" in "".join(broken_guarantees())
    report.runs.update(date=march(1))
