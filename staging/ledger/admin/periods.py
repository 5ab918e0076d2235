from typing import Any

from django.contrib import admin, messages
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, TruncDate
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import ModelForm, Question, ReadOnlyAdmin, refusals_shown
from batchjobs.kit.text import counted
from staging import approvals
from staging.admin.actions import ReasonForm
from staging.api import admin_url
from staging.kinds import kinds
from staging.ledger import closing
from staging.ledger.models import ClosedPeriod, PeriodEvent, StagedInvoice, StagedOutput, StagedVoucher
from staging.models import PENDING, RowStatus
from staging.reports.totals import by_status

_POSTING_DAY: dict[type, Any] = {
    StagedInvoice: Coalesce("posting_date", "invoice_date"),
    StagedVoucher: F("posting_date"),
    StagedOutput: Coalesce("posting_date", TruncDate("received_at")),
}


class PeriodForm(ModelForm):
    class Meta:
        model = ClosedPeriod
        fields = ["start", "end"]

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            closing.refuse_overlap(self.cleaned_data["start"], self.cleaned_data["end"])


class ClosedPeriodAdmin(ReadOnlyAdmin):
    list_display = ["start", "end"]
    ordering = ["-start"]
    actions = ["reopen"]

    def buttons_of(self, period: ClosedPeriod) -> dict[str, str]:
        return {"reopen": "Reopen"}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.add_closedperiod")

    def has_reopen_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.reopen_closedperiod")

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """First the dates, and then a question that says what closing them means."""
        Actor.of(request.user).require("staging_ledger.add_closedperiod")
        form = PeriodForm(request.POST if request.method == "POST" else None)
        if not form.is_valid():
            return self.page(request, "batchjobs/form.html", "Close a period", forms=[form], submit="Check")
        start, end = form.instance.start, form.instance.end
        question = Question(request, "Close the period", _closing_in_words(form.instance))
        if not question.is_confirmed:
            return self.ask(request, question, carried=[*question.carried, ("start", str(start)), ("end", str(end))])
        with refusals_shown(request):
            messages.success(
                request, f"The period {closing.close_period(start, end, by=Actor.of(request.user))} is closed."
            )
        return redirect(admin_url("staging_ledger_closedperiod_changelist"))

    @admin.action(description="Reopen, with a reason", permissions=["reopen"])
    def reopen(self, request: HttpRequest, periods: QuerySet[ClosedPeriod]) -> HttpResponse | None:
        if not (names := ", ".join(map(str, periods))):
            messages.warning(request, "That period has been reopened already.")
            return None
        others = {
            str(other) for one in periods for other in closing.overlapping(one.start, one.end).exclude(pk__in=periods)
        }
        still_closed = f" Except that {', '.join(sorted(others))} is closed too, and stays so." if others else ""
        intro = f"Rows can be posted into {names} again.{still_closed}"
        if not (question := Question(request, "Reopen", intro, about=periods, form=ReasonForm)).is_confirmed:
            return self.ask(request, question)
        closing.reopen_periods(periods, question.answers["reason"], by=Actor.of(request.user))
        messages.add_message(
            request, messages.WARNING if others else messages.SUCCESS, f"Reopened: {names}.{still_closed}"
        )
        return None


class PeriodEventAdmin(ReadOnlyAdmin):
    list_display = ["period", "what", "actor", "actor_id", "at", "reason"]
    list_display_links = None
    list_title = "Period history"

    def period(self, event: PeriodEvent) -> str:
        return event.subject

    @admin.display(description="action")
    def what(self, event: PeriodEvent) -> str:
        return event.action.capitalize()

    def reason(self, event: PeriodEvent) -> str:
        return event.detail


def _closing_in_words(period: ClosedPeriod) -> str:
    days = (period.end - period.start).days + 1
    length = counted(days, "day") + (f", which is {days / 365.25:.1f} years" if days > 366 else "")
    unposted = []
    for kind in (kind for kind in kinds.values() if kind.model in _POSTING_DAY):
        rows = kind.rows.alias(day=_POSTING_DAY[kind.model]).filter(
            status__in=[*PENDING, RowStatus.ERROR], day__range=(period.start, period.end)
        )
        for status, sums in by_status(kind, rows).items():
            if sums.rows:
                figures = ", ".join(filter(None, [counted(sums.rows, kind.noun), sums.amounts]))
                unposted.append(f"{kind.label}, {RowStatus(status).label}: {figures}.")
    rows_in_it = (
        "It has unposted rows, which will then fail with PERIOD_CLOSED." if unposted else "It has no unposted rows."
    )
    dated = [kind.name for kind in kinds.values() if kind.model in _POSTING_DAY]
    if files := approvals.waiting().filter(kind__in=dated, source_import__isnull=False).count():
        unposted.append(f"Not counted, and still waiting for approval: {counted(files, 'file')}.")
    return "\n".join(
        [f"{period} is {length}. Once it is closed, nothing can be posted into it.", rows_in_it, *unposted]
    )
