"""Each request starts one run of its own."""

import itertools
from datetime import date

import pytest
from django import forms
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import transaction

from batchjobs.api import After, OnEvent, Recurrence, control_job, job_status, raise_event, run_job_now
from batchjobs.jobs.names import find
from batchjobs.kit import db
from batchjobs.models import BatchJob, Run, RunRequest
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.scheduling import timetable
from batchjobs.tasks import params
from batchjobs.testing import run_job, run_task, sync_jobs
from tests.builders import command, job_of, marks
from tests.month_end.jobs import MonthForm, in_code, named, pending
from tests.posting.test_costs import rows_read
from tests.processes import in_thread, until_blocked

pytestmark = pytest.mark.django_db


def test_requests_run_in_order_each_with_its_parameters_and_a_failure_releases_the_next(worker):
    in_code("close", "shop.show_params", form=MonthForm)
    sync_jobs()
    first = command("batch_run", "close", "--param", "month=2026-03-01", "--param", "final=no", "--json")["request"]
    spoiled = run_job_now("close")
    RunRequest.objects.filter(pk=spoiled).update(params={"month": "never"})
    last = run_job_now("close", params={"month": date(2026, 4, 1), "final": True})
    worker.drain()
    assert marks() == ["month=datetime.date(2026, 3, 1) final=False", "month=datetime.date(2026, 4, 1) final=True"]
    statuses = [job_status("close", request=one) for one in (first, spoiled, last)]
    assert [status["status"] for status in statuses] == ["ended", "error", "ended"]
    assert [status["run"]["id"] for status in statuses] == sorted(Run.objects.values_list("pk", flat=True))
    assert not broken_guarantees()


def test_the_status_never_shows_the_old_outcome_for_a_run_that_was_requested():
    run = run_job(job := job_of("shop.noop"))
    assert job_status(job)["run"] == {"id": run.pk, "status": "ended", "date": str(run.date)}
    command("batch_control", "run", job.pk), command("batch_control", "run", job.pk)
    for _ in range(2):
        status = command("batch_status", job.pk, "--json")
        assert (status["status"], status["run"], status["tasks"]) == (
            "waiting",
            {"id": None, "status": "waiting", "date": None},
            [],
        )
        run = run_job(job)
    assert (job_status(job)["run"], job.runs.count()) == ({"id": run.pk, "status": "ended", "date": str(run.date)}, 3)


@pytest.mark.parametrize(
    ("params", "said"),
    [
        (["month=soon"], "month: Enter a valid date"),
        (["colour=red"], "Unknown parameter colour"),
        (["final=maybe"], "Give yes or no"),
        (["final=no", "final=no"], "Give one value"),
        (["month"], "takes NAME=VALUE"),
        ([f"month={'x' * 100_001}"], "100,000 bytes"),
    ],
)
@pytest.mark.parametrize("way", [["batch_run", "close"], ["batch_event", "file"]], ids=["run", "event"])
def test_wrong_parameters_are_refused_at_once(params, said, way):
    in_code("close", form=MonthForm, triggers=[OnEvent("file")])
    sync_jobs()
    with pytest.raises(CommandError, match=f"{said}|takes the parameter colour"):
        command(*way, *(f"--param={one}" for one in params))
    assert not pending("close")


def test_a_default_is_fixed_when_its_run_opens():
    numbers = itertools.count()

    class Counting(forms.Form):
        number = forms.IntegerField(initial=lambda: next(numbers))

    named("source")
    in_code("a", "shop.spawn", {"children": [["shop.show_params", {}]] * 2}, form=Counting, triggers=[After("source")])
    sync_jobs()
    run_job("source"), run_job("a")
    assert marks()[0] == marks()[1]


def test_a_request_exists_only_if_its_transaction_commits_and_holds_up_no_run_meanwhile(worker):
    job = named("a")
    run_job_now(job)
    with transaction.atomic():
        run_job_now(job)
        in_thread(transaction.atomic(lambda: BatchJob.locked(job.pk))).result(10)
        transaction.set_rollback(True)
    worker.drain()
    assert job.runs.count() == 1


def test_a_request_that_found_its_job_locked_is_noticed_later(worker, rival):
    job = named("a")
    with rival.transaction():
        rival.execute("SELECT FROM batchjobs_batchjob FOR NO KEY UPDATE")
        run_job_now(job)
    assert (find(job).due_at, job_status(job)["run"]) == (None, {"id": None, "status": "waiting", "date": None})
    timetable.notice_requests()
    worker.drain()
    assert job.runs.get().status == "ended"


