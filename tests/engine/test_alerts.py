import socket

import pytest
from aiosmtpd.controller import Controller
from django.contrib.auth.models import User
from django.db import connection

from batchjobs.api import Alerts, BatchHeader, alert_raised
from batchjobs.engine import deliver, prune
from batchjobs.models import Alert
from batchjobs.testing import run_job
from tests.processes import finished, until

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
    assert prune.prune_runs(prune.unwanted_runs(), limit=10) == 1
    assert list(Alert.objects.values_list("user__username", "kind")) == [("ann", "ended")] * 2


def test_the_signal_fires_once_and_a_broken_receiver_harms_nothing():
    heard = []

    def receiver(alert, **kwargs):
        heard.append(alert.message)
        connection.cursor().execute("SELECT no_such_column")

    alert_raised.connect(receiver)
    try:
        run_job(alerting(Alerts(), fail=True))
        deliver.send_signals()
    finally:
        alert_raised.disconnect(receiver)
    assert heard == ["Mark: ValueError: done failed"]


def test_a_pop_up_is_shown_once(admin_client, admin_user):
    run_job(alerting(Alerts(popup=True), fail=True, owner=admin_user))
    assert "ended in Error" in admin_client.get("/admin/auth/group/").text
    assert "ended in Error" not in admin_client.get("/admin/auth/group/").text


def test_a_mail_server_that_is_down_delays_the_mail_and_harms_no_job(servers):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(envelope)
            return "250 OK"

    servers.start(threads=1, EMAIL_URL=f"smtp://127.0.0.1:{port}")
    owner = User.objects.create(username="ann", email="ann@example.com")
    assert finished(alerting(Alerts(ended=True, email=True), owner=owner)).status == "ended"
    until(lambda: Alert.objects.get().email_problem)
    smtp = Controller(Inbox(), hostname="127.0.0.1", port=port)
    smtp.start()
    try:
        until(lambda: Alert.objects.get().email_due is None)
    finally:
        smtp.stop()
    assert [envelope.rcpt_tos for envelope in received] == [["ann@example.com"]]
    assert "“Month end” ended" in received[0].content.decode()
