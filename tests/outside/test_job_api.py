import json

import pytest
from django import forms
from django.core.management import CommandError
from django.test import Client as Browser

from batchjobs.api import OnEvent, batch_job, control_job, run_job_now
from batchjobs.models import Client, RunRequest
from batchjobs.tasks.history.runs import delete_runs
from batchjobs.testing import run_job, sync_jobs
from tests.builders import command, job_of, marks
from tests.processes import in_thread, manage

pytestmark = pytest.mark.django_db
RUNS, EVENT = "/api/v1/jobs/close/runs", "/api/v1/events/file"


class CloseForm(forms.Form):
    amount = forms.DecimalField(initial="1")


@pytest.fixture(autouse=True)
def jobs(db):
    @batch_job("close", form=CloseForm)
    def close(header):
        header.add_task("shop.show_params")
        header.add_task("shop.give", params={"value": 7, "file": "the report?.html"})
        header.triggers = [OnEvent("file")]

    @batch_job("other")
    def other(header):
        header.add_task("shop.give", params={"value": 1, "fail": True})
        header.triggers = [OnEvent("file")]

    sync_jobs()


class Caller(Browser):
    def __init__(self, name="Shop", options=("--jobs", "close", "--events", "file")):
        super().__init__(headers={"Authorization": f"Bearer {command('batch_token', name, *options).strip()}"})

    def send(self, url, body=""):
        return self.post(url, body if isinstance(body, str) else json.dumps(body), content_type="application/json")


def test_a_client_follows_its_very_run_and_fetches_results_and_files():
    shop = Caller()
    first, second = (shop.send(RUNS, body) for body in ('{"params": {"amount": 0.10}}', ""))
    url = first.json()["url"]
    assert (first.status_code, first["Location"], shop.get(url).json()["status"]) == (202, url, "waiting")
    run_job("close")
    state = shop.get(url).json()
    assert (state["status"], state["tasks"][1]["result"], state["files"]) == ("ended", 7, ["the report?.html"])
    assert (marks(), shop.get(second.json()["url"]).json()["status"]) == (["amount=Decimal('0.1')"], "waiting")
    file = shop.get(state["file_urls"][0])
    assert (file.getvalue(), file["Content-Type"]) == (b"<b>7</b>", "application/octet-stream")
    assert shop.get(f"{second.json()['url']}/files/the%20report%3F.html").status_code == 404


def test_it_learns_why_a_run_failed():
    shop = Caller(options=("--jobs", "other"))
    url = shop.send("/api/v1/jobs/other/runs").json()["url"]
    run_job("other")
    assert shop.get(url).json()["errors"] == [{"task": "Give", "message": "ValueError: it gave nothing"}]


def test_a_key_is_each_clients_own_and_stands_for_one_content():
    shop, bank, wish = Caller(), Caller("Bank"), {"idempotency_key": "k" * 200, "params": {"amount": "2"}}
    first, again, other = (caller.send(RUNS, wish).json() for caller in (shop, shop, bank))
    assert first == again != other
    assert shop.send(RUNS, wish | {"params": {"amount": "3"}}).status_code == 409
    assert RunRequest.objects.count() == 2


def test_the_same_key_at_the_same_time_makes_one_request(transactional_db):
    shop = Caller()
    answers = [
        in_thread(Browser(**shop.defaults).post, RUNS, {"idempotency_key": "k"}, "application/json") for _ in range(4)
    ]
    assert {answer.result(20).json()["id"] for answer in answers} == {RunRequest.objects.get().pk}


def test_a_token_reaches_only_what_it_lists_and_requested():
    shop, bank = Caller(), Caller("Bank")
    url, by_staff = shop.send(RUNS).json()["url"], f"{RUNS}/{run_job_now('close')}"
    run_job("close")
    refused = [
        shop.send(f"/api/v1/{path}") for path in ("jobs/other/runs", "jobs/none/runs", "events/other", "staging/items")
    ]
    assert [answer.status_code for answer in refused] == [403] * 4
    hidden = [
        bank.get(url),
        bank.get(f"{url}/files/the%20report%3F.html"),
        bank.send(f"{url}/cancel"),
        shop.get(by_staff),
    ]
    assert [answer.status_code for answer in hidden] == [404] * 4
    command("batch_token", "Shop", "--revoke")
    assert (shop.get(url).status_code, Browser().post(RUNS).status_code) == (401, 401)


@pytest.mark.parametrize("url", [RUNS, EVENT])
@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ("{", 400, None),
        ('{"params": {}, "params": {}}', 400, None),
        ("[]", 422, None),
        ('{"amount": 1}', 422, "amount"),
        ('{"params": []}', 422, "params"),
        ('{"idempotency_key": 5}', 422, "idempotency_key"),
        ('{"params": {"amount": "much"}}', 422, "amount"),
        ('{"params": {"amount": NaN}}', 422, None),
        ('{"params": {"amount": 12345678901234567.89}}', 422, None),
        ('{"params": {"amount": "\\u0000"}}', 422, None),
        ('{"params": {"\\ud800": 1}}', 422, ...),
        pytest.param('{"params": {"amount": ' + "[" * 900 + "]" * 900 + "}}", 422, ..., id="deep"),
        pytest.param(" " * 6 * 2**20, 413, None, id="huge"),
    ],
)
def test_a_refusal_names_its_cause_and_stores_nothing(url, body, status, field):
    answer = Caller().send(url, body)
    assert (answer.status_code, RunRequest.objects.count()) == (status, 0)
    assert field is ... or [fault["field"] for fault in answer.json()["errors"]] == ([field] if field else [])


