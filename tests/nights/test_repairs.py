"""Resuming with a correction, running again from a task, skipping, and the table of what a job allows."""

from datetime import UTC, datetime, time

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import transaction
from django.utils import timezone

from batchjobs.api import After, BatchHeader, control_job, run_job_now
from batchjobs.engine.starting.due_jobs import start_job
from batchjobs.engine.starting.late_starts import put_off_late_starts
from batchjobs.jobs.controlling import moves
from batchjobs.jobs.controlling.moves import MOVES, State
from batchjobs.jobs.names import find
from batchjobs.models import ActivePeriod, BatchGroup, Run, TaskRun
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_job, sign_off
from tests.builders import command, job_of, marks
from tests.month_end.jobs import signed
from tests.nights.jobs import days, job, march


@pytest.fixture(autouse=True)
def sunday(clock):
    clock.set("2026-03-01 12:00")
    yield
    assert not broken_guarantees()


@pytest.fixture
def chain():
    header = BatchHeader("Chain", name="chain")
    tasks = [header.add_task("shop.dated", params={"text": text}, caption=text) for text in ("load", "sum", "send")]
    header.add_dependency(tasks[1], tasks[0]), header.add_dependency(tasks[2], tasks[1])
    return header.save()


def page_of(tab_of, run, role="Batch operator"):
    return tab_of(role)(f"/admin/batchjobs/run/{run.pk}/change/")


def test_a_resume_takes_the_corrected_definition_and_says_so(tab_of):
    run = run_job(one := job_of("shop.mark", {"text": "x", "fail": True}))
    one.tasks.update(params={"text": "x", "fail": False})
    question = page_of(tab_of, run).follow("Resume from failed tasks")
    assert "Mark: fail was “True”, and is “False”" in question.text
    question.press("Resume"), question.press("Resume")
    assert (run_job(one).pk, marks()) == (run.pk, ["x"])
    assert one.events.get(action="resume").changes == {"Mark: fail": ["True", "False"]}


def test_moving_a_ready_job_out_of_a_paused_group_lets_it_run(clock, admin_client):
    paused, free = BatchGroup.objects.create(name="paused", paused=True), BatchGroup.objects.create(name="free")
    start_job((one := job_of("shop.noop", group=paused)).pk, timezone.now())
    data = {"caption": "A job", "group": free.pk, "history": "always", "on_error": "continue"}
    inline = {"alert_rules-TOTAL_FORMS": 0, "alert_rules-INITIAL_FORMS": 0}
    admin_client.post(f"/admin/batchjobs/batchjob/{one.pk}/change/", data | inline)
    assert TaskRun.objects.get().group_id == free.pk


@pytest.mark.parametrize(("options", "followed"), [((), [1]), (("--followers",), [1, 1])])
def test_an_ended_run_goes_again_from_a_task_and_keeps_its_history(clock, chain, options, followed):
    job("after", triggers=[After("chain")])
    run = run_job(chain, date=march(1))
    clock.serve()
    command("batch_control", "resume", "chain", "--from", "sum", *options)
    clock.serve()
    assert [text for text in marks() if "after" not in text] == ["load 1", "sum 1", "send 1", "sum 1", "send 1"]
    assert (days("chain"), days("after"), run.tasks.filter(replaced=True, status="ended").count()) == ([1], followed, 2)


def test_the_question_names_what_has_committed_and_offers_the_followers(clock, chain, tab_of):
    job("after", triggers=[After("chain")])
    run = run_job(chain, date=march(1))
    clock.serve()
    question = tab_of("Batch operator")(
        f"/admin/batchjobs/run/{run.pk}/resume/?from={run.tasks.get(caption='send').pk}"
    )
    assert ("send. It has already committed" in question.text, "“AFTER”" in question.text) == (True, True)
    question.press("Run again", followers="on")
    clock.serve()
    question.press("Run again", followers="on")
    clock.serve()
    assert marks()[4:] == ["send 1", "after 1"]


def test_a_skipped_task_has_ended_for_its_dependants(chain, broken, tab_of):
    broken.add(("sum", march(1)))
    run = run_job(chain)
    with pytest.raises(CommandError, match="comment"):
        command("batch_control", "skip", "chain", "--task", "sum")
    with pytest.raises(CommandError, match="does neither"):
        command("batch_control", "skip", "chain", "--task", "load", "--comment", "No.")
    page_of(tab_of, run).follow("Skip").press("Skip", comment="Summed by hand.")
    assert (run_job(chain).status, marks()) == ("ended", ["load 1", "send 1"])
    assert "Skipped by batch-operator: Summed by hand." in page_of(tab_of, run, "Auditor").text


