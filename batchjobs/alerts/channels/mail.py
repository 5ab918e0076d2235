"""Mailing an alert to one address."""

from contextlib import suppress
from functools import partial
from smtplib import SMTPDataError, SMTPRecipientsRefused
from typing import Any

from django.core import mail
from django.urls import NoReverseMatch
from django.utils.translation import gettext as _

from batchjobs.alerts.channels import answer
from batchjobs.alerts.channels.answer import Answer, Send
from batchjobs.kit.site import absolute_url, admin_url
from batchjobs.kit.text import describe_error
from batchjobs.models import Alert, Delivery


def prepare(delivery: Delivery) -> Send:
    assert delivery.alert
    if not delivery.receiver:
        return partial(Answer, _("There is no e-mail address to send to."), is_final=True)
    alert = delivery.alert
    body = "\n\n".join(filter(None, [alert.subject, alert.message, _link_for(alert)]))
    return partial(_send, mail.EmailMessage(alert.subject, body, to=[delivery.receiver]))


def _link_for(alert: Alert) -> str:
    """Return the address of the page that the alert is about, or "" in a project that has no admin."""
    with suppress(NoReverseMatch):
        if alert.page:
            return absolute_url(admin_url(*alert.page.split()))
        if alert.run_id:
            return absolute_url(admin_url("batchjobs_run_change", alert.run_id))
        if alert.job_id:
            return absolute_url(admin_url("batchjobs_batchjob_change", alert.job_id))
        return absolute_url(admin_url("batchjobs_alert_change", alert.pk))
    return ""


def _send(message: mail.EmailMessage) -> Answer:
    try:
        _backend_with_timeout().send_messages([message])
    except SMTPRecipientsRefused as refusal:
        return _refused(*next(iter(refusal.recipients.values())))
    except SMTPDataError as refusal:
        return _refused(refusal.smtp_code, refusal.smtp_error)
    # Django raises ValueError for an address that cannot be one.
    except ValueError as error:
        return Answer(describe_error(error), is_final=True)
    return Answer(_("The mail server took it."), is_accepted=True)


def _refused(code: int, text: bytes | str) -> Answer:
    """A code from 500 up is permanent. A refused login or sender does not come here, since it can be mended."""
    words = text if isinstance(text, str) else text.decode(errors="replace")
    return Answer(_("The mail server answered {code} {answer}").format(code=code, answer=words), is_final=code >= 500)


def _backend_with_timeout() -> Any:
    # Django 6.1 replaces `get_connection` with `mailers`.
    backend: Any = mail.mailers.default if hasattr(mail, "mailers") else mail.get_connection()
    if getattr(backend, "timeout", 0) is None:
        backend.timeout = answer.TIMEOUT_SECONDS
    return backend
