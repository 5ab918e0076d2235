"""Taking saved webhooks to their receivers, signed as Standard Webhooks says. A batch server's threads do this."""

import hmac
import json
import logging
import socket
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta
from html import escape
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from batchjobs.alerts.raising import raise_alert
from batchjobs.alerts.webhooks import Receiver, receivers
from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.models import AlertKind, AlertRule, Delivery, DeliveryStatus

logger = logging.getLogger("batchjobs")

TIMEOUT_SECONDS = 10
LONGEST_PAUSE_SECONDS = 3600
PATIENCE = timedelta(days=1)
_SLACK_LENGTH = 3000
_DUE = """
SELECT name FROM unnest(:known::text[]) receivers(name) WHERE (
    SELECT min(due_at) FROM batchjobs_delivery WHERE receiver = name AND status = 'pending') <= clock_timestamp() + :within
"""


def receivers_due(within: timedelta = timedelta(0)) -> list[Receiver]:
    known = receivers()
    return [known[name] for (name,) in db.query(_DUE, known=list(known), within=within)] if known else []


def send_due(receiver: Receiver, should_stop: Callable[[], bool] = lambda: False) -> None:
    """One at a time. It stops at a failure, so a receiver that is down is not sent its whole backlog to refuse."""
    while not should_stop() and (delivery := _take(receiver)):
        is_accepted, answer = _post(receiver, delivery)
        ours = Delivery.objects.filter(pk=delivery.pk, tries=delivery.tries, status=DeliveryStatus.PENDING)
        if not is_accepted:
            _put_off(ours, delivery, answer)
            return
        ours.update(status=DeliveryStatus.DELIVERED, answer=answer, failing_since=None)


def resend(deliveries: QuerySet[Delivery]) -> int:
    """With the same id, and another day of patience."""
    return deliveries.update(status=DeliveryStatus.PENDING, due_at=Now(), failing_since=None, tries=0)


def key_of(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_")
    return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


@transaction.atomic
def _take(receiver: Receiver) -> Delivery | None:
    """Put off before it is sent: no other server takes it meanwhile, and no transaction waits for the receiver."""
    due = Delivery.objects.filter(receiver=receiver.name, status=DeliveryStatus.PENDING, due_at__lte=Now())
    if delivery := due.select_for_update(skip_locked=True).order_by("due_at", "id").first():
        delivery.tries += 1
        due.filter(pk=delivery.pk).update(tries=delivery.tries, due_at=Now() + timedelta(seconds=3 * TIMEOUT_SECONDS))
    return delivery


@transaction.atomic
def _put_off(ours: QuerySet[Delivery], delivery: Delivery, answer: str) -> None:
    logger.warning("Webhook %s was not taken by %s: %s", delivery.pk, delivery.receiver, answer)
    now = db.now()
    since = delivery.failing_since or now
    pause = timedelta(seconds=db.back_off(delivery.tries, setting("RETRY_SECONDS"), LONGEST_PAUSE_SECONDS))
    status = DeliveryStatus.PENDING if now - since < PATIENCE else DeliveryStatus.GIVEN_UP
    if ours.update(status=status, answer=answer, failing_since=since, due_at=now + pause) and now - since >= PATIENCE:
        raise_alert(
            [AlertRule(popup=True)],
            f"webhooks {delivery.receiver} {now:%F}",
            subject=f"Webhooks for {delivery.receiver} have been given up",
            message=f"They were tried for a day. The last answer was: {answer}",
            kind=AlertKind.ERROR,
            page="batchjobs_delivery_changelist",
            as_webhook=False,
        )


def _post(receiver: Receiver, delivery: Delivery) -> tuple[bool, str]:
    """Whether it was accepted, and the answer in words that hold nothing of the address or of the answer's body."""
    address, body = urlsplit(receiver.url), _body(receiver, delivery)
    connect = HTTPSConnection if address.scheme == "https" else HTTPConnection  # they follow no redirect
    target = (address.path or "/") + (f"?{address.query}" if address.query else "")
    try:
        with closing(connect(address.netloc, timeout=TIMEOUT_SECONDS)) as link:
            status = _status_in_time(link, target, body, _headers(receiver, delivery, body))
    except TimeoutError:
        return False, f"No answer within {TIMEOUT_SECONDS} s."
    except Exception as error:
        return False, f"{getattr(error, 'strerror', None) or type(error).__name__}."
    remark = " Redirects are not followed." if 300 <= status < 400 else ""
    return 200 <= status < 300, f"HTTP {status}.{remark}"


def _status_in_time(link: HTTPConnection, target: str, body: bytes, headers: dict[str, str]) -> int:
    """A socket's timeout is for each read, so it would let a receiver drip its answer for ever."""
    is_late = threading.Event()

    def cut() -> None:
        is_late.set()
        with suppress(OSError, AttributeError):
            link.sock.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(TIMEOUT_SECONDS, cut)
    timer.daemon = True
    timer.start()
    try:
        link.request("POST", target, body, headers)
        return link.getresponse().status
    finally:
        timer.cancel()
        if is_late.is_set():
            raise TimeoutError


def _body(receiver: Receiver, delivery: Delivery) -> bytes:
    if receiver.format == "slack":
        text = escape(delivery.text[:_SLACK_LENGTH], quote=False)  # or users' text could mention a whole room
        return json.dumps({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}).encode()
    return json.dumps(
        {"type": delivery.type, "timestamp": delivery.created_at.isoformat(), "data": delivery.data}
    ).encode()


def _headers(receiver: Receiver, delivery: Delivery, body: bytes) -> dict[str, str]:
    message_id, now = f"msg_{delivery.message_id.hex}", str(int(time.time()))
    headers = {"Content-Type": "application/json", "webhook-id": message_id, "webhook-timestamp": now}
    if receiver.secret:
        signature = hmac.digest(key_of(receiver.secret), f"{message_id}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
    return headers
