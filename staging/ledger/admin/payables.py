from typing import Any

import django_filters as filters
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from batchjobs.kit.admin import Question
from staging.admin.actions import ExportActions, ReasonForm
from staging.admin.filters import containing, filterset_of
from staging.ledger.admin.reversing import ReversibleAdmin, ReversibleRowAdmin
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.ledger.reversal import Postings

DUPLICATES = ("DUPLICATE_INVOICE", "POSSIBLE_DUPLICATE")


class VendorAdmin(ExportActions):
    list_display = ["account", "name", "blocked"]
    list_filter = ["blocked"]
    search_fields = ["account", "name"]
    fields = ["account", "name", "blocked"]
    ordering = ["account"]
    actions = ["export_csv", "export_xlsx"]

    def has_change_permission(self, request: HttpRequest, obj: Vendor | None = None) -> bool:
        """Renaming a blocked vendor would let a namesake take its invoices."""
        is_locked = obj is not None and obj.blocked and not request.user.has_perm("staging_ledger.unblock_vendor")
        return not is_locked and super().has_change_permission(request, obj)


class StagedInvoiceAdmin(ReversibleRowAdmin):
    posts = VendorTransaction
    actions = ["let_through"]

    def has_override_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.override_duplicate")

    @admin.action(description="Let a duplicate number through", permissions=["override"])
    def let_through(self, request: HttpRequest, chosen: QuerySet[StagedInvoice]) -> HttpResponse | None:
        duplicates = self.summary(self.failing_with(chosen, DUPLICATES))
        intro = f"{duplicates} These are in Error as duplicates, and are posted though their numbers have been used."
        if not (question := Question(request, "Let through", intro, about=chosen, form=ReasonForm)).is_confirmed:
            return self.ask(request, question)
        self.repost_changed(request, chosen, {"duplicate_allowed": True}, question.answers["reason"], code=DUPLICATES)
        return None


class TransactionAdmin(ReversibleAdmin):
    list_display = [
        "id",
        "vendor",
        "invoice_number",
        "invoice_date",
        "posting_date",
        "money",
        "reversing",
        "staged_row",
    ]
    list_select_related = ["vendor"]
    search_fields = ["invoice_number"]
    fields = [
        *("vendor", "invoice_number", "invoice_date", "posting_date", "money", "description"),
        *("staged_row", "reversing", "who_reversed"),
    ]

    def filterset(self) -> Any:
        vendor = filters.CharFilter(
            label="Vendor", method=lambda found, name, text: found.filter(vendor__in=_vendors_named(text))
        )
        return filterset_of({"vendor_text": vendor} | self.common_filters())

    def get_search_results(self, request: HttpRequest, queryset: Postings, search_term: str) -> tuple[Postings, bool]:
        if term := search_term.strip():
            queryset = queryset.filter(containing(["invoice_number"], term) | Q(vendor__in=_vendors(term)))
        return queryset, False


def _vendors_named(text: str) -> list[int]:
    """Exactly, or a reversal of all that the filter matches would take QA10 with QA1."""
    return list(Vendor.objects.filter(Q(account__iexact=text) | Q(name__iexact=text)).values_list("pk", flat=True))


def _vendors(text: str) -> list[int]:
    """A list: as a subquery under OR it would keep the scan of the ledger from being parallel."""
    return list(Vendor.objects.filter(containing(["account", "name"], text)).values_list("pk", flat=True))