def test_a_cancel_hits_that_run_and_no_other(worker, gate):
    job_of("shop.gate", (held := gate()).params | {"heed_cancel": True}, name="long")
    shop = Caller(options=("--jobs", "long"))
    running, pending, last = (shop.send("/api/v1/jobs/long/runs").json()["url"] for _ in range(3))
    step = in_thread(worker.step)
    held.wait()
    assert [shop.send(f"{url}/cancel").json()["status"] for url in (pending, pending)] == ["canceled"] * 2
    assert shop.get(running).json()["status"] == "executing"
    shop.send(f"{running}/cancel")
    step.result(10)
    held.open()
    worker.drain()
    assert [shop.get(url).json()["status"] for url in (running, last)] == ["canceled", "ended"]
    assert shop.send(f"{last}/cancel").status_code == 409


def test_a_withhold_by_staff_keeps_a_clients_request_until_it_is_released(worker):
    control_job("withhold", "close")
    url = (shop := Caller()).send(RUNS).json()["url"]
    worker.drain()
    assert shop.get(url).json()["status"] == "waiting"
    control_job("release", "close")
    worker.drain()
    assert shop.get(url).json()["status"] == "ended"


def test_an_event_starts_all_that_wait_and_names_the_runs_that_the_client_may_follow():
    shop = Caller()
    first, again = (shop.send(EVENT, {"params": {"amount": 5}, "idempotency_key": "1"}) for _ in range(2))
    assert (first.status_code, first.json(), first.json()["requested"]) == (202, again.json(), 2)
    [followed] = first.json()["runs"]
    run_job("close")
    assert (shop.get(followed["url"]).json()["status"], RunRequest.objects.count()) == ("ended", 2)
    [keyless] = shop.send(EVENT).json()["runs"]
    delete_runs([run_job("close").pk])
    assert shop.get(keyless["url"]).json()["status"] == "ended"


def test_one_client_can_have_kinds_and_jobs_and_one_page_describes_both(client):
    command("staging_token", "Shop", "--kinds", "items")
    Caller(options=("--jobs", "close", "--renew"))
    assert Client.objects.get().grants == {"kinds": ["items"], "jobs": ["close"]}
    assert {"/api/v1/staging/items", "/api/v1/jobs/{name}/runs"} < client.get("/api/v1/openapi.json").json()[
        "paths"
    ].keys()
    for options, message in ((["--jobs", "clsoe"], "no job clsoe"), ([], "--jobs or --events")):
        with pytest.raises(CommandError, match=message):
            command("batch_token", "New", *options)


def test_nobody_gets_a_token_for_a_job_that_they_may_not_run(as_role):
    manager, url = as_role("Finance manager"), "/admin/batchjobs/client/"
    Caller()
    assert "cannot give a client" in manager.post(f"{url}add/", {"name": "Mine", "jobs": ["close"]}).text
    renew = {"action": "renew", "_selected_action": Client.objects.get().pk}
    assert "may do what you may not" in manager.post(url, renew, follow=True).text
    assert "stg_" in as_role("Superuser").post(f"{url}add/", {"name": "Mine", "jobs": ["close"]}, follow=True).text
    assert Client.objects.get(name="Mine").granted("jobs") == ["close"]


WITHOUT_STAGING = """
from tests.settings import *
INSTALLED_APPS = [app for app in INSTALLED_APPS if not app.startswith(("staging", "tests", "batchproject"))]
ROOT_URLCONF = "bare_urls"
"""
BARE_URLS = """
from django.contrib import admin
from django.urls import include, path
urlpatterns = [path("admin/", admin.site.urls), path("", include("batchjobs.urls"))]
"""
VISIT = """
import re, sys
from django.contrib.auth.models import User
from django.test import Client
browser = Client(SERVER_NAME="localhost")
browser.force_login(User.objects.create_superuser("root"))
page = browser.post("/admin/batchjobs/client/add/", {"name": "Portal", "jobs": ["close"]}, follow=True)
token = re.search(r"stg_[^<]+", page.text)[0]
answer = browser.post("/api/v1/jobs/close/runs", {}, "application/json", headers={"Authorization": f"Bearer {token}"})
print(answer.status_code, "staging" in sys.modules)
"""


@pytest.mark.slow
def test_it_works_in_a_project_without_staging(transactional_db, tmp_path):
    (tmp_path / "bare.py").write_text(WITHOUT_STAGING)
    (tmp_path / "bare_urls.py").write_text(BARE_URLS)
    done = manage("shell", "-v", 0, "-c", VISIT, PYTHONPATH=str(tmp_path), DJANGO_SETTINGS_MODULE="bare")
    assert done.stdout == "202 False\n", done.stderr