def test_a_repeated_key_returns_the_first_request_also_in_a_race(transactional_db):
    job = named("a")
    with transaction.atomic():
        first = run_job_now(job, key="march")
        second = in_thread(run_job_now, job, key="march")
        until_blocked()
    assert (second.result(), run_job_now(job, {"other": 1}, "march"), len(pending(job))) == (first, first, 1)
    assert run_job_now(named("b"), key="march") != first


def test_a_request_keeps_its_key_and_final_status_when_its_run_is_pruned():
    for job in (named("a", "shop.mark", {"fail": True}), job_of("shop.mark", {"fail": True})):
        request = run_job_now(job, key="march")
        run_job(job)
        control_job("dismiss", job, comment="Known.")
        run_task("batchjobs.clean_up", params={"days": 0})
        assert (job.runs.count(), job_status(job, request=request)["status"]) == (0, "error")
        assert (run_job_now(job, key="march"), pending(job)) == (request, [])


def test_a_pending_request_can_be_withdrawn_and_one_that_has_started_cannot():
    job = named("a", "shop.show_params")
    first, second = run_job_now(job, {"n": 1}), run_job_now(job, {"n": 2})
    command("batch_control", "withdraw", "a", "--request", first)
    run_job(job)
    with pytest.raises(ValidationError, match="no pending request"):
        control_job("withdraw", job, request=second)
    assert (marks(), job_status(job, request=first)["status"], find(job).status) == (["n=2"], "canceled", "ended")


def test_a_withheld_job_keeps_its_requests_and_run_now_still_starts_it(worker):
    job = named("a", "shop.show_params", triggers=[OnEvent("file")])
    run_job_now(job, {"n": 1})
    control_job("withhold", job)
    raise_event("file", {"n": 2})
    worker.drain()
    assert (marks(), find(job).status) == ([], "withhold")
    run_job_now(job, {"n": 3})
    worker.drain()
    assert (marks(), find(job).status, broken_guarantees()) == (["n=3"], "withhold", [])
    control_job("release", job)
    worker.drain()
    assert (marks(), find(job).status) == (["n=3", "n=1", "n=2"], "ended")


def test_a_request_neither_replaces_an_occurrence_nor_overtakes_one(worker):
    job = named("a", recurrence=Recurrence(unit="day"))
    run_job_now(job)
    worker.drain()
    assert list(job.runs.order_by("pk").values_list("is_occurrence", flat=True)) == [True, False]


def test_calling_a_job_off_withdraws_its_requests():
    request = run_job_now(job := named("a"))
    timetable.notice_requests()
    assert (control_job("cancel", job).status, job_status(job, request=request)["status"]) == ("canceled", "canceled")


def test_waiting_follows_that_very_run(servers):
    job = named("a", "shop.give", {"value": 7, "file": "seven.txt"}, recurrence=Recurrence(unit="day"))
    status = command("batch_run", "a", "--wait", "--json")
    assert (status["status"], status["tasks"][0]["result"], status["files"]) == ("ended", 7, ["seven.txt"])
    assert status["run"]["id"] == job.requests.get(pk=status["request"]).run_id != job.runs.earliest("pk").pk
    named("failing", "shop.mark", {"fail": True})
    with pytest.raises(CommandError, match="has the status Error"):
        command("batch_run", "failing", "--wait")


def test_beside_a_long_transaction_a_request_costs_no_more_for_those_before_it(worker, rival):
    def cost_of_finding_one():
        with transaction.atomic():
            db.prefer_indexes()
            request = run_job_now(job)
            return rows_read(lambda: timetable.notice(BatchJob.locked(job.pk), [request]), RunRequest)

    job = job_of("shop.noop", name="busy")
    with rival.transaction():
        rival.execute("SELECT pg_current_xact_id()")
        for _ in range(30):
            run_job_now(job)
        worker.drain()
        assert cost_of_finding_one() < 6


def test_a_request_that_commits_after_a_later_one_still_runs(worker, rival):
    job = job_of("shop.noop", name="busy")
    with rival.transaction():
        rival.execute("INSERT INTO batchjobs_runrequest (job_id, cause) VALUES (%s, 'Slow')", [job.pk])
        run_job_now(job), run_job_now(job)
        worker.drain()
        run_job_now(job)
    timetable.notice_requests()
    worker.drain()
    assert job.runs.count() == 4


def test_a_whole_number_too_large_for_a_float_is_refused():
    with pytest.raises(ValidationError, match="rate: Enter a number"):
        params.clean(type("Form", (forms.Form,), {"rate": forms.FloatField()}), {"rate": 10**400})
