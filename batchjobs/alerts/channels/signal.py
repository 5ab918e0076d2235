"""Sending an alert as a Django signal."""

from functools import partial

from django.db import transaction
from django.dispatch import Signal
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from batchjobs.alerts.channels.answer import Answer, Send
from batchjobs.kit import db
from batchjobs.kit.text import describe_error
from batchjobs.models import Alert, Delivery, DeliveryStatus

# A batch server sends this signal once for each alert, with the argument `alert`.
alert_raised = Signal()
# It is stored as the receiver, by which messages are queued, so it is translated only where it is shown.
NAME = gettext_noop("the project's code")


def prepare(delivery: Delivery) -> Send:
    return partial(_send, delivery)


@transaction.atomic
def _send(delivery: Delivery) -> Answer:
    """What the signal's receivers write commits together with the message's new status, and so only once."""
    this_try = Delivery.objects.filter(pk=delivery.pk, tries=delivery.tries, status=DeliveryStatus.PENDING)
    if not alert_raised.has_listeners(Alert):
        this_try.delete()
        return Answer(_("Nothing listens to the signal."), is_final=True)
    db.lift_timeouts()
    # If a receiver's query fails, this savepoint lets the message still be marked.
    with transaction.atomic():
        results = [result for _receiver, result in alert_raised.send_robust(Alert, alert=delivery.alert)]
        if db.transaction_is_broken():
            transaction.set_rollback(True)
    errors = [describe_error(result) for result in results if isinstance(result, Exception)]
    status = DeliveryStatus.GIVEN_UP if errors else DeliveryStatus.DELIVERED
    if not this_try.update(status=status, answer=" ".join(errors)):
        transaction.set_rollback(True)
    return Answer(" ".join(errors), is_accepted=not errors, is_final=True)
