import json
import ssl
import time
from datetime import timedelta

import pytest
import trustme
from django.db import transaction
from django.utils import timezone
from django.utils.http import http_date
from django.views.debug import ExceptionReporter
from standardwebhooks import Webhook

from batchjobs.alerts import outbox, raising
from batchjobs.alerts.channels import answer as answers
from batchjobs.alerts.webhooks import hide_addresses
from batchjobs.api import Alerts, BatchHeader, control_job
from batchjobs.checks import check_settings
from batchjobs.models import Alert, Client, Delivery, ReceiverState, Run
from batchjobs.testing import run_job
from staging.posting import senders
from staging.testing import post_rows
from tests.builders import command, invoice, job_of, staged
from tests.outside.receivers import SECRET
from tests.processes import finished, until
from tests.shop.batch_tasks import noop

pytestmark = pytest.mark.django_db
LIST = "/admin/batchjobs/delivery/"


def send():
    Delivery.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    ReceiverState.objects.update(paused_until=timezone.now() - timedelta(seconds=1))
    outbox.send_due(["webhook"])


def test_a_run_is_reported_with_its_results_or_reasons(webhooks, receiver, new_receiver):
    choosy = new_receiver()
    webhooks(
        ops=receiver.settings("run.ended", "run.error"), choosy=choosy.settings("run.ended", "run.error", jobs=["good"])
    )
    good = run_job(job_of("shop.give", {"value": {"total": "9.50"}, "file": "a.csv"}, name="good"))
    run_job(job_of("shop.mark", {"fail": True}))
    send()
    ended, failed = receiver.messages()
    assert (ended["type"], ended["data"]["run"], ended["data"]["files"]) == ("run.ended", good.pk, ["a.csv"])
    assert ended["data"]["tasks"][0]["result"] == {"total": "9.50"}
    assert (failed["type"], failed["data"]["tasks"][0]["reason"]) == ("run.error", "ValueError: done failed")
    assert [message["data"] for message in choosy.messages()] == [ended["data"]]


def test_an_enqueued_job_is_reported_too(webhooks, receiver, worker):
    webhooks(ops=receiver.settings("run.ended"))
    job = noop.enqueue()
    worker.drain()
    assert Delivery.objects.get().data["job"]["id"] == job.pk


def test_it_is_saved_only_with_what_it_reports(webhooks, receiver):
    webhooks(ops=receiver.settings("run.ended"))
    with transaction.atomic():
        run_job(job_of(noop))
        assert Delivery.objects.count() == 1
        transaction.set_rollback(True)
    assert not Delivery.objects.exists()


def test_an_alert_is_reported_once_however_many_get_it_and_however_often_it_is_found(webhooks, receiver, member):
    webhooks(ops=receiver.settings("alert"))
    header = BatchHeader("Late", start=timezone.now() - timedelta(hours=1))
    header.add_task(noop)
    header.alerts = [Alerts(late_after=1, user=member(role)) for role in ("Finance", "Auditor")]
    header.save()
    for _ in range(2):
        raising.raise_overdue()
    send()
    assert (Alert.objects.count(), [message["data"]["kind"] for message in receiver.messages()]) == (2, ["late"])


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (500, "HTTP 500."),
        (307, "Redirects are not followed"),
        ("hang", "No answer within"),
    ],
)
def test_a_failure_is_tried_again_with_the_same_id(webhooks, receiver, monkeypatch, caplog, answer, words):
    monkeypatch.setattr(answers, "TIMEOUT_SECONDS", 0.3)
    webhooks(ops=receiver.settings("run.ended"))
    receiver.answers = [answer]
    run_job(job_of(noop))
    send()
    assert (words in Delivery.objects.get().answer, len(receiver.requests)) == (True, 1)
    monkeypatch.undo()
    send()
    assert len({(headers["webhook-id"], body) for headers, body in receiver.requests}) == len(receiver.messages()) == 1
    assert "ops" in caplog.text and "hidden" not in caplog.text


def test_after_a_day_it_is_given_up_with_an_alert_that_raises_no_webhook(webhooks, receiver):
    webhooks(ops=receiver.settings("run.ended", "alert"))
    receiver.close()
    run_job(job_of(noop))
    Delivery.objects.update(tries=30, failing_since=timezone.now() - timedelta(hours=23))
    send()
    assert (
        timedelta(minutes=40) < Delivery.objects.get(status="pending").due_at - timezone.now() < timedelta(minutes=80)
    )
    Delivery.objects.update(failing_since=timezone.now() - timedelta(hours=25))
    send()
    assert (Delivery.objects.get(channel="webhook").status, "Connection refused" in Alert.objects.get().message) == (
        "given_up",
        True,
    )


