"""What the clean-up leaves, and the page that shows what takes the space."""

from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.utils import timezone

from batchjobs.api import After, Alerts, OnEvent, control_job, raise_event, run_job_now
from batchjobs.models import AuditEntry, BatchJob
from batchjobs.monitoring import space
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.tasks.history import clean_up
from batchjobs.testing import run_job, run_task
from tests.builders import job_of
from tests.month_end.jobs import named
from tests.shop.batch_tasks import give, mark

OURS = [
    model
    for label in ("batchjobs", "staging")
    for model in apps.get_app_config(label).get_models()
    if not model._meta.proxy
]


def test_every_table_says_what_bounds_it():
    assert set(OURS) - {model for store in space.stores() for model in store.models} == set()


@pytest.mark.parametrize(("keep_days", "days", "left"), [(3650, 0, 1), (7, 90, 0), (None, 90, 1), (None, 7, 0)])
def test_a_jobs_own_days_decide_for_its_runs(clock, keep_days, days, left):
    jobs = [
        named("a", keep_days=keep_days),
        job_of("shop.noop", keep_days=keep_days),
        mark.enqueue(keep_days=keep_days),
    ]
    for job in jobs:
        run_job(job)
    clock.set(timezone.now() + timedelta(days=30))
    run_task(clean_up.TASK, params={"days": days})
    assert ([job.runs.count() for job in jobs], BatchJob.objects.count()) == ([left] * 3, 2 + 2 * left)


def test_a_steady_load_reaches_a_steady_size(clock, admin_user):
    named("source", "shop.chatter", triggers=[OnEvent("go")], alerts=Alerts(ended=True), owner=admin_user)
    named("follower", "shop.call_later", {"job": "called"}, triggers=[After("source")]), named("called")
    named("clean", clean_up.TASK, {"days": 1})
    start, sizes = timezone.now(), []
    for day in range(6):
        clock.set(start + timedelta(days=day, minutes=day))
        raise_event("go"), run_job_now("source"), job_of("shop.spawn", {"children": [["shop.noop", {}]]})
        give.enqueue({"value": 1, "file": "a.txt"}, unique_key="k"), mark.enqueue({"fail": True})
        control_job("cancel", job_of("shop.noop"))
        clock.serve(), run_job("clean")
        counts = {model.__name__: model.objects.count() for model in OURS}
        sizes.append(counts | {"AuditEntry": AuditEntry.objects.filter(is_routine=True).count()})
    assert (sizes[3], broken_guarantees()) == (sizes[5], [])


def test_the_page_works_out_what_would_be_freed_and_schedules_it_once(tab_of, member):
    run_job(job_of("shop.noop"))
    page = "/admin/batchjobs/batchjob/space/"
    assert tab_of("Auditor")(page).status == 403
    member("Batch operator").user_permissions.add(Permission.objects.get(codename="clean_up_history"))
    assert "about 0 bytes" in tab_of("Batch operator")(page).text.replace("\xa0", " ")
    assert "about 0 bytes" not in tab_of("Batch operator")(f"{page}?days=0").text.replace("\xa0", " ")
    stale = tab_of("Batch operator")(f"{page}?days=45")
    tab_of("Batch operator")(f"{page}?days=30").press("Schedule it daily"), stale.press("Schedule it daily")
    tab_of("Batch operator")(f"{page}?days=60").press("Change its days")
    assert clean_up.scheduled().get().params == {"days": 60}
