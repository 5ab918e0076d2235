"""Mail, and what is common to all that the outbox sends."""

import time
from datetime import timedelta
from itertools import pairwise

import pytest
from django.contrib.auth.models import User
from django.db.models.functions import Now

from batchjobs.alerts import backlog, outbox
from batchjobs.alerts import webhooks as saving
from batchjobs.alerts.channels import answer
from batchjobs.alerts.raising import raise_alert
from batchjobs.api import Alerts, BatchHeader
from batchjobs.models import Alert, AlertRule, Delivery, ReceiverState
from batchjobs.server import courier
from batchjobs.testing import run_job
from tests.processes import until

pytestmark = pytest.mark.django_db


def alert(name, number=0):
    user, _ = User.objects.get_or_create(username=name, email=f"{name}@example.com")
    raise_alert([AlertRule(user=user, email=True)], f"test {number}", subject="Look", kind="error")


def mails():
    return list(Delivery.objects.filter(channel="mail").order_by("pk").values_list("status", flat=True))


@pytest.fixture
def couriers(transactional_db):
    started = []
    yield lambda: started.append(courier.Courier()) or started[-1].start()
    for one in started:
        one.end(5, stay_for_retries=False)


def test_a_mail_waits_for_its_server_and_links_to_the_run(smtp, settings):
    settings.CSRF_TRUSTED_ORIGINS = ["https://*.example.org", "https://erp.example.com"]
    header = BatchHeader("Month\nend", owner=User.objects.create(username="ann", email="ann@example.com"))
    header.add_task("shop.noop")
    header.alerts = Alerts(ended=True, email=True)
    run = run_job(header.save())
    assert (run.status, mails()) == ("ended", ["pending"])
    smtp.start()
    Delivery.objects.update(due_at=Now())
    ReceiverState.objects.all().delete()
    outbox.send_due(["mail"])
    [envelope] = smtp.received
    assert (envelope.rcpt_tos, mails()) == (["ann@example.com"], ["delivered"])
    for shown in ("“Month end” ended", f"https://erp.example.com/admin/batchjobs/run/{run.pk}/change/"):
        assert shown in envelope.content.decode()


def test_only_a_permanent_refusal_is_final_and_a_silent_server_times_out(smtp, monkeypatch):
    monkeypatch.setattr(answer, "TIMEOUT_SECONDS", 0.3)
    smtp.start()
    for name in ("gone", "full", "silent", "ann"):
        alert(name)
    outbox.send_due(["mail"])
    assert mails() == ["given_up", "pending", "pending", "delivered"]
    User.objects.filter(username="gone").update(email="back@example.com")
    outbox.resend(Delivery.objects.filter(status="given_up"))
    outbox.send_due(["mail"])
    assert smtp.received[-1].rcpt_tos == ["back@example.com"]


def test_recipients_that_hang_or_are_refused_delay_no_other(smtp, couriers, monkeypatch):
    monkeypatch.setattr(answer, "TIMEOUT_SECONDS", 3)
    smtp.start()
    for number in range(4):
        alert(f"silent{number}"), alert("full", number)
    alert("ann")
    couriers()
    until(lambda: smtp.received)
    assert not Delivery.objects.filter(receiver__startswith="silent").exclude(answer="").exists()


def test_an_answer_that_drips_is_cut_off(webhooks, receiver, couriers, monkeypatch):
    monkeypatch.setattr(courier, "LONGEST_TRY_SECONDS", 0.2)
    webhooks(ops=receiver.settings("alert"))
    receiver.answers = ["drip", 500]
    alert("ann")
    couriers()
    until(lambda: len(receiver.requests) > 1, 2.5)


@pytest.mark.slow
def test_two_servers_send_slack_one_message_a_second(webhooks, receiver, couriers):
    webhooks(room={"url": receiver.url, "events": ["alert"], "format": "slack"})
    for number in range(4):
        alert("ann", number)
    couriers(), couriers()
    until(lambda: len(receiver.accepted) == 4)
    time.sleep(1.2)
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(receiver.arrivals)]
    assert (len(gaps), min(gaps) >= 1) == (3, True)


def test_a_backlog_shows_at_home_in_a_gauge_and_by_an_alert_to_the_others(
    webhooks, receiver, new_receiver, admin_client
):
    webhooks(dead=receiver.settings("alert"), other=new_receiver().settings("alert"))
    receiver.close()
    for number in range(3):
        saving.save([saving.receivers()["dead"]], "test", "A test", {}, about=str(number))
    outbox.send_due(["webhook"])
    backlog.alert_on_stuck()
    assert not Alert.objects.exists()
    Delivery.objects.update(queued_at=Now() - timedelta(minutes=11))
    assert "Webhooks for dead are not getting through" in admin_client.get("/admin/").text
    for _ in range(2):
        backlog.alert_on_stuck()
    assert ("3 messages" in Alert.objects.get().message, "refused" in Alert.objects.get().message) == (True, True)
    assert Delivery.objects.get(channel="webhook", type="alert").receiver == "other"
    gauges = admin_client.get("/metrics", headers={"Authorization": "Bearer for-the-tests"}).text
    assert 'batchjobs_outbox_pending{channel="webhook",receiver="dead"} 3.0' in gauges


def test_a_copy_sends_nothing_and_says_so(settings, webhooks, receiver, mailoutbox, admin_client):
    webhooks(ops=receiver.settings("alert"))
    settings.BATCHJOBS = settings.BATCHJOBS | {"COPY": True}
    alert("ann")
    outbox.send_due(["mail", "signal", "webhook"])
    assert (mailoutbox, receiver.requests, Delivery.objects.filter(status="given_up").count()) == ([], [], 3)
    assert "This system is a copy" in admin_client.get("/admin/").text
