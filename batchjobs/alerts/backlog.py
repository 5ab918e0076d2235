"""Telling people that messages pile up in the outbox, or are lost."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.alerts.raising import raise_alert
from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.kit.language import project_language, untranslated
from batchjobs.kit.text import moment, number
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
        waiting = ngettext(
            "Waiting: {count} message, the oldest since {time}.",
            "Waiting: {count} messages, the oldest since {time}.",
            self.messages,
        ).format(count=number(self.messages), time=moment(self.since))
        return (
            " ".join([waiting, _("An answer was: {answer}").format(answer=self.failure)]) if self.failure else waiting
        )


def backlogs() -> list[Backlog]:
    found = map(Backlog._make, db.query(_BACKLOGS))
    return [one for one in found if one.channel != Channel.WEBHOOK or one.receiver in setting("WEBHOOKS")]


def stuck() -> list[Backlog]:
    long_ago = db.now() - STUCK_AFTER
    return [one for one in backlogs() if one.since < long_ago and (one.failure or one.messages >= _MANY)]


def alert_on_stuck() -> None:
    for one in stuck():
        _alert_once_a_day("stuck", one.channel, one.receiver, one.in_words())


@project_language()
def alert_on_given_up(delivery: Delivery, answer: str) -> None:
    why = _("They were tried for a day. The last answer was: {answer}").format(answer=answer)
    _alert_once_a_day("given up", delivery.channel, delivery.receiver, why)


@project_language()
def alert_on_gone(delivery: Delivery) -> None:
    why = _(
        "It answered HTTP 410 Gone. Nothing is sent to it until its url changes, or someone sends a test or resends."
    )
    _alert_once_a_day("gone", delivery.channel, delivery.receiver, why)


def _name_of(channel: str, receiver: str) -> str:
    if channel == Channel.WEBHOOK:
        return _("Webhooks for {receiver}").format(receiver=receiver)
    return _("E-mails") if channel == Channel.MAIL else _("Signals")


def _subject(trouble: str, channel: str, receiver: str) -> str:
    subjects: dict[tuple[str, str], str] = {
        ("stuck", Channel.WEBHOOK): _("Webhooks for {receiver} are not getting through"),
        ("stuck", Channel.MAIL): _("E-mails are not getting through"),
        ("stuck", Channel.SIGNAL): _("Signals are not getting through"),
        ("given up", Channel.WEBHOOK): _("Webhooks for {receiver} have been given up"),
        ("given up", Channel.MAIL): _("E-mails have been given up"),
        ("given up", Channel.SIGNAL): _("Signals have been given up"),
        ("gone", Channel.WEBHOOK): _("Webhooks for {receiver} have been stopped"),
    }
    return subjects[trouble, channel].format(receiver=receiver)


def _alert_once_a_day(trouble: str, channel: str, receiver: str, why: str) -> None:
    """The alert goes every way but the one that is in trouble."""
    # The name is a part of the alert's key, which must not change with the language.
    with untranslated():
        name = _name_of(channel, receiver)
    raise_alert(
        [AlertRule(popup=True, email=bool(settings.ADMINS) and channel != Channel.MAIL)],
        f"{name} {trouble} {db.now():%F}",
        subject=_subject(trouble, channel, receiver),
        message=why,
        kind=AlertKind.ERROR,
        page="batchjobs_delivery_changelist",
        no_webhook_for=receiver,
    )
