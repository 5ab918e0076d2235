"""Making up dates, and the calendar that shows which are missing."""

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from batchjobs.api import After
from batchjobs.jobs.names import find
from batchjobs.models import Alert
from batchjobs.monitoring import calendar
from batchjobs.testing import run_job, run_task
from tests.builders import command
from tests.month_end.jobs import pending
from tests.nights.jobs import days, job, march

CALENDAR = "/admin/batchjobs/batchjob/calendar/?month=2026-03"


@pytest.fixture(autouse=True)
def sunday(clock):
    clock.set("2026-03-01 12:00")


def backfill(name, first, last, *options):
    return command("batch_run", name, "--from", first, "--to", last, *options)


def test_a_backfill_requests_each_due_date_once(clock):
    job("a", "0 22 * * 1-5"), job("b", triggers=[After("a")])
    run_job("a", date="2026-02-24")
    preview = backfill("a", "2026-02-20", "2026-02-25", "--dry-run")
    assert "3 dates to run: 2026-02-20, 2026-02-23, 2026-02-25." in preview
    assert ("“B”" in preview, pending("a")) == (True, [])
    for _ in range(2):
        backfill("a", "2026-02-20", "2026-02-25")
    clock.serve()
    assert days("a") == days("b") == [24, 20, 23, 25]
    run_task("batchjobs.clean_up", params={"days": 0})
    assert backfill("a", "2026-02-20", "2026-02-25", "--json")["dates"] == []
    assert len(backfill("a", "2026-02-20", "2026-02-25", "--redo", "--json")["dates"]) == 4


@pytest.mark.parametrize(("on_error", "order"), [("continue", [1, 26, 27]), ("hold", [26, 27, 1])])
def test_a_backfill_gives_way_to_tonight_unless_the_job_holds_its_order(clock, on_error, order):
    job("a", "0 22 * * *", on_error=on_error)
    backfill("a", "2026-02-26", "2026-02-27")
    clock.serve("2026-03-01 22:01")
    assert days("a") == order


@pytest.mark.parametrize(
    ("first", "last", "refusal"), [("2010-01-01", "2020-02-18", "3,700"), ("2026-02-02", "2026-02-01", "lies before")]
)
def test_a_backfill_that_makes_no_sense_is_refused(first, last, refusal):
    with pytest.raises(CommandError, match=refusal):
        backfill(job("a").name, first, last)
    assert len(backfill("a", "2010-01-01", "2020-02-17", "--dry-run", "--json")["dates"]) == 3700


def test_the_alert_about_missed_nights_leads_to_their_backfill(clock, tab_of, member):
    job("a", "0 22 * * *", owner=member("Batch operator")), job("b", triggers=[After("a")])
    clock.serve("2026-03-04 12:00")
    alert = tab_of("Batch operator")(f"/admin/batchjobs/alert/{Alert.objects.get().pk}/change/")
    [offer] = [link for link in alert.links() + [alert.url] if "/backfill/" in link][:1]
    question = tab_of("Batch operator")(offer).press("Preview")
    assert "2 dates to run: 2026-03-01 to 2026-03-02." in question.text
    assert "“B”" in question.text
    question.press("Backfill"), question.press("Backfill")
    clock.serve()
    assert days("b") == [3, 1, 2]


def test_the_calendar_shows_each_dates_state_and_leads_to_its_repair(clock, broken, tab_of):
    broken.add(("a", march(3)))
    job("a", "0 22 * * 1-5"), job("b", triggers=[After("a")])
    clock.serve_until("2026-03-04 12:00")
    clock.serve("2026-03-06 12:00")
    rows = calendar.rows_of([find("a"), find("b")], march(1))
    assert [[cell.state for cell in row.cells[:7]] for row in rows] == [
        ["not_due", "ended", "failed", "missed", "ended", "waiting", "not_due"],
        ["not_due", "ended", "waiting", "missed", "ended", "waiting", "not_due"],
    ]
    page = tab_of("Batch operator")(CALENDAR)
    assert any(link.endswith(f"/run/{find('a').runs.get(status='error').pk}/change/") for link in page.links())
    [offer] = [link for link in page.links() if link.endswith(f"/{find('a').pk}/run/?date=2026-03-04")]
    tab_of("Batch operator")(offer).press("Run now")
    clock.serve()
    assert days("b") == [2, 5, 4]
    assert not any("/run/?date" in link for link in tab_of("Auditor")(CALENDAR).links())


def test_the_calendar_takes_a_fixed_number_of_statements(clock, admin_client):
    statements = []
    for names in ("a", "bcdefg"):
        for name in names:
            job(name, "0 22 * * *"), job(f"after-{name}", triggers=[After(name)])
            run_job(name, date=march(1))
        admin_client.get(CALENDAR)
        with CaptureQueriesContext(connection) as captured:
            admin_client.get(CALENDAR)
        statements.append(len(captured))
    assert statements[0] == statements[1]
