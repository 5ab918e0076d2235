from typing import Any

from django.contrib import admin, messages
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, TruncDate
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import ModelForm, Question, ReadOnlyAdmin, refusals_shown
from batchjobs.kit.language import Words
from batchjobs.kit.text import number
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

    def buttons_of(self, period: ClosedPeriod) -> dict[str, Words]:
        return {"reopen": pgettext("button", "Reopen")}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.add_closedperiod")

    def has_reopen_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.reopen_closedperiod")

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """First the dates, and then a question that says what closing them means."""
        Actor.of(request.user).require("staging_ledger.add_closedperiod")
        form = PeriodForm(request.POST if request.method == "POST" else None)
        if not form.is_valid():
            submit = pgettext("button", "Check")
            return self.page(request, "batchjobs/form.html", _("Close a period"), forms=[form], submit=submit)
        start, end = form.instance.start, form.instance.end
        question = Question(request, _("Close the period"), _closing_in_words(form.instance))
        if not question.is_confirmed:
            return self.ask(request, question, carried=[*question.carried, ("start", str(start)), ("end", str(end))])
        with refusals_shown(request):
            period = closing.close_period(start, end, by=Actor.of(request.user))
            messages.success(request, _("The period {period} is closed.").format(period=period))
        return redirect(admin_url("staging_ledger_closedperiod_changelist"))

    @admin.action(description=gettext_lazy("Reopen, with a reason"), permissions=["reopen"])
    def reopen(self, request: HttpRequest, periods: QuerySet[ClosedPeriod]) -> HttpResponse | None:
        if not (names := ", ".join(map(str, periods))):
            messages.warning(request, _("That period has been reopened already."))
            return None
        others = {
            (other.start, other.end): str(other)
            for one in periods
            for other in closing.overlapping(one.start, one.end).exclude(pk__in=periods)
        }
        listed = ", ".join(others[days] for days in sorted(others))
        still_closed = (
            " " + _("Except that {periods} is closed too, and stays so.").format(periods=listed) if others else ""
        )
        title = pgettext("button", "Reopen")
        intro = _("Rows can be posted into {periods} again.").format(periods=names) + still_closed
        if not (question := Question(request, title, intro, about=periods, form=ReasonForm)).is_confirmed:
            return self.ask(request, question)
        closing.reopen_periods(periods, question.answers["reason"], by=Actor.of(request.user))
        outcome = _("Reopened: {periods}.").format(periods=names) + still_closed
        messages.add_message(request, messages.WARNING if others else messages.SUCCESS, outcome)
        return None


class PeriodEventAdmin(ReadOnlyAdmin):
    list_display = ["period", "what", "actor", "actor_id", "at", "reason"]
    list_display_links = None
    list_title = gettext_lazy("Period history")

    @admin.display(description=gettext_lazy("period"))
    def period(self, event: PeriodEvent) -> str:
        return event.subject

    @admin.display(description=gettext_lazy("action"))
    def what(self, event: PeriodEvent) -> str:
        return str(capfirst(event.deed))

    @admin.display(description=gettext_lazy("reason"))
    def reason(self, event: PeriodEvent) -> str:
        return event.detail


def _closing_in_words(period: ClosedPeriod) -> str:
    unposted = []
    for kind in (kind for kind in kinds.values() if kind.model in _POSTING_DAY):
        rows = kind.rows.alias(day=_POSTING_DAY[kind.model]).filter(
            status__in=[*PENDING, RowStatus.ERROR], day__range=(period.start, period.end)
        )
        for status, sums in by_status(kind, rows).items():
            if sums.rows:
                figures = ", ".join(filter(None, [kind.how_many(sums.rows), sums.amounts]))
                unposted.append(f"{kind.label}, {RowStatus(status).label}: {figures}.")
    rows_in_it = (
        _("It has unposted rows, which will then fail with PERIOD_CLOSED.")
        if unposted
        else _("It has no unposted rows.")
    )
    dated = [kind.name for kind in kinds.values() if kind.model in _POSTING_DAY]
    if files := approvals.waiting().filter(kind__in=dated, source_import__isnull=False).count():
        waiting = ngettext(
            "Not counted, and still waiting for approval: {count} file.",
            "Not counted, and still waiting for approval: {count} files.",
            files,
        )
        unposted.append(waiting.format(count=number(files)))
    meaning = _("Once it is closed, nothing can be posted into it.")
    return "\n".join([f"{_length_in_words(period)} {meaning}", rows_in_it, *unposted])


def _length_in_words(period: ClosedPeriod) -> str:
    days = (period.end - period.start).days + 1
    if days > 366:
        words = ngettext(
            "{period} is {count} day, which is {years} years.",
            "{period} is {count} days, which is {years} years.",
            days,
        )
    else:
        words = ngettext("{period} is {count} day.", "{period} is {count} days.", days)
    return words.format(period=period, count=number(days), years=number(days / 365.25, 1))
