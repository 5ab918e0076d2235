"""Taking raised alerts to the signal's receivers and to the mail server."""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import transaction
from django.db.models.functions import Now
from django.dispatch import Signal

from batchjobs.kit import db
from batchjobs.kit.text import describe_error
from batchjobs.models import Alert

logger = logging.getLogger("batchjobs")

BATCH = 100
# A batch server sends this signal once for each alert, with the argument `alert`.
alert_raised = Signal()


def count_signals_due() -> int:
    """Count the alerts whose signal is due or is being sent. The count stops at `BATCH`."""
    return len(db.query("SELECT FROM batchjobs_alert WHERE signal_due LIMIT :batch", batch=BATCH))


def send_signals() -> None:
    if not db.any_row(Alert, "signal_due"):
        return
    for _ in range(BATCH):
        with transaction.atomic():
            db.lift_timeouts()
            if (alert := _take_signal()) is None:
                return
            # If a receiver's query fails, this savepoint lets the alert still be marked as signalled.
            with transaction.atomic():
                alert_raised.send_robust(Alert, alert=alert)
                if db.transaction_is_broken():
                    transaction.set_rollback(True)
            Alert.objects.filter(pk=alert.pk).update(signal_due=False)


def _take_signal() -> Alert | None:
    """Lock and return the next alert whose signal is due, or return None.

    The lock is advisory, because a lock on the row would hold up the alert's mail and anyone who marks it as read.
    """
    due = Alert.objects.filter(signal_due=True).order_by("id")
    for alert_id in due.values_list("pk", flat=True)[:BATCH]:
        if db.try_lock("batchjobs signal", alert_id) and (alert := due.filter(pk=alert_id).first()):
            return alert
    return None


def send_mail() -> None:
    if not db.any_row(Alert, "email_due <= statement_timestamp()"):
        return
    for _ in range(BATCH):
        with transaction.atomic():
            due = Alert.objects.select_for_update(skip_locked=True).filter(email_due__lte=Now())
            if (alert := due.order_by("email_due").first()) is None:
                return
            # The mail is postponed before it is sent. That keeps other servers from taking it, and no transaction has
            # to stay open while the mail server answers.
            pending = Alert.objects.filter(pk=alert.pk)
            pending.update(email_due=Now() + timedelta(minutes=5), email_tries=alert.email_tries + 1)
        try:
            problem = _mail(alert)
        except Exception as error:
            logger.warning("Could not mail alert %s, and will try again: %s", alert.pk, error)
            delay = timedelta(seconds=db.back_off(alert.email_tries + 1, 2, 600))
            pending.update(email_due=Now() + delay, email_problem=describe_error(error))
            return
        pending.update(email_due=None, email_problem=problem)


def _mail(alert: Alert) -> str:
    """Send the alert by e-mail. Return an empty string, or the reason why it cannot be sent at all."""
    if alert.user:
        addresses = [getattr(alert.user, alert.user.get_email_field_name(), "")]
    else:
        addresses = [admin if isinstance(admin, str) else admin[1] for admin in settings.ADMINS]
    if not any(addresses):
        return "There is no e-mail address to send to."
    body = "\n\n".join(filter(None, [alert.subject, alert.message, f"Job {alert.job_id}" if alert.job_id else ""]))
    EmailMessage(alert.subject, body, to=addresses).send()
    return ""
