"""Named jobs, requests, triggers, files and sign-offs in the admin."""

from functools import partial

import pytest
from django.test import Client

from batchjobs.api import Alerts, control_job, raise_event
from batchjobs.jobs.defining import sync
from batchjobs.jobs.names import find
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import Alert, BatchJob, Calendar, JobDeadline, Run, RunFile
from batchjobs.testing import run_job, sign_off, sync_jobs
from tests.builders import job_of, marks, statuses
from tests.month_end.jobs import MonthForm, in_code, named, pending, signed
from tests.web.sample import url
from tests.web.tabs import Tab

pytestmark = pytest.mark.django_db


@pytest.fixture
def page_of(tab_of):
    return lambda job, role="Batch operator": tab_of(role)(url(BatchJob, "change", find(job).pk))


def tabs_of(user):
    client = Client()
    client.force_login(user)
    return partial(Tab.open, client)


def test_staff_control_a_job_from_the_code_and_set_alerts_and_nothing_else(page_of, tab_of):
    in_code("a", alerts=Alerts())
    assert "The code and the database differ for a." in tab_of("Batch operator")("/admin/").text
    sync_jobs()
    assert "differ" not in tab_of("Batch operator")("/admin/").text
    page = page_of("a")
    assert "comes from the code" in page.text
    assert set(page.buttons()) == {"Run now", "Backfill", "Withhold", "Copy", "Save", "Save and continue editing"}
    page.press("Save", caption="Mine", **{"alert_rules-0-ended": "on"})
    assert (find("a").caption, sync.sync(by=PROGRAM), find("a").alert_rules.get().ended) == ("A", [], True)
    for view in ("recurrence", "add_task", "add_trigger", "deadline"):
        assert page.client.post(url(BatchJob, view, find("a").pk)).status_code == 403


def test_staff_name_their_own_jobs(page_of):
    named("taken"), in_code("coded")
    job = job_of("shop.noop")
    for name, said in (("taken", "has the name taken already"), ("coded", "in the code"), ("7", "not digits alone")):
        assert said in page_of(job).press("Save", name=name).text
    assert "It runs when it is requested" in page_of(job).press("Save", name="mine").text
    assert find("mine") == job


def test_the_jobs_form_is_the_dialog_of_run_now_and_a_request_can_be_withdrawn(page_of, tab_of):
    in_code("a", "shop.show_params", form=MonthForm)
    sync_jobs()
    dialog = page_of("a").follow("Run now")
    assert "Enter a valid date" in dialog.press("Run now", **{"params-month": "soon"}).text
    for _ in range(2):
        dialog.press("Run now", **{"params-month": "2026-03-01"})
    page = dialog.again().press("Run now", **{"params-month": "2026-04-01"})
    assert page.text.count("Requested by batch-operator") == len(pending("a")) == 2
    assert "Withdraw" not in page_of("a", "Auditor").buttons()
    stale = page.again()
    page.press("Withdraw")
    assert "no pending request" in stale.press("Withdraw").text
    run = run_job("a")
    assert (marks(), pending("a")) == (["month=datetime.date(2026, 3, 1) final=False"], [])
    assert "month: 2026-03-01" in tab_of("Auditor")(url(Run, "change", run.pk)).text
    assert "run it from its own page" in tab_of("Batch operator")(url(BatchJob, "changelist")).act("run").text


def test_staff_set_triggers_and_pages_say_what_is_awaited_and_what_started_a_run(page_of, tab_of):
    sources = [named("a").pk, named("b").pk]
    page = page_of(named("end")).follow("Add a trigger").press("Add trigger", after=sources)
    assert "Choose either" in page.follow("Add a trigger").press("Add trigger").text
    page.follow("Add a trigger").press("Add trigger", event="bank-file")
    circle = page_of("a").follow("Add a trigger").press("Add trigger", after=find("end").pk)
    assert ("would form a circle" in circle.text, find("a").triggers.count()) == (True, 0)
    run_job("a")
    assert "It now waits for B . It has had A." in page_of("end").text
    assert "It is followed by END" in page_of("a").text
    picture = page.follow("How jobs feed one another")
    assert [node.text for node in picture.page.select("svg title")] == ["A", "END", "B", "bank-file"]
    run_job("b")
    assert f"After run {find('a').last_run_id} of “A”" in tab_of("Auditor")(url(Run, "change", run_job("end").pk)).text
    first, stale = page_of("end"), page_of("end")
    first.press("Remove the trigger").follow("Add a trigger").press("Add trigger", event="other")
    assert "removed already" in stale.press("Remove the trigger").text
    assert (raise_event("bank-file"), len(raise_event("other"))) == ([], 1)


