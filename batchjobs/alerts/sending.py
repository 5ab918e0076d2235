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
GIVE_UP_AFTER = timedelta(days=1)
_SLACK_LENGTH = 3000
# Finds those of the named receivers that have a pending webhook which is due now, or will be within the given time.
_RECEIVERS_DUE = """
SELECT name FROM unnest(:known::text[]) receivers(name)
WHERE (SELECT min(due_at) FROM batchjobs_delivery WHERE receiver = name AND status = 'pending')
    <= clock_timestamp() + :within
"""


def receivers_due(within: timedelta = timedelta(0)) -> list[Receiver]:
    known = receivers()
    return [known[name] for (name,) in db.query(_RECEIVERS_DUE, known=list(known), within=within)] if known else []


def send_due(receiver: Receiver, should_stop: Callable[[], bool] = lambda: False) -> None:
    """Send the receiver's due webhooks, one at a time.

    Sending stops at the first failure, so that a receiver that is down is not sent its whole backlog.
    """
    while not should_stop() and (delivery := _claim_next(receiver)):
        is_accepted, answer = _post(receiver, delivery)
        this_try = Delivery.objects.filter(pk=delivery.pk, tries=delivery.tries, status=DeliveryStatus.PENDING)
        if not is_accepted:
            _retry_later_or_give_up(this_try, delivery, answer)
            return
        this_try.update(status=DeliveryStatus.DELIVERED, answer=answer, failing_since=None)


def resend(deliveries: QuerySet[Delivery]) -> int:
    """Make the webhooks due again, and return their number. Each keeps its id, and is tried for another day."""
    return deliveries.update(status=DeliveryStatus.PENDING, due_at=Now(), failing_since=None, tries=0)


def key_of(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_")
    return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


@transaction.atomic
def _claim_next(receiver: Receiver) -> Delivery | None:
    """Return the receiver's next due webhook, or None, and postpone that webhook while it is being sent.

    Postponing keeps other servers from taking it, and no transaction has to stay open while the receiver answers.
    """
    due = Delivery.objects.filter(receiver=receiver.name, status=DeliveryStatus.PENDING, due_at__lte=Now())
    if delivery := due.select_for_update(skip_locked=True).order_by("due_at", "id").first():
        delivery.tries += 1
        due.filter(pk=delivery.pk).update(tries=delivery.tries, due_at=Now() + timedelta(seconds=3 * TIMEOUT_SECONDS))
    return delivery


@transaction.atomic
def _retry_later_or_give_up(this_try: QuerySet[Delivery], delivery: Delivery, answer: str) -> None:
    logger.warning("Webhook %s was not taken by %s: %s", delivery.pk, delivery.receiver, answer)
    now = db.now()
    since = delivery.failing_since or now
    pause = timedelta(seconds=db.back_off(delivery.tries, setting("RETRY_SECONDS"), LONGEST_PAUSE_SECONDS))
    status = DeliveryStatus.PENDING if now - since < GIVE_UP_AFTER else DeliveryStatus.GIVEN_UP
    if (
        this_try.update(status=status, answer=answer, failing_since=since, due_at=now + pause)
        and now - since >= GIVE_UP_AFTER
    ):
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
    """Send the webhook. Return whether it was accepted, and a description of the answer.

    The description never quotes the address, which is secret, or the body of the answer.
    """
    address, body = urlsplit(receiver.url), _body(receiver, delivery)
    # These classes never follow a redirect.
    connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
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
    """Send the request and return the answer's status, or raise TimeoutError if the whole exchange takes too long.

    A socket's own timeout applies to each read, so it would let a receiver send its answer byte by byte for ever.
    """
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
        # Without escaping, text that a user wrote could mention, and so notify, a whole chat room.
        text = escape(delivery.text[:_SLACK_LENGTH], quote=False)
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
