"""The one way to write a job: what it keeps, what it refuses, and what it records."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from batchjobs.api import Alerts, BatchHeader, Recurrence
from batchjobs.jobs.controlling import controls
from batchjobs.jobs.defining import editing
from batchjobs.jobs.defining.definition import new_task_ids
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.models import BatchGroup, BatchJob
from batchjobs.testing import run_job
from staging.testing import post_rows
from tests.builders import invoice, job_of, staged

pytestmark = pytest.mark.django_db


@pytest.fixture
def ann():
    return User.objects.create(username="ann")


def history(job):
    return list(job.events.order_by("pk").values_list("action", "actor", "detail"))


def add_task_as_staff(job, caption):
    with editing.changing(job.pk, by=Actor.program("bob")) as definition:
        [task] = definition.tasks.values()
        definition.tasks[new_task_ids(1)[0]] = task | {"caption": caption}


@pytest.mark.parametrize("owner_has_one", [False, True])
def test_an_alert_for_everyone_stays_so_through_a_load_and_save(ann, owner_has_one):
    header = BatchHeader.load(job_of("shop.noop", owner=ann).pk)
    header.alerts = [Alerts(everyone=True), Alerts(ended=True)] if owner_has_one else Alerts(everyone=True)
    job = header.save()
    rules = list(job.alert_rules.order_by("pk").values())
    loaded = BatchHeader.load(job.pk)
    loaded.caption = "Renamed"
    loaded.save()
    assert (rules[0]["user_id"], list(job.alert_rules.order_by("pk").values())) == (None, rules)


def test_a_stale_save_is_refused_and_deletes_nothing():
    header = BatchHeader.load((job := job_of("shop.noop")).pk)
    add_task_as_staff(job, "Added since")
    header.caption = "Renamed"
    with pytest.raises(ValidationError, match="Load it again"):
        header.save()
    assert (job.tasks.count(), BatchJob.objects.get().caption) == (2, "A job")


def test_a_run_or_a_control_makes_no_header_stale():
    header = BatchHeader.load((job := job_of("shop.noop")).pk)
    controls.withhold(job.pk, by=PROGRAM)
    run_job(job)
    header.caption = "Renamed"
    assert header.save().caption == "Renamed"


def test_a_header_can_be_saved_again_whatever_it_holds_and_after_a_rollback(ann):
    berlin = ZoneInfo("Europe/Berlin")
    header = BatchHeader("Odd", start=datetime(2047, 10, 27, 2, 30, fold=1, tzinfo=berlin), owner=ann)
    header.add_task("shop.mark", params={"text": [1.5, 1e23, ("a", None)]}, timeout=0.25)
    header.recurrence = Recurrence(unit="day", start=datetime(2047, 3, 31, 2, 30, tzinfo=berlin), time_zone=berlin)
    header.alerts = Alerts(late_after=1.5)
    header.save()
    with transaction.atomic():
        header.add_task("shop.noop")
        header.save()
        transaction.set_rollback(True)
    assert header.save().tasks.count() == 2


def test_each_change_is_recorded_with_who_made_it_and_no_change_is_not(ann):
    header = BatchHeader("Nightly")
    first, second = header.add_task("shop.noop", caption="First"), header.add_task("shop.noop", caption="Second")
    header.alerts = Alerts(user=ann)
    job = header.save(by=ann)
    header.save()
    header.priority, header.alerts, first.retries = "high", None, 2
    header.remove_task(second)
    header.add_dependency(header.add_task("shop.mark"), first)
    header.save(by="a script")
    assert history(job) == [
        ("created", "ann", ""),
        (
            "changed",
            "a script",
            "Priority: none → High. Removed the alerts for ann. Changed the task “First”. Removed the task “Second”. "
            "Added the task “Mark”. Added the dependency of “Mark” on “First”.",
        ),
    ]


def test_tasks_keep_their_ids_through_a_save():
    job = job_of("shop.mark")
    header, before = BatchHeader.load(job.pk), job.tasks.get().pk
    header.tasks[0].params["text"] = "changed"
    header.save()
    assert job.tasks.values_list("pk", "params").get() == (before, {"text": "changed"})


def test_a_copy_is_recorded_on_both_jobs():
    copy = editing.copy((job := job_of("shop.noop")).pk, by=Actor.program("ann"))
    assert (history(job)[-1], history(copy)) == (
        ("copy", "ann", f"To job {copy.pk}."),
        [("created", "ann", f"As a copy of job {job.pk}.")],
    )


@pytest.mark.parametrize("operation", [editing.copy, editing.delete, controls.withhold, controls.run])
def test_an_operation_checks_its_users_permission(ann, operation):
    with pytest.raises(PermissionDenied):
        operation(job_of("shop.noop").pk, by=Actor.of(ann))


def test_an_abort_checks_its_users_permission(ann):
    with pytest.raises(PermissionDenied):
        controls.abort(run_job(job_of("shop.noop")).tasks.get().pk, by=Actor.of(ann))


def test_a_refusal_that_comes_late_in_a_save_stores_nothing():
    header = BatchHeader("Too late", group="new", start=timezone.now() + timedelta(days=9))
    header.add_task("shop.noop")
    header.recurrence = Recurrence(unit="day", until=timezone.now() + timedelta(days=1))
    with pytest.raises(ValidationError, match="never fires"):
        header.save()
    assert not (BatchJob.objects.exists() or BatchGroup.objects.exists())


@pytest.mark.parametrize(
    "work", [lambda job_id: controls.cancel(job_id, by=PROGRAM), run_job, lambda job_id: post_rows("vendor-invoices")]
)
def test_the_callers_planner_settings_are_left_as_they_were(work, vendor):
    staged(invoice())
    db.execute("SET LOCAL enable_bitmapscan = off")
    planner = "SELECT name, setting FROM pg_settings WHERE category LIKE 'Query Tuning%' ORDER BY name"
    before = db.fetch(planner)
    work(job_of("shop.noop").pk)
    assert db.fetch(planner) == before
