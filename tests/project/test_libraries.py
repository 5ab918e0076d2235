"""Where a library does not do what one would assume."""

import io
import json
from datetime import UTC, date, datetime

import pytest
from django.core.exceptions import ValidationError

from batchjobs.api import BatchHeader, Recurrence
from batchjobs.models import BatchJob, Calendar, Dependency
from batchjobs.scheduling.recurrence.calendar import WorkCalendar
from staging.ledger.models import StagedItem, Vendor, VendorTransaction
from tests.builders import command
from tests.processes import manage
from tests.web.sample import url
from tests.web.tabs import Tab


def shell(code, **env):
    done = manage("shell", "-v0", "-c", f"from django.conf import settings; {code}", **env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.slow
def test_a_secret_may_start_with_a_dollar():
    env = {"SECRET_KEY": "$ecret", "METRICS_TOKEN": "$HOME", "DJANGO_SETTINGS_MODULE": "batchproject.settings"}
    assert shell("print(settings.SECRET_KEY, settings.BATCHJOBS['METRICS_TOKEN'])", **env) == "$ecret $HOME"


@pytest.mark.slow
def test_settings_that_extend_ours_may_have_mailers(tmp_path):
    (tmp_path / "mine.py").write_text("from batchproject.settings import *\nMAILERS = {'default': {}}")
    assert shell("print(*settings.MAILERS)", PYTHONPATH=str(tmp_path), DJANGO_SETTINGS_MODULE="mine") == "default"


@pytest.mark.slow
def test_our_gauges_stay_out_of_a_hosts_multiprocess_collector(db, tmp_path):
    ask = "test.Client(HTTP_HOST='localhost').get('/metrics', HTTP_AUTHORIZATION='Bearer for-the-tests')"
    shown = shell(f"from django import test; print({ask}.text)", PROMETHEUS_MULTIPROC_DIR=str(tmp_path))
    assert ("batchjobs_workers 0.0" in shown, list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize(
    ("country", "day", "works"),
    [
        ("MAR", date(2026, 7, 30), False),
        ("MAR", date(2026, 7, 29), True),
        ("CN", date(2025, 10, 11), True),
        ("CN", date(2025, 10, 18), False),
    ],
)
def test_morocco_is_no_month_and_an_official_working_saturday_is_worked(country, day, works):
    assert WorkCalendar(name="A", country=country).is_working(day) == works


@pytest.mark.parametrize(("country", "said"), [("GB", "give a subdivision: ENG"), ("MAY", "No public holidays")])
def test_the_calendars_form_hints_at_regions_and_refuses_a_month(admin_client, country, said):
    assert said in Tab.open(admin_client, url(Calendar, "add")).press("Save", name="A", country=country).text


@pytest.mark.parametrize(
    ("cron", "days"), [("@daily", [3, 4, 5]), ("0 0 * * sat-sun", [3, 4, 10]), ("0 0 * * 6-0", [3, 4, 10])]
)
def test_cron_takes_shorthands_and_a_range_that_ends_on_sunday(cron, days):
    rule = Recurrence(cron=cron, start=datetime(2043, 1, 2, 12, tzinfo=UTC), time_zone="UTC")
    rule.validate()
    assert ([moment.day for moment in rule.preview(3)], "00:00" in rule.describe()) == (days, True)


@pytest.mark.parametrize(("cron", "said"), [("@reboot", "or be one of @hourly"), ("0 0 * * fri-mon", "goes upward")])
def test_a_refused_cron_expression_is_explained(cron, said):
    with pytest.raises(ValidationError, match=said):
        Recurrence(cron=cron).validate()


def test_a_task_with_more_parents_than_a_form_may_have_fields_is_edited_and_keeps_them(admin_client):
    header = BatchHeader("Wide")
    last = header.add_task("shop.noop", caption="Last")
    for _ in range(1100):
        header.add_dependency(last, header.add_task("shop.noop"))
    job = header.save()
    page = url(BatchJob, "task", job.pk, job.tasks.get(caption="Last").pk)
    assert "is saved" in Tab.open(admin_client, page).press("Save task", retries=2).text
    assert Dependency.objects.count() == 1100


@pytest.mark.parametrize(("joined", "status"), [(True, 202), (False, 400)])
def test_a_chunked_request_is_read_if_the_web_server_has_joined_it(db, client, joined, status):
    token = command("staging_token", "T", "--kinds", "items").strip()
    environ = {"wsgi.input": io.BytesIO(json.dumps({"description": "Axle"}).encode()), "wsgi.input_terminated": joined}
    headers = {"Authorization": f"Bearer {token}", "Transfer-Encoding": "chunked"}
    answer = client.generic("POST", "/api/v1/staging/items", headers=headers, **environ)
    assert (answer.status_code, StagedItem.objects.count(), "Content-Length" in answer.text) == (
        status,
        joined,
        not joined,
    )


@pytest.mark.slow(once=True)
def test_more_vendors_are_created_than_a_statement_may_have_parameters(transactional_db, file):
    path = file(*(f"Vendor {n} Ltd,{n // 2},2026-03-02,1,EUR" for n in range(66_000)))

    done = manage("staging_import", "vendor-invoices", path, "--create-vendors", SERVER_SIDE_BINDING="1")
    assert (done.returncode, Vendor.objects.count()) == (0, 66_000), done.stderr
    done = manage("staging_post", "vendor-invoices", "--wait", SERVER_SIDE_BINDING="1")
    assert (done.returncode, VendorTransaction.objects.count()) == (0, 66_000), done.stderr
