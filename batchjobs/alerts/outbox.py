"""The one rule by which mail, signals and webhooks are claimed, tried again and given up.

A message is claimed by postponing it. That keeps other servers from taking it, and no transaction has to stay open
while its receiver answers. Each receiver has a queue and pauses of its own, so its trouble delays no other.
"""

import logging
from collections.abc import Collection, Iterable
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils.translation import gettext as _

from batchjobs.alerts import backlog, raising, webhooks
from batchjobs.alerts.channels import mail, signal, webhook
from batchjobs.alerts.channels.answer import Answer, Send
from batchjobs.conf import is_copy, setting
from batchjobs.kit import db
from batchjobs.kit.text import describe_error, storable
from batchjobs.models import Channel, Delivery, DeliveryStatus, ReceiverState

logger = logging.getLogger("batchjobs")

LONGEST_PAUSE_SECONDS = 3600
GIVE_UP_AFTER = timedelta(days=1)
_PREPARE = {Channel.WEBHOOK: webhook.prepare, Channel.MAIL: mail.prepare, Channel.SIGNAL: signal.prepare}

# Lists the receivers that have pending messages, each with the seconds until one may be sent. It steps from one
# receiver's first message to the next receiver's, so that it does not read their backlogs. Receivers that have lately
# been paused come last.
_QUEUES = """
WITH RECURSIVE head AS (
    (SELECT channel, receiver, due_at FROM batchjobs_delivery WHERE status = 'pending'
     ORDER BY channel, receiver, due_at LIMIT 1)
    UNION ALL
    SELECT next.* FROM head, LATERAL (
        SELECT channel, receiver, due_at FROM batchjobs_delivery
        WHERE status = 'pending' AND (channel, receiver) > (head.channel, head.receiver)
        ORDER BY channel, receiver, due_at LIMIT 1) next
)
SELECT channel, receiver, extract(epoch FROM greatest(due_at, paused_until) - clock_timestamp())::float8
FROM head LEFT JOIN batchjobs_receiverstate USING (channel, receiver) ORDER BY paused_until NULLS FIRST, due_at
"""
_CLAIM = """
UPDATE batchjobs_delivery SET tries = tries + 1, due_at = clock_timestamp() + :lease WHERE id = (
    SELECT id FROM batchjobs_delivery
    WHERE channel = :channel AND receiver = :receiver AND status = 'pending' AND due_at <= statement_timestamp()
    ORDER BY due_at, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
RETURNING id
"""
# Pauses the receiver. With `only_if_free`, it returns no row if the receiver is paused already.
_PAUSE = """
INSERT INTO batchjobs_receiverstate AS state (channel, receiver, paused_until)
VALUES (:channel, :receiver, clock_timestamp() + make_interval(secs => :seconds))
ON CONFLICT (channel, receiver) DO UPDATE SET paused_until = greatest(state.paused_until, excluded.paused_until)
    WHERE NOT :only_if_free OR state.paused_until <= clock_timestamp()
RETURNING id
"""


class Queue(NamedTuple):
    """The pending messages of one receiver."""

    channel: str
    receiver: str
    # This is negative if a message is overdue.
    due_in: float


@transaction.atomic
def queues() -> list[Queue]:
    """Return the queues that have messages. One whose receiver has left the settings is left out."""
    with db.indexes_preferred():
        found = list(map(Queue._make, db.query(_QUEUES)))
    return [queue for queue in found if queue.channel != Channel.WEBHOOK or queue.receiver in setting("WEBHOOKS")]


@transaction.atomic
def claim(queue: Queue) -> Delivery | None:
    """Return the queue's next due message, which is this server's for a lease. Returns None if there is none."""
    gap = webhooks.receivers()[queue.receiver].seconds_between if queue.channel == Channel.WEBHOOK else 0
    if gap and not _pause(queue.channel, queue.receiver, gap, only_if_free=True):
        return None
    with db.indexes_preferred():
        claimed = db.query(_CLAIM, channel=queue.channel, receiver=queue.receiver, lease=_lease())
    return Delivery.objects.select_related("alert").get(pk=claimed[0][0]) if claimed else None


def renew(being_sent: Iterable[Delivery]) -> None:
    for delivery in being_sent:
        _this_try(delivery).update(due_at=Now() + _lease())


