from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from batchjobs.kit.site import admin_site, admin_url
from batchjobs.models import Alert, AlertKind

MOST_AT_ONCE = 5


class PopupAlerts:
    """Shows each pop-up alert once, as a message on the next admin page that its user opens."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_view(self, request: HttpRequest, *view: Any) -> None:
        in_admin = request.resolver_match and request.resolver_match.namespace == admin_site().name
        if not (in_admin and request.method == "GET" and admin_site().has_permission(request)):
            return
        due = Alert.objects.visible_to(request.user).filter(popup_due=True, read_at=None)
        for alert in due.order_by("id")[:MOST_AT_ONCE]:
            if Alert.objects.filter(pk=alert.pk, popup_due=True).update(popup_due=False):
                link = format_html('<a href="{}">{}</a>', admin_url("batchjobs_alert_change", alert.pk), alert.subject)
                messages.add_message(
                    request, messages.INFO if alert.kind == AlertKind.ENDED else messages.WARNING, link
                )
