"""Sending a webhook, as Standard Webhooks says."""

import json
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from hashlib import sha256
from html import escape
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from django.utils import timezone
from django.utils.translation import gettext as _
from standardwebhooks import Webhook

from batchjobs.alerts.channels import answer
from batchjobs.alerts.channels.answer import Answer, Send
from batchjobs.alerts.webhooks import Receiver, receivers
from batchjobs.models import Channel, Delivery, ReceiverState

_SLACK_LENGTH = 3000
_LONGEST_RETRY_AFTER_SECONDS = 24 * 3600
# A receiver that says it is overloaded, but not for how long, is left alone for so many seconds.
_OVERLOADED_SECONDS = 10
_OVERLOADED = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> None:
        """With no new request, urllib raises HTTPError."""


def prepare(delivery: Delivery) -> Send:
    receiver = receivers()[delivery.receiver]
    state = ReceiverState.objects.filter(channel=Channel.WEBHOOK, receiver=receiver.name)
    if state.filter(gone_address=_digest_of(receiver)).exists():
        return partial(Answer, _("Not sent, because the receiver has answered HTTP 410 Gone."), is_final=True)
    return partial(_post, receiver, delivery)


def _post(receiver: Receiver, delivery: Delivery) -> Answer:
    body = _body(receiver, delivery)
    request = Request(receiver.url, body.encode(), _headers(receiver, delivery, body))
    try:
        with build_opener(_NoRedirects).open(request, timeout=answer.TIMEOUT_SECONDS) as response:
            return Answer(f"HTTP {response.status}.", is_accepted=True, pause=receiver.seconds_between)
    except HTTPError as refusal:
        with refusal:
            return _refused(receiver, refusal.code, refusal.headers.get("Retry-After", ""))
    # An error's own text is left out, because it may quote the address.
    except Exception as error:
        cause = getattr(error, "reason", None) if isinstance(getattr(error, "reason", None), OSError) else error
        if isinstance(cause, TimeoutError):
            return Answer(_("No answer within {seconds} s.").format(seconds=answer.TIMEOUT_SECONDS))
        return Answer(f"{getattr(cause, 'strerror', None) or type(cause).__name__}.")


def _refused(receiver: Receiver, status: int, retry_after: str) -> Answer:
    if status == HTTPStatus.GONE:
        return Answer("HTTP 410 Gone.", is_final=True, gone_address=_digest_of(receiver))
    remark = _("Redirects are not followed.") if 300 <= status < 400 else ""
    pause = _seconds_of(retry_after) or (_OVERLOADED_SECONDS if status in _OVERLOADED else 0)
    return Answer(f"HTTP {status}. {remark}".strip(), pause=min(pause, _LONGEST_RETRY_AFTER_SECONDS))


def _seconds_of(retry_after: str) -> float:
    """The header holds either a number of seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(retry_after) - timezone.now()).total_seconds(), 0)
    return 0


def _digest_of(receiver: Receiver) -> str:
    return sha256(receiver.url.encode()).hexdigest()


def _body(receiver: Receiver, delivery: Delivery) -> str:
    if receiver.format == "slack":
        # Without escaping, text that a user wrote could mention, and so notify, a whole chat room.
        text = escape(delivery.text[:_SLACK_LENGTH], quote=False)
        return json.dumps({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})
    return json.dumps({"type": delivery.type, "timestamp": delivery.created_at.isoformat(), "data": delivery.data})


def _headers(receiver: Receiver, delivery: Delivery, body: str) -> dict[str, str]:
    message_id, now = f"msg_{delivery.message_id.hex}", timezone.now()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Batchjobs",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if receiver.keys:
        headers["webhook-signature"] = " ".join(Webhook(key).sign(message_id, now, body) for key in receiver.keys)
    return headers
