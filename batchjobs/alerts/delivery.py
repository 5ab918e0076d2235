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
# Sent once for each alert, by a batch server, with `alert`.
alert_raised = Signal()


def send_signals() -> None:
    if not db.any_row(Alert, "signal_due"):
        return
    for _ in range(BATCH):
        with transaction.atomic():
            alert = Alert.objects.select_for_update(skip_locked=True).filter(signal_due=True).order_by("id").first()
            if alert is None:
                return
            Alert.objects.filter(pk=alert.pk).update(signal_due=False)
            with transaction.atomic():  # a receiver's failed query must not undo the line above
                alert_raised.send_robust(Alert, alert=alert)
                if db.transaction_is_broken():
                    transaction.set_rollback(True)


def send_mail() -> None:
    if not db.any_row(Alert, "email_due <= statement_timestamp()"):
        return
    for _ in range(BATCH):
        with transaction.atomic():
            due = Alert.objects.select_for_update(skip_locked=True).filter(email_due__lte=Now())
            if (alert := due.order_by("email_due").first()) is None:
                return
            # Put off before it is sent: no other server takes it meanwhile, and no transaction waits for SMTP.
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
    if alert.user:
        addresses = [getattr(alert.user, alert.user.get_email_field_name(), "")]
    else:
        addresses = [admin if isinstance(admin, str) else admin[1] for admin in settings.ADMINS]
    if not any(addresses):
        return "There is no e-mail address to send to."
    body = "\n\n".join(filter(None, [alert.subject, alert.message, f"Job {alert.job_id}" if alert.job_id else ""]))
    EmailMessage(alert.subject, body, to=addresses).send()
    return ""
