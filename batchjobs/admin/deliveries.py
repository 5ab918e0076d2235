import json
from typing import Any
from uuid import uuid4

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext_lazy, pgettext_lazy

from batchjobs.alerts import backlog, outbox, webhooks
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import POST, report
from batchjobs.kit.admin.base import DeletedWithUsers
from batchjobs.kit.effects import Effect
from batchjobs.kit.language import project_language
from batchjobs.kit.site import admin_url
from batchjobs.models import Channel, Delivery, DeliveryStatus


class DeliveryAdmin(DeletedWithUsers):
    # Translators: This column says what a message is about.
    list_display = ["about", "channel", "sent_to", "state", "created_at", "tries", "answer"]
    list_filter = ["status", "channel", "type"]
    search_fields = ["text", "receiver"]
    actions = ["resend"]
    change_list_template = "batchjobs/deliveries.html"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return Actor.of(request.user).sees_all and super().has_view_permission(request, obj)

    def has_send_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("batchjobs.send_delivery")

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("test/", self.test_view, "test", "send_delivery", POST),
            self.route("<int:delivery_id>/resend/", self.resend_view, "resend", "send_delivery", POST),
            *super().get_urls(),
        ]

    @admin.display(description=gettext_lazy("receiver"), ordering="receiver")
    def sent_to(self, delivery: Delivery) -> str:
        return delivery.receiver_in_words

    @admin.display(description=pgettext_lazy("column", "about"))
    def about(self, delivery: Delivery) -> str:
        """An alert may be for one user alone, so its text is not shown here."""
        if delivery.alert_id:
            # Translators: Alert is a noun here.
            return _("Alert {id}").format(id=delivery.alert_id)
        return delivery.text.partition("\n")[0][:120]

    @admin.action(description=pgettext_lazy("button", "Resend"), permissions=["send"])
    def resend(self, request: HttpRequest, deliveries: QuerySet[Delivery]) -> None:
        known = deliveries.filter(~Q(channel=Channel.WEBHOOK) | Q(receiver__in=webhooks.receivers()))
        left = {_("for a receiver that has left the settings"): deliveries.count() - known.count()}
        said = ngettext_lazy("To be sent again: {count} message.", "To be sent again: {count} messages.")
        report(request, said, Effect(ngettext_lazy("{count} message", "{count} messages"), outbox.resend(known), left))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": _("Outbox"), "receivers": webhooks.receivers().values(), "backlogs": backlog.backlogs()}
        return super().changelist_view(request, context | (extra_context or {}))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        delivery = self.object_to_show(request, object_id)
        state = {
            "is_pending": delivery.status == DeliveryStatus.PENDING,
            "data": json.dumps(delivery.data, indent=2, ensure_ascii=False),
            "is_known": delivery.channel != Channel.WEBHOOK or delivery.receiver in webhooks.receivers(),
        }
        return self.page(request, "batchjobs/delivery.html", str(delivery), delivery=delivery, **state)

    def resend_view(self, request: HttpRequest, delivery_id: int) -> HttpResponse:
        self.resend(request, self.get_queryset(request).filter(pk=delivery_id))
        return redirect(admin_url("batchjobs_delivery_change", delivery_id))

    def test_view(self, request: HttpRequest) -> HttpResponse:
        if not Actor.of(request.user).sees_all or not (
            receiver := webhooks.receivers().get(request.POST.get("receiver", ""))
        ):
            raise Http404
        with project_language():
            text, data = _("A test, sent by {user}").format(user=request.user), {"by": str(request.user)}
        [delivery] = webhooks.save([receiver], "test", text, data, about=str(uuid4()))
        outbox.end_pauses([receiver.name])
        messages.success(request, _("A batch server sends the test within a second or so."))
        return redirect(admin_url("batchjobs_delivery_change", delivery.pk))