def prepare(delivery: Delivery) -> Send:
    """Return the function that sends the message. It never raises, and uses the database only to send a signal."""
    if is_copy():
        return partial(Answer, _("Not sent, because this system is a copy."), is_final=True)

    def failed(error: Exception) -> Answer:
        return Answer(describe_error(error))

    try:
        send = _PREPARE[Channel(delivery.channel)](delivery)
    except Exception as error:
        if db.is_transient(error):
            raise
        return partial(failed, error)

    def send_safely() -> Answer:
        try:
            return send()
        except Exception as error:
            return failed(error)

    return send_safely


@transaction.atomic
def record(delivery: Delivery, answer: Answer) -> None:
    """Store what came of a try, and pause the receiver if need be."""
    words = storable(answer.words)
    if answer.is_accepted:
        # An acceptance counts even if it came so late that the message has been claimed again.
        pending = Delivery.objects.filter(pk=delivery.pk, status=DeliveryStatus.PENDING)
        pending.update(status=DeliveryStatus.DELIVERED, answer=words, failing_since=None)
    elif answer.is_final:
        _this_try(delivery).update(status=DeliveryStatus.GIVEN_UP, answer=words)
    else:
        _try_again_or_give_up(delivery, words, answer.pause)
    # After a failure there is always a pause, so that a receiver that is down is not sent its whole backlog at once.
    if pause := answer.pause or (0 if answer.is_accepted or answer.is_final else setting("RETRY_SECONDS")):
        _pause(delivery.channel, delivery.receiver, pause)
    if answer.gone_address:
        state = {"gone_address": answer.gone_address, "paused_until": Now()}
        ReceiverState.objects.update_or_create(channel=delivery.channel, receiver=delivery.receiver, defaults=state)
        backlog.alert_on_gone(delivery)


def send_due(channels: Collection[str]) -> None:
    """Send, in this thread, all that is due. A queue is left at its first message that is to be tried again."""
    for queue in queues():
        while queue.channel in channels and queue.due_in <= 0 and (delivery := claim(queue)):
            record(delivery, answer := prepare(delivery)())
            if not (answer.is_accepted or answer.is_final):
                break


@transaction.atomic
def resend(deliveries: QuerySet[Delivery]) -> int:
    """Make the messages due again, and return their number. Each keeps its id, and is tried for another day."""
    chosen = db.with_ids(Delivery.objects.all(), sorted(deliveries.values_list("pk", flat=True)))
    # The address may be what was wrong, and may have been corrected since.
    for delivery in chosen.filter(channel=Channel.MAIL, alert__user__isnull=False).select_related("alert__user"):
        chosen.filter(pk=delivery.pk).update(receiver=raising.address_of(delivery.alert and delivery.alert.user))
    end_pauses(chosen.values("receiver"))
    return chosen.update(status=DeliveryStatus.PENDING, queued_at=Now(), due_at=Now(), failing_since=None, tries=0)


def end_pauses(receivers: Iterable[object]) -> None:
    """Send to these receivers again at once, even to one that has said that it is gone."""
    ReceiverState.objects.filter(receiver__in=receivers).delete()


def _try_again_or_give_up(delivery: Delivery, words: str, least_pause: float) -> None:
    logger.warning("Message %s was not taken by %s: %s", delivery.pk, delivery.receiver, words)
    now = db.now()
    since = delivery.failing_since or now
    pause = max(db.back_off(delivery.tries, setting("RETRY_SECONDS"), LONGEST_PAUSE_SECONDS), least_pause)
    status = DeliveryStatus.PENDING if now - since < GIVE_UP_AFTER else DeliveryStatus.GIVEN_UP
    changes = {"status": status, "answer": words, "failing_since": since, "due_at": now + timedelta(seconds=pause)}
    if _this_try(delivery).update(**changes) and status == DeliveryStatus.GIVEN_UP:
        backlog.alert_on_given_up(delivery, words)


def _this_try(delivery: Delivery) -> QuerySet[Delivery]:
    return Delivery.objects.filter(pk=delivery.pk, tries=delivery.tries, status=DeliveryStatus.PENDING)


def _pause(channel: str, receiver: str, seconds: float, *, only_if_free: bool = False) -> bool:
    return bool(db.query(_PAUSE, channel=channel, receiver=receiver, seconds=float(seconds), only_if_free=only_if_free))


def _lease() -> timedelta:
    return timedelta(seconds=setting("LEASE_SECONDS"))
