from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from batchjobs.kit import db
from batchjobs.kit.html import link
from batchjobs.kit.site import admin_site
from batchjobs.kit.unavailable import unavailable
from batchjobs.models import Alert, AlertKind

MOST_AT_ONCE = 5


class PopupAlerts:
    """Shows each pop-up alert once, as a message on the next admin page that its user opens."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_view(self, request: HttpRequest, *view: Any) -> None:
        try:
            self._pop_up(request)
        except Error as error:
            # An outage is left to the view, which will meet it too.
            if not db.is_outage(error):
                raise

    def _pop_up(self, request: HttpRequest) -> None:
        in_admin = request.resolver_match and request.resolver_match.namespace == admin_site().name
        is_page = request.method == "GET" and "X-Live" not in request.headers
        if not (in_admin and is_page and admin_site().has_permission(request)):
            return
        user: Any = request.user
        due = Alert.objects.visible_to(user).filter(popup_due=True, read_at=None).exclude(popped_up_for=user)
        for alert in due.order_by("id")[:MOST_AT_ONCE]:
            alert.popped_up_for.add(user)
            level = messages.INFO if alert.kind == AlertKind.ENDED else messages.WARNING
            messages.add_message(request, level, link(alert.subject, "batchjobs_alert_change", alert.pk))


class DatabaseOutages:
    """Closes a persistent connection that has stalled or become read-only, and answers 503 during an outage."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        db.drop_if_unfit()
        response = self.get_response(request)
        if response.status_code < 500 and not db.is_lost():
            db.outage.ends()
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not db.is_outage(error):
            return None
        told = _("The database is away. Try again in a moment.")
        return unavailable(HttpResponse(f"{told}\n", "text/plain; charset=utf-8"), error)
