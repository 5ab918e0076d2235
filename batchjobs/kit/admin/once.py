"""Sending a form twice does it once.

Django masks the CSRF token afresh for each page that it renders. So the same token with the same answers is the same
form sent again: a double click, a reload, or the back button. No form has to do anything to be covered.
"""

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils.html import conditional_escape
from django.utils.safestring import mark_safe
from django.utils.translation import gettext as _

from batchjobs.kit import db
from batchjobs.kit.submissions import Submission

View = Callable[..., HttpResponseBase]
# This returns no row if the form was sent before. A second request waits here until the first has committed.
_INSERT_SUBMISSION = "INSERT INTO batchjobs_submission (key) VALUES (:key) ON CONFLICT DO NOTHING RETURNING 1"


def once(view: View) -> View:
    """Make the view act only once on a form that is sent twice.

    Each POST runs in one transaction, so the submission is recorded if and only if its effect is committed.
    """

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method != "POST":
            return view(request, *args, **kwargs)
        with transaction.atomic():
            if not (key := _key(request)):
                return view(request, *args, **kwargs)
            if not db.query(_INSERT_SUBMISSION, key=key):
                return _repeat_outcome(request, Submission.objects.get(key=key))
            earlier = len(_pending_messages(request))
            response = view(request, *args, **kwargs)
            _record(key, response, _pending_messages(request)[earlier:])
            return response

    return guarded


def _key(request: HttpRequest) -> str:
    """Hash the user, the URL and all that was sent, or return "" if repeats cannot be recognised.

    That is so for an anonymous user, and for a script that sends the unmasked CSRF token, which never changes.
    """
    if not request.user.is_authenticated or len(request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return ""
    digest = hashlib.sha256(ascii([request.user.pk, request.get_full_path(), sorted(request.POST.lists())]).encode())
    for _name, files in sorted(request.FILES.lists()):
        for file in files:
            for chunk in file.chunks():
                digest.update(chunk)
            file.seek(0)
    return digest.hexdigest()


def _record(key: str, response: HttpResponseBase, said: list[Any]) -> None:
    """Store the outcome if the view acted on the form, which shows as a redirect that is not a refusal.

    Otherwise the view asked again, sent a file or refused. Forget the submission then, so that it can be sent again.
    """
    was_refused = bool(said) and all(message.level == messages.ERROR for message in said)
    if isinstance(response, HttpResponseRedirect) and not was_refused:
        html = [conditional_escape(message.message) for message in said]
        Submission.objects.filter(key=key).update(location=response.url, said=html)
    else:
        Submission.objects.filter(key=key).delete()


def _repeat_outcome(request: HttpRequest, first: Submission) -> HttpResponseBase:
    """Repeat the first request's messages and redirect. After a double click the browser shows only this response."""
    # Translators: “That” is a form, which was submitted twice.
    notice = conditional_escape(_("That was sent twice, and done once."))
    messages.info(request, mark_safe(" ".join([notice, *first.said])))
    return HttpResponseRedirect(first.location)


def _pending_messages(request: HttpRequest) -> list[Any]:
    storage: Any = messages.get_messages(request)
    pending = list(storage)
    # Reading the messages marked them as used, but they have yet to be shown.
    storage.used = False
    # Django turns a lazy text into one that it can store only in messages that nobody has read.
    for message in pending:
        message.message = str(message.message)
    return pending
