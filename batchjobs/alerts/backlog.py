"""Telling people that messages pile up in the outbox, or are lost."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings

from batchjobs.alerts.raising import raise_alert
from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.kit.text import counted, moment
from batchjobs.models import AlertKind, AlertRule, Channel, Delivery

STUCK_AFTER = timedelta(minutes=10)
# Fewer messages than this that have never failed are no trouble. They have only waited for a batch server.
_MANY = 100
# All e-mail is one backlog, since it goes through one mail server.
_BACKLOGS = """
SELECT channel, CASE WHEN channel = 'webhook' THEN receiver ELSE '' END, count(*), min(queued_at),
    coalesce(max(answer) FILTER (WHERE failing_since IS NOT NULL), '')
FROM batchjobs_delivery WHERE status = 'pending' GROUP BY 1, 2 ORDER BY 1, 2
"""


class Backlog(NamedTuple):
    channel: str
    receiver: str
    messages: int
    since: datetime
    # This is the answer to one of the tries that have failed, if any has.
    failure: str

    def __str__(self) -> str:
        return _name_of(self.channel, self.receiver)

    def in_words(self) -> str:
        waiting = f"Waiting: {counted(self.messages, 'message')}, the oldest since {moment(self.since)}."
        return f"{waiting} An answer was: {self.failure}" if self.failure else waiting


def backlogs() -> list[Backlog]:
    found = map(Backlog._make, db.query(_BACKLOGS))
    return [one for one in found if one.channel != Channel.WEBHOOK or one.receiver in setting("WEBHOOKS")]


def stuck() -> list[Backlog]:
    long_ago = db.now() - STUCK_AFTER
    return [one for one in backlogs() if one.since < long_ago and (one.failure or one.messages >= _MANY)]


def alert_on_stuck() -> None:
    for one in stuck():
        _alert_once_a_day("stuck", one.channel, one.receiver, "are not getting through", one.in_words())


def alert_on_given_up(delivery: Delivery, answer: str) -> None:
    why = f"They were tried for a day. The last answer was: {answer}"
    _alert_once_a_day("given up", delivery.channel, delivery.receiver, "have been given up", why)


def alert_on_gone(delivery: Delivery) -> None:
    why = "It answered HTTP 410 Gone. Nothing is sent to it until its url changes, or someone sends a test or resends."
    _alert_once_a_day("gone", delivery.channel, delivery.receiver, "have been stopped", why)


def _name_of(channel: str, receiver: str) -> str:
    return f"Webhooks for {receiver}" if channel == Channel.WEBHOOK else f"{Channel(channel).label}s"


def _alert_once_a_day(trouble: str, channel: str, receiver: str, what: str, why: str) -> None:
    """The alert goes every way but the one that is in trouble."""
    name = _name_of(channel, receiver)
    raise_alert(
        [AlertRule(popup=True, email=bool(settings.ADMINS) and channel != Channel.MAIL)],
        f"{name} {trouble} {db.now():%F}",
        subject=f"{name} {what}",
        message=why,
        kind=AlertKind.ERROR,
        page="batchjobs_delivery_changelist",
        no_webhook_for=receiver,
    )