def test_a_sign_off_cannot_be_skipped_and_is_void_after_an_earlier_task_runs_again(signers):
    run_job(one := signed())
    with pytest.raises(ValidationError, match="cannot be skipped"):
        control_job("skip", one, task="Sign", comment="Nobody is in.")
    assert sign_off(one, signers[0]).status == "ended"
    control_job("resume", one, from_task="Balance")
    present = dict(run_job(one).tasks.filter(replaced=False).values_list("caption", "status"))
    assert (present["Balance"], present["Sign"], present["Report"]) == ("ended", "waiting", "waiting")


def test_after_a_rejection_nobody_signs_old_figures_unawares(clock, signers, tab_of, client):
    run = run_job(one := signed())
    clock.set("2026-03-01 13:00")
    sign_off(one, signers[0], approve=False, comment="A voucher is missing.")
    assert "Balance" in page_of(tab_of, run).follow("Resume from failed tasks").text
    control_job("resume", one)
    run_job(one)
    client.force_login(signers[1])
    page = client.get(f"/admin/batchjobs/alert/sign-offs/{run.tasks.get(caption='Sign', replaced=False).pk}/").text
    assert ("A voucher is missing." in page, "Older than the last rejection" in page) == (True, True)
    sign_off(one, signers[1], approve=False, comment="Still.")
    assert run.tasks.filter(caption="Mend", status="ended").count() == 2


def test_a_run_that_could_not_start_within_its_active_period_waits_for_the_next(clock):
    night = ActivePeriod.objects.create(name="Night", start=time(22), end=time(6), time_zone="UTC")
    one = job("a", "0 5 * * *", active_period=night.name)
    clock.set("2026-03-02 05:00")
    start_job(one.pk, timezone.now())
    clock.set("2026-03-02 09:00")
    put_off_late_starts()
    assert f"{TaskRun.objects.get().ready_at:%d %H:%M}" == "02 22:00"


def in_state(how, broken):
    """Make a job, and take it through these moves. A run of it fails."""
    kind, *steps = how.split()
    broken.add(("a", march(1)))
    job("source")
    one = {
        "nightly": lambda: job("a", "0 22 * * *", triggers=[After("source")]),
        "holding": lambda: job("a", "0 22 * * *", on_error="hold"),
        "triggered": lambda: job("a", triggers=[After("source")]),
        "once": lambda: job_of("shop.dated", {"text": "a"}, start=datetime(2026, 3, 9, tzinfo=UTC)),
    }[kind]()
    for step in steps:
        run_job(one) if step == "fail" else control_job(step, one)
    return find(one)


@pytest.mark.parametrize(
    ("how", "state"),
    [
        ("nightly", State.SCHEDULED),
        ("nightly withhold", State.WITHHELD),
        ("nightly fail cancel", State.STOPPED),
        ("nightly cancel fail", State.STOPPED),
        ("holding fail", State.HELD_BY_FAILURE),
        ("triggered fail", State.ON_REQUEST),
        ("triggered withhold", State.WITHHELD),
        ("once", State.SCHEDULED),
        ("once cancel", State.STOPPED),
        ("once fail", State.OVER),
    ],
)
def test_in_each_state_what_is_offered_works_and_what_is_said_is_true(clock, broken, tab_of, how, state):
    one = in_state(how, broken)
    page = tab_of("Batch operator")(f"/admin/batchjobs/batchjob/{one.pk}/change/")
    assert (moves.state_of(one), state.label in page.text, state.sentence in page.text) == (state, True, True)
    for name in moves.fitting(one):
        with transaction.atomic():
            button = page.buttons()[label := str(MOVES[name].label)]
            after = page.follow(label).press(label) if button.name == "a" else page.submit(button, {})
            assert (name, after.status, after.page.select(".messagelist .error")) == (name, 200, [])
            transaction.set_rollback(True)
    if "fail" in how:
        assert one.runs.latest("pk").status == "error"
    before = one.runs.count()
    run_job_now("source")
    clock.serve("2026-03-10 12:00")
    assert (one.runs.count() > before) == (state in (State.SCHEDULED, State.ON_REQUEST))


def test_the_default_group_cannot_be_renamed(tab_of):
    page = tab_of("Batch operator")(f"/admin/batchjobs/batchgroup/{job('a').group_id}/change/")
    page.press("Save", name="general")
    assert list(BatchGroup.objects.values_list("name", flat=True)) == ["default"]


def test_the_home_page_says_how_many_failures_it_leaves_out(tab_of):
    for _ in range(7):
        run_job(job_of("shop.mark", {"fail": True}))
    listing = tab_of("Batch operator")("/admin/").follow("The latest 5 of 7")
    assert listing.text.count("ValueError: done failed") == Run.objects.count() == 7