@pytest.mark.parametrize(
    ("answer", "least", "most"), [((429, "120"), 115, 120), ((503, "date"), 290, 300), (429, 8, 10)]
)
def test_a_receiver_that_asks_for_a_pause_is_sent_nothing_meanwhile(webhooks, receiver, answer, least, most):
    webhooks(ops=receiver.settings("run.ended"))
    receiver.answers = [(503, http_date(time.time() + 300)) if answer == (503, "date") else answer]
    for _ in range(2):
        run_job(job_of(noop))
        outbox.send_due(["webhook"])
    assert (len(receiver.requests), least < outbox.queues()[0].due_in <= most) == (1, True)


def test_after_410_nothing_is_sent_until_someone_resends(webhooks, receiver):
    webhooks(ops=receiver.settings("run.ended", "alert"))
    receiver.answers = [410]
    for _ in range(3):
        run_job(job_of(noop))
        send()
    given_up = Delivery.objects.filter(status="given_up")
    assert (len(receiver.requests), given_up.count()) == (1, 3)
    assert Alert.objects.get().subject == "Webhooks for ops have been stopped"
    outbox.resend(given_up)
    send()
    assert len(receiver.messages()) == 3


def test_during_a_rotation_either_secret_verifies(webhooks, receiver):
    webhooks(ops=receiver.settings("run.ended", secret=[new := "whsec_" + "B" * 32, SECRET]))
    run_job(job_of(noop))
    send()
    [(headers, body)] = receiver.accepted
    assert (check_settings(), [Webhook(new).verify(body, headers)]) == ([], receiver.messages())


