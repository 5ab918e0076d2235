from typing import Any

import django_filters as filters
from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet, Sum, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html_join

from batchjobs.kit.admin import FORM, ReadOnlyAdmin, answers, refusals_shown, report
from batchjobs.kit.html import link, link_to
from batchjobs.kit.text import counted
from staging.admin import StagedRowAdmin
from staging.admin.actions import ExportActions, ReasonForm
from staging.admin.filters import DATE, InquiryFilter, containing, filterset_of, ranges
from staging.api import admin_url
from staging.kinds import kinds, money
from staging.ledger.admin.source import PostingAdmin
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.ledger.reversal import reverse
from staging.mending import discard
from staging.models import Import, RowStatus

Transactions = QuerySet[VendorTransaction]


class VendorAdmin(ExportActions):
    list_display = ["account", "name", "blocked"]
    list_filter = ["blocked"]
    search_fields = ["account", "name"]
    fields = ["account", "name", "blocked"]
    ordering = ["account"]
    actions = ["export_csv", "export_xlsx"]

    def get_readonly_fields(self, request: HttpRequest, obj: Vendor | None = None) -> list[str]:
        """Renaming a blocked vendor would let a namesake take its invoices."""
        locked = obj is not None and obj.blocked and not request.user.has_perm("staging_ledger.unblock_vendor")
        return ["account", "name", "blocked"] if locked else []

    def save_model(self, request: HttpRequest, obj: Vendor, form: Any, change: bool) -> None:
        obj.save(update_fields=form.changed_data if change else None)


class StagedInvoiceAdmin(StagedRowAdmin):
    actions = ["let_through"]

    def has_override_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.override_duplicate")

    @admin.action(description="Let a duplicate number through", permissions=["override"])
    def let_through(self, request: HttpRequest, chosen: QuerySet[StagedInvoice]) -> HttpResponse | None:
        if not (form := ReasonForm(answers(request))).is_valid():
            intro = (
                f"{self.summary(chosen)} Those in Error as duplicates are posted, though their number has been used."
            )
            return self.ask(request, "Let through", form, intro=intro)
        changes, reason = {"duplicate_allowed": True}, form.cleaned_data["reason"]
        self.repost_changed(request, chosen, changes, reason, code="DUPLICATE_INVOICE")
        return None

    def import_links(self, request: HttpRequest, source: Any) -> list[tuple[str, str]]:
        links = [("Its transactions", f"{admin_url('staging_ledger_vendortransaction_changelist')}?import={source.pk}")]
        if request.user.has_perm("staging_ledger.reverse_vendortransaction"):
            links.append(
                ("Reverse this import", admin_url("staging_ledger_vendortransaction_reverse_import", source.pk))
            )
        return links


class ReversalForm(ReasonForm):
    posting_date = forms.DateField(
        widget=DATE,
        initial=lambda: timezone.localdate().isoformat(),
        help_text="Of the opposite entries, in an open period.",
    )


class TransactionAdmin(ReadOnlyAdmin, PostingAdmin, ExportActions):
    list_display = ["id", "vendor", "invoice_number", "invoice_date", "posting_date", "money", "reversal", "staged_row"]
    list_select_related = ["vendor"]
    list_filter = [InquiryFilter]
    search_fields = ["invoice_number"]
    fields = [
        "vendor",
        "invoice_number",
        "invoice_date",
        "posting_date",
        "money",
        "description",
        "staged_row",
        "reversal",
        "reversed_by",
    ]
    actions = ["reverse", "export_csv", "export_xlsx"]

    def has_reverse_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.reverse_vendortransaction")

    def get_urls(self) -> list[URLPattern]:
        route = self.route(
            "reverse-import/<int:import_id>/",
            self.reverse_import_view,
            "reverse_import",
            "reverse_vendortransaction",
            FORM,
        )
        return [route, *super().get_urls()]

    def filterset(self) -> Any:
        declared = {
            "vendor_text": filters.CharFilter(
                label="Vendor", method=lambda found, name, text: found.filter(vendor__in=_vendors(text))
            ),
            "import": filters.NumberFilter(
                label="Import number", method=lambda found, name, pk: found.filter(source__source_import_id=int(pk))
            ),
        }
        for name in ("posting_date", "amount"):
            declared |= ranges(name, name.replace("_", " "), self.opts.get_field(name))
        return filterset_of(declared)

    def get_search_results(
        self, request: HttpRequest, queryset: Transactions, search_term: str
    ) -> tuple[Transactions, bool]:
        if term := search_term.strip():
            queryset = queryset.filter(containing(["invoice_number"], term) | Q(vendor__in=_vendors(term)))
        return queryset, False

    def prepare_page(self, objects: list[VendorTransaction]) -> None:
        prefetch_related_objects(objects, "reversals")

    @admin.display(description="amount", ordering="amount")
    def money(self, posted: VendorTransaction) -> str:
        return money.in_words({posted.currency: posted.amount})

    def reversal(self, posted: VendorTransaction) -> str:
        if posted.reverses_id:
            return link(f"Reverses {posted.reverses_id}", "staging_ledger_vendortransaction_change", posted.reverses_id)
        return format_html_join("", "{}", ((link_to(opposite),) for opposite in posted.reversals.all()))

    @admin.action(description="Reverse, with a reason", permissions=["reverse"])
    def reverse(self, request: HttpRequest, chosen: Transactions) -> HttpResponse | None:
        if (form := ReversalForm(answers(request))).is_valid():
            with refusals_shown(request):
                _reverse(request, chosen, form)
                return None
        return self.ask(request, "Reverse", form, intro=_reversal_intro(chosen))

    def reverse_import_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        """What it has not posted is discarded, or the next re-post would bring part of it back."""
        kind = kinds["vendor-invoices"]
        rows = kind.rows_of(get_object_or_404(Import, pk=import_id, kind=kind.name))
        chosen = VendorTransaction.objects.filter(source__in=rows)
        if (form := ReversalForm(answers(request))).is_valid():
            with refusals_shown(request), transaction.atomic():
                discarded = discard(kind, rows, form.cleaned_data["reason"], by=request.user).done
                if rows.filter(status=RowStatus.IN_PROCESSING).exists():
                    raise ValidationError("This import is being posted. Wait for its job, or cancel that.")
                _reverse(request, chosen, form)
                if discarded:
                    messages.success(request, f"Discarded {counted(discarded, 'unposted row')}.")
                return redirect(admin_url("staging_import_change", import_id))
        return self.ask(request, "Reverse", form, intro=f"{_reversal_intro(chosen)} Unposted rows are discarded.")


def _reverse(request: HttpRequest, chosen: Transactions, form: ReversalForm) -> None:
    data = form.cleaned_data
    report(request, "Reversed", reverse(chosen, data["posting_date"], data["reason"], by=request.user))


def _reversal_intro(chosen: Transactions) -> str:
    totals = money.in_words(dict(chosen.order_by().values_list("currency").annotate(total=Sum("amount"))))
    number = counted(chosen.count(), "transaction")
    return f"Chosen: {number}, {totals}. Each gets an opposite entry, and its number is free again."


def _vendors(text: str) -> list[int]:
    """A list: as a subquery under OR it would keep the scan of the ledger from being parallel."""
    return list(Vendor.objects.filter(containing(["account", "name"], text)).values_list("pk", flat=True))
