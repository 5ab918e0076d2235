from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext_lazy, pgettext, pgettext_lazy
from django.views.decorators.http import require_POST

from batchjobs.admin.sign_offs import SignOffPages
from batchjobs.jobs.access.rights import CONTROL
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import ReadOnlyAdmin, may_open, report
from batchjobs.kit.admin.base import DeletedWithUsers
from batchjobs.kit.admin.filter_bar import FilterWithDefault
from batchjobs.kit.effects import Effect
from batchjobs.kit.html import badge
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.models import Alert, Channel, DeliveryStatus, Run


class ReadFilter(FilterWithDefault):
    title, parameter_name = gettext_lazy("status"), "read"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("all", _("All")), ("no", pgettext("status", "Unread")), ("yes", pgettext("status", "Read"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Alert]) -> QuerySet[Alert]:
        return queryset if self.value() == "all" else queryset.filter(read_at__isnull=self.value() == "no")


class AlertAdmin(DeletedWithUsers, SignOffPages, ReadOnlyAdmin):
    """Each user's inbox."""

    list_display = ["title", "sort", "raised_at", "read_at"]
    list_filter = [ReadFilter, "kind"]
    search_fields = ["subject"]
    actions = ["mark_read"]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.admin_site.has_permission(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Alert]:
        return Alert.objects.visible_to(request.user).order_by("-pk")

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.read_view))
        return [path("<int:alert_id>/read/", view, name="batchjobs_alert_read"), *super().get_urls()]

    @admin.display(description=gettext_lazy("alert"))
    def title(self, alert: Alert) -> str:
        return alert.subject if alert.read_at else format_html("● {}", alert.subject)

    @admin.display(description=pgettext_lazy("sort of alert", "kind"), ordering="kind")
    def sort(self, alert: Alert) -> str:
        return badge(alert.kind, alert.get_kind_display())

    @admin.action(description=pgettext_lazy("button", "Mark as read"))
    def mark_read(self, request: HttpRequest, alerts: QuerySet[Alert]) -> None:
        unread = alerts.filter(read_at=None)
        shared = 0 if _may_mark_shared_alerts(request) else unread.filter(user=None).count()
        done = (unread.exclude(user=None) if shared else unread).update(read_at=Now())
        said = ngettext_lazy("Marked as read: {count} alert.", "Marked as read: {count} alerts.")
        # Translators: This says why some alerts were not marked as read.
        left = {_("for everyone, which an operator marks"): shared}
        report(request, said, Effect(ngettext_lazy("{count} alert", "{count} alerts"), done, left))

    def read_view(self, request: HttpRequest, alert_id: int) -> HttpResponse:
        self.mark_read(request, self.get_queryset(request).filter(pk=alert_id))
        return redirect(admin_url("batchjobs_alert_changelist"))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        alert = self.object_to_show(request, object_id)
        run = within_reach(Run.objects.filter(pk=alert.run_id), Actor.of(request.user)).first()
        may_mark = not alert.read_at and (alert.user_id or _may_mark_shared_alerts(request))
        details = alert.page and admin_url(*alert.page.split())
        unsent = (
            alert.deliveries.filter(channel=Channel.MAIL).exclude(status=DeliveryStatus.DELIVERED).exclude(answer="")
        )
        context = {
            "run": run,
            "unsent": unsent,
            "may_mark": may_mark,
            "details": details if may_open(request, details) else "",
        }
        return self.page(request, "batchjobs/alert.html", alert.subject, alert=alert, **context)


def _may_mark_shared_alerts(request: HttpRequest) -> bool:
    return request.user.has_perm(CONTROL)
