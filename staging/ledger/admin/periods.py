from datetime import date
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Coalesce, TruncDate
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from batchjobs.kit.actors import require
from batchjobs.kit.admin import ModelForm, ReadOnlyAdmin, answers
from batchjobs.kit.html import time_column
from staging.admin.actions import ReasonForm
from staging.admin.filters import DATE
from staging.api import admin_url
from staging.kinds import kinds
from staging.kinds.money import Sums
from staging.ledger.models import ClosedPeriod, PeriodEvent
from staging.models import PENDING, RowStatus
from staging.reports.totals import by_status

_POSTING_DAY = {
    "vendor-invoices": Coalesce("posting_date", "invoice_date"),
    "production-output": Coalesce("posting_date", TruncDate("received_at")),
}


class PeriodForm(ModelForm):
    class Meta:
        model = ClosedPeriod
        fields = ["start", "end"]
        widgets = {"start": DATE, "end": DATE}


class ClosedPeriodAdmin(ReadOnlyAdmin):
    list_display = ["start", "end"]
    ordering = ["-start"]
    actions = ["reopen"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.add_closedperiod")

    def has_reopen_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.reopen_closedperiod")

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """Shows the period's unposted rows first, if it has any."""
        require(request.user, "staging_ledger.add_closedperiod")
        form = PeriodForm(request.POST if request.method == "POST" else None)
        unposted = _unposted(form.instance.start, form.instance.end) if form.is_valid() else []
        if form.is_valid() and (not unposted or request.POST.get("seen") == str(form.instance)):
            with transaction.atomic():
                _record(request, form.save(), "Closed")
            messages.success(request, f"The period {form.instance} is closed.")
            return redirect(admin_url("staging_ledger_closedperiod_changelist"))
        return self.page(
            request,
            "staging_ledger/close_period.html",
            "Close a period",
            forms=[form],
            unposted=unposted,
            carried=[("seen", str(form.instance))] if unposted else [],
            submit="Close it all the same" if unposted else "Check and close",
        )

    @admin.action(description="Reopen, with a reason", permissions=["reopen"])
    def reopen(self, request: HttpRequest, periods: QuerySet[ClosedPeriod]) -> HttpResponse | None:
        names = ", ".join(map(str, periods))
        if not (form := ReasonForm(answers(request))).is_valid():
            return self.ask(request, "Reopen", form, intro=f"Rows can be posted into {names} again.")
        with transaction.atomic():
            for period in periods.select_for_update():
                _record(request, period, "Reopened", form.cleaned_data["reason"])
                period.delete()
        messages.success(request, f"Reopened: {names}.")
        return None


class PeriodEventAdmin(ReadOnlyAdmin):
    list_display = ["period", "action", "actor", time_column("at", "when"), "reason"]
    list_display_links = None


def _record(request: HttpRequest, period: ClosedPeriod, action: str, reason: str = "") -> None:
    PeriodEvent.objects.create(period=str(period), action=action, actor=str(request.user)[:200], reason=reason)


def _unposted(start: date, end: date) -> list[tuple[str, RowStatus, Sums]]:
    found = []
    for name, day in _POSTING_DAY.items():
        rows = kinds[name].rows.alias(day=day).filter(status__in=[*PENDING, RowStatus.ERROR], day__range=(start, end))
        tallies = by_status(kinds[name], rows)
        found += [(kinds[name].label, status, tallies[status]) for status in RowStatus if tallies[status].rows]
    return found