def test_https_is_verified(webhooks, new_receiver, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    webhooks(ops=(receiver := new_receiver(tls=tls)).settings("run.ended"))
    run_job(job_of(noop))
    send()
    assert "CERTIFICATE_VERIFY_FAILED" in Delivery.objects.get().answer
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    send()
    assert len(receiver.messages()) == 1


def test_the_environments_proxy_is_used(webhooks, receiver, new_receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", (proxy := new_receiver()).url.partition("/hidden")[0])
    monkeypatch.setenv("no_proxy", "")
    webhooks(ops=receiver.settings("run.ended"))
    run_job(job_of(noop))
    send()
    assert (receiver.requests, [path for _, path in proxy.arrivals]) == ([], [receiver.url])


def test_a_large_run_is_cut_down_and_keeps_its_failures(webhooks, receiver):
    webhooks(ops=receiver.settings("run.error"))
    children = [["shop.give", {"value": "x" * 9000}]] * 3 + [["shop.mark", {"text": "é" * 2000, "fail": True}]] * 4
    run_job(job_of("shop.spawn", {"children": children}))
    send()
    data = receiver.messages()[0]["data"]
    assert (len(receiver.accepted[0][1]) < 20_000, data["is_cut_short"], data["tasks"][0]["status"]) == (
        True,
        True,
        "error",
    )


def test_what_happens_again_after_a_restore_has_its_old_id_and_what_is_new_has_not(webhooks, receiver):
    webhooks(ops=receiver.settings("run.error", "alert"))
    header = BatchHeader("Failing")
    header.add_task("shop.mark", params={"fail": True})
    header.alerts = Alerts()
    job, ids = header.save(), []
    for _ in range(2):
        with transaction.atomic():
            run_job(job)
            control_job("resume", job.pk)
            run_job(job)
            ids.append(set(Delivery.objects.filter(channel="webhook").values_list("message_id", flat=True)))
            transaction.set_rollback(True)
    assert (ids[0], len(ids[0])) == (ids[1], 4)


def test_in_slack_users_text_stays_text(webhooks, receiver):
    webhooks(room={"url": receiver.url, "events": ["run.error"], "format": "slack"})
    run_job(job_of("shop.mark", {"text": "<!channel> & <http://a|b>", "fail": True}))
    send()
    [message] = receiver.texts()
    assert message["mrkdwn"] is False
    assert message["text"].endswith("&lt;!channel&gt; &amp; &lt;http://a|b&gt; failed")


def test_a_client_hears_of_its_own_rows_in_sets(webhooks, receiver, client, vendor, monkeypatch):
    def send_rows(name, *rows):
        token = command("staging_token", name, "--kinds", "vendor-invoices").strip()
        common = {"vendor": "V1", "invoice_date": "2026-03-02", "amount": "1", "currency": "EUR"}
        body = [common | row | {"idempotency_key": row["invoice_number"]} for row in rows]
        headers = {"Authorization": f"Bearer {token}"}
        assert (
            client.post("/api/v1/staging/vendor-invoices", body, "application/json", headers=headers).status_code == 202
        )

    monkeypatch.setattr(senders, "ROWS_IN_A_WEBHOOK", 2)
    webhooks(shop=receiver.settings("row.processed", "row.error", client="Shop"))
    good = [{"invoice_number": number} for number in "ABC"]
    send_rows("Shop", *good, {"invoice_number": "D", "vendor": "V9"}, {"invoice_number": "E", "currency": "XYZ"})
    send_rows("Other", {"invoice_number": "F"})
    staged(invoice("G"))
    command("staging_post", "vendor-invoices", "--dry-run")
    post_rows("vendor-invoices")
    send()
    heard = [
        (
            message["type"],
            [(row["idempotency_key"], *(each["code"] for each in row["errors"])) for row in message["data"]["rows"]],
        )
        for message in receiver.messages()
    ]
    assert heard == [
        ("row.error", [("E", "INVALID_VALUE")]),
        ("row.processed", [("A",), ("B",)]),
        ("row.processed", [("C",)]),
        ("row.error", [("D", "VENDOR_NOT_FOUND")]),
    ]


def test_an_operator_sends_a_test_and_resends_it_and_sees_no_secret(webhooks, receiver, as_role):
    webhooks(ops=receiver.settings("alert"))
    operator, auditor = as_role("Batch operator"), as_role("Auditor")
    page = operator.post(f"{LIST}test/", {"receiver": "ops"})["Location"]
    send()
    resend = f"{LIST}{Delivery.objects.get().pk}/resend/"
    assert [auditor.post(url, {"receiver": "ops"}).status_code for url in (resend, f"{LIST}test/")] == [403, 403]
    operator.post(resend)
    send()
    assert [message["type"] for message in receiver.messages()] == ["test", "test"]
    shown = operator.get(LIST).text + operator.get(page).text
    assert "HTTP 204" in shown and "hidden-path" not in shown and SECRET[6:] not in shown


@pytest.mark.parametrize(
    ("wrong", "hint"),
    [
        ({"url": "ftp://127.0.0.1/hidden"}, "must begin with"),
        ({"url": "http://me:hidden@127.0.0.1/"}, "name no user"),
        ({"url": "http://127.0.0.1:hidden/"}, "must begin with"),
        ({"secret": "whsec_hidden!"}, "base64"),
        ({"secret": ""}, "base64"),
        ({"secret": "whsec_" + "A" * 28}, "24 or more"),
        ({"secret": [SECRET, 7]}, "a list of two"),
        ({"events": ["run.failed"]}, "run.error"),
        ({"events": ["row.error"]}, "Say which"),
        ({"format": "xml"}, "json or slack"),
        ({"sercet": "hidden"}, "It may have"),
    ],
)
def test_a_check_names_a_wrong_setting_without_quoting_it(webhooks, wrong, hint):
    webhooks(ops=(right := {"url": "http://127.0.0.1/", "secret": SECRET, "events": ["alert"]}))
    assert check_settings() == []
    webhooks(ops=right | wrong)
    [error] = check_settings()
    assert hint in error.hint and "hidden" not in str(error)


def test_djangos_error_report_shows_neither_address_nor_secret(webhooks, receiver):
    webhooks(ops=receiver.settings("alert"))
    hide_addresses()
    report = ExceptionReporter(None, None, None, None)
    shown = report.get_traceback_html() + report.get_traceback_text()
    assert "WEBHOOKS" in shown and "hidden-path" not in shown and SECRET not in shown


def test_a_client_that_a_receiver_names_cannot_be_renamed(webhooks, receiver, admin_client):
    webhooks(shop=receiver.settings("row.error", client="Shop"))
    command("staging_token", "Shop", "--kinds", "items")
    page = f"/admin/batchjobs/client/{Client.objects.get().pk}/change/"
    assert "Change the settings first" in admin_client.post(page, {"name": "Store", "kinds": ["items"]}).text


def test_receivers_that_hang_hold_up_neither_work_nor_another_receiver(servers, new_receiver):
    *stuck, sound = receivers = [new_receiver() for _ in range(3)]
    for one in stuck:
        one.answers = ["hang"] * 10
    servers.start(
        threads=1, WEBHOOKS=json.dumps({str(n): one.settings("run.ended") for n, one in enumerate(receivers)})
    )
    finished(noop.enqueue())
    until(lambda: all(one.requests for one in receivers))
    finished(noop.enqueue())
    until(lambda: len(sound.messages()) == 2)
    assert (Run.objects.count(), Delivery.objects.filter(answer__startswith="No answer").count()) == (2, 0)


def test_a_burst_sends_what_is_due_and_its_first_retries(servers, receiver):
    receiver.answers = [503]
    noop.enqueue()
    servers.burst(threads=1, WEBHOOKS=json.dumps({"ops": receiver.settings("run.ended")}))
    assert len(receiver.messages()) == 1
