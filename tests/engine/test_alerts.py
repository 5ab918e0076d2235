from datetime import timedelta
from unittest.mock import patch

import django
import pytest
import time_machine
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import F
from django.utils import timezone

from batchjobs.alerts import outbox, raising
from batchjobs.api import Alerts, BatchHeader, alert_raised
from batchjobs.engine.claiming.claimer import Claimer
from batchjobs.engine.starting.due_jobs import start_job
from batchjobs.models import Alert, BatchJob, Run, TaskRun
from batchjobs.tasks.history.choosing import unwanted_runs
from batchjobs.tasks.history.runs import prune_runs
from batchjobs.testing import run_job
from tests.shop.batch_tasks import give, mark

pytestmark = pytest.mark.django_db


def alerting(alerts, *, fail=False, **header):
    built = BatchHeader("Month\nend", **header)
    built.add_task("shop.mark", params={"fail": fail})
    built.alerts = alerts
    return built.save()


def test_each_user_gets_what_they_asked_for_whatever_the_history_setting():
    ann, bob = (User.objects.create(username=name) for name in ("ann", "bob"))
    job = alerting([Alerts(ended=True, user=ann), Alerts(user=bob)], history="errors_only")
    run_job(job)
    run_job(job)
    assert prune_runs(unwanted_runs(), limit=10) == 1
    assert list(Alert.objects.values_list("user__username", "kind")) == [("ann", "ended")] * 2


def test_the_signal_fires_once_and_a_broken_receiver_harms_nothing():
    heard = []

    def receiver(alert, **kwargs):
        heard.append(alert.message)
        connection.cursor().execute("SELECT no_such_column")

    alert_raised.connect(receiver)
    try:
        run_job(alerting(Alerts(), fail=True))
        outbox.send_due(["signal"])
    finally:
        alert_raised.disconnect(receiver)
    assert heard == ["Mark: ValueError: done failed"]


def test_a_pop_up_is_shown_once(admin_client, admin_user):
    run_job(alerting(Alerts(popup=True), fail=True, owner=admin_user))
    assert "ended in Error" in admin_client.get("/admin/auth/group/").text
    assert "ended in Error" not in admin_client.get("/admin/auth/group/").text


def test_failures_of_an_enqueued_task_alert_once_for_a_burst(mailoutbox, settings):
    settings.ADMINS = ["ops@example.com"] if django.VERSION >= (6,) else [("Ops", "ops@example.com")]
    for job in [mark.enqueue({"fail": True}) for _ in range(3)] + [give.enqueue({"value": 1, "fail": True})]:
        run_job(job)
    assert [mail.subject for mail in mailoutbox] == [
        f"An enqueued job of “{task}” ended in Error" for task in ("Mark", "Give")
    ]
    assert Alert.objects.count() == 2
    with time_machine.travel(timezone.now() + timedelta(hours=2)), patch("batchjobs.kit.db.now", timezone.now):
        run_job(mark.enqueue({"fail": True}))
    assert Alert.objects.count() == 3


@pytest.mark.parametrize(("kind", "started"), [("late", False), ("long", True)])
def test_late_and_long_alerts_are_raised_once_and_only_when_the_time_has_passed(kind, started):
    job = alerting(Alerts(late_after=3600, long_after=3600))
    if started:
        start_job(job.pk, timezone.now())
        Claimer(0, "", 0, 0).claim_task(TaskRun.objects.get())
    raising.raise_overdue()
    assert not Alert.objects.exists()
    BatchJob.objects.update(due_at=F("due_at") - timedelta(hours=2))
    Run.objects.update(started_at=F("started_at") - timedelta(hours=2))
    for _ in range(2):
        raising.raise_overdue()
    assert Alert.objects.get().kind == kind
