"""The pages on which a second person approves a file or a correction."""

from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import ngettext_lazy, pgettext_lazy

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import POST, CommentForm, ReadOnlyAdmin, refusals_shown, report, sent_number
from batchjobs.kit.scopes import is_within_reach, within_reach
from batchjobs.kit.site import admin_url
from staging import approvals, decisions
from staging.admin.access import kind_url, kinds_for
from staging.admin.outcomes import job_outcome
from staging.imports.naming_options import naming_controls
from staging.imports.options import ImportOptions
from staging.kinds import RegisteredKind, kinds, money, values
from staging.models import Approval, ApprovalStatus, Reading

CHANGES_ON_A_PAGE = 1000


def _with_its_row(kind: RegisteredKind, found: Reading, line: int | None, row_id: int, *change: str) -> tuple[Any, ...]:
    name, amount = found.changed_rows.get(str(row_id), ("", ""))
    return line, row_id, kind_url(kind, "change", row_id), name, amount, *change


class ApprovalAdmin(ReadOnlyAdmin):
    list_display = ["title", "state", "size", "asked_by", "asked_at", "decided_by"]
    list_filter = ["status"]
    search_fields = ["title"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return (
            super()
            .get_queryset(request)
            .filter(kind__in=map(str, kinds_for(request, "view")))
            .defer("row_ids", "correction")
        )

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:approval_id>/decide/", self.decide_view, "decide", "", POST), *super().get_urls()]

    @admin.display(description=pgettext_lazy("how many rows, and how much money", "size"))
    def size(self, approval: Approval) -> str:
        return approvals.size_of(approval)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        approval: Approval = self.object_to_show(request, object_id)
        kind, found, source = kinds[approval.kind], approval.found, approval.source_import
        is_waiting = approval.status == ApprovalStatus.WAITING
        only_row = within_reach(kind.rows.filter(pk__in=approval.row_ids[:2]), Actor.of(request.user))
        row = only_row.first() if len(approval.row_ids) == 1 and is_waiting else None
        changes = Paginator(found.changes, CHANGES_ON_A_PAGE).get_page(request.GET.get("page"))
        return self.page(
            request,
            "staging/approval.html",
            approval.title,
            approval=approval,
            kind=kind,
            reading=found,
            warnings=[naming_controls(warning, Form()) for warning in found.warnings],
            total=money.stored_in_words(found.totals),
            source=source if source and is_within_reach(source, Actor.of(request.user)) else None,
            choices=ImportOptions.from_json(source.options).in_words(kind) if source else [],
            facts=values.facts_of(kind, row) if row else [],
            row_url=row and kind_url(kind, "change", row.pk),
            form=CommentForm(),
            changes=changes,
            listed=[_with_its_row(kind, found, *change) for change in changes],
            before=money.stored_in_words(found.totals_before),
            after=money.stored_in_words(found.totals_after),
            may_decide=is_waiting and not approvals.why_not(request.user, approval),
            is_own=is_waiting and approvals.is_own(request.user, approval),
        )

    def decide_view(self, request: HttpRequest, approval_id: int) -> HttpResponse:
        approval, user = Approval.objects.get(pk=approval_id), request.user
        comment, answer = request.POST.get("comment", "").strip(), request.POST.get("answer", "").lower()
        with refusals_shown(request):
            if answer == "reject":
                decisions.reject(approval_id, user, comment)
                messages.success(request, _("You have rejected it."))
            elif answer == "withdraw":
                decisions.withdraw(approval_id, user, comment)
                messages.success(request, _("You have withdrawn it."))
            elif answer == "approve":
                effect = decisions.approve(approval_id, user, comment, rows_seen=sent_number(request, "rows"))
                if effect:
                    outcome = job_outcome(kinds[approval.kind], effect.started, effect.done)
                    said = ngettext_lazy(
                        "You have approved it. Changed {count} row.", "You have approved it. Changed {count} rows."
                    )
                    report(request, said, effect, outcome)
                else:
                    is_done = Approval.objects.filter(pk=approval_id, status=ApprovalStatus.APPROVED).exists()
                    later = _(
                        "The file is being read again. If it does what you were shown, it is approved and staged."
                    )
                    messages.success(request, _("You have approved it.") if is_done else later)
                    return redirect(admin_url("staging_import_change", approval.source_import_id))
        return redirect(admin_url("staging_approval_change", approval_id))