def test_staff_set_a_deadline_on_working_days_and_it_follows_its_calendar(page_of, tab_of):
    calendar = Calendar.objects.create(name="Works", weekdays=[0])
    rule = {"repeat": "cron", "cron": "0 7 * * *", "calendar": calendar.pk, "on_holiday": "skip", "time_zone": "UTC"}
    form = page_of(named("a")).follow("Set a deadline")
    page = form.press("Save deadline", **{f"recurrence-{name}": value for name, value in rule.items()})
    assert ("is not met yet" in page.text, f"{JobDeadline.objects.get().due_at:%a %H}") == (True, "Mon 07")
    tab_of("Batch operator")(url(Calendar, "change", calendar.pk)).press("Save", weekdays=[2])
    assert f"{JobDeadline.objects.get().due_at:%a %H}" == "Wed 07"
    page.follow("Change the deadline").press("Save deadline", **{"recurrence-repeat": ""})
    assert not JobDeadline.objects.exists()


def test_a_file_is_a_download_for_those_who_may_see_the_run(tab_of, signers):
    run = run_job(job_of("shop.give", {"value": {"<i>": "<script>"}, "file": 'März "1".html'}))
    page = tab_of("Auditor")(url(Run, "change", run.pk))
    assert ("Result: <i>: <script>" in page.text, page.page.select("script, i")) == (True, [])
    answer = page.follow("März").answer
    assert answer["Content-Disposition"] == "attachment; filename*=utf-8''M%C3%A4rz%20%221%22.html"
    assert (answer["Content-Type"], b"".join(answer.streaming_content)[:3]) == ("application/octet-stream", b"<b>")
    assert tabs_of(signers[0])(answer.wsgi_request.path).status == 403


def test_a_member_finds_the_sign_off_at_home_with_what_it_follows_and_needs_no_permission(signers, tab_of):
    run_job(job := signed())
    home = tabs_of(signers[0])("/admin/")
    page = home.follow("Sign: Signed")
    assert "Balance ✓ Ended total: 9.50" in page.text
    assert all(Tab.open(page.client, link).status == 200 for link in {*page.links(), *home.links()})
    assert b"9.50" in b"".join(home.follow("balance.csv").answer.streaming_content)
    assert "Sign: Signed" in home.follow("waits for a sign-off").follow("See the details").page.get_text()
    assert tab_of("Superuser")(page.url).status == 403
    colleague = tabs_of(signers[1])(page.url)
    for _ in range(2):
        done = page.press("Approve", comment="<b>Fine</b>")
    assert "sent twice" in done.text
    assert "does not wait for a sign-off now. Approved by ann: <b>Fine</b>" in colleague.press("Reject").text
    assert (run_job(job).status, "your sign-off" in home.again().text) == ("ended", False)
    later_file = url(Alert, "sign_off_file", page.url.split("/")[-2], RunFile.objects.get(name="report.txt").pk)
    assert page.client.get(later_file).status_code == 404


def test_a_page_from_before_a_resume_approves_nothing(signers):
    run_job(job := signed())
    stale = tabs_of(signers[0])("/admin/").follow("Sign: Signed")
    sign_off(job, signers[1], approve=False)
    control_job("resume", job), run_job(job)
    assert ("has been resumed since" in stale.press("Approve").text, statuses(job)["Sign"]) == (True, "waiting")


def test_whoever_pressed_run_now_is_offered_no_approval(signers, member, page_of):
    member("Batch operator").groups.add(signers[0].groups.get())
    page_of(job := signed()).press("Run now")
    run_job(job)
    page = page_of(job).follow("Open the latest run").follow("Sign off")
    assert set(page.buttons()) == {"Reject"}
    assert (
        "another member must approve" in page.submit(page.buttons()["Reject"], {"_reject": False, "_approve": 1}).text
    )
    assert statuses(job)["Sign"] == "waiting"
