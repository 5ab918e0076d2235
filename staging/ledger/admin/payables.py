from typing import Any

import django_filters as filters
from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet, Sum, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils import timezone

from batchjobs.kit.admin import FORM, Question, ReadOnlyAdmin, may_open, refusals_shown, report
from batchjobs.kit.html import link
from batchjobs.kit.text import counted
from staging.admin import StagedRowAdmin
from staging.admin.actions import ExportActions, ReasonForm
from staging.admin.filters import DATE, InquiryFilter, containing, filterset_of, ranges
from staging.api import admin_url
from staging.kinds import kinds, money
from staging.kinds.money import Sums
from staging.ledger import reversal
from staging.ledger.admin.source import PostingAdmin
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.ledger.reversal import Transactions
from staging.mending.moves import DISCARD
from staging.models import Import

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


class StagedInvoiceAdmin(StagedRowAdmin):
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

    def import_links(self, request: HttpRequest, source: Import) -> list[tuple[str, str]]:
        listing = admin_url("staging_ledger_vendortransaction_changelist")
        links = [("Its transactions", f"{listing}?import={source.pk}")] if may_open(request, listing) else []
        if request.user.has_perm(reversal.PERMISSION) and not source.reversed:
            links.append(
                ("Reverse this import", admin_url("staging_ledger_vendortransaction_reverse_import", source.pk))
            )
        return links

    def undone_postings(self, source: Import) -> Sums:
        return _sums(reversal.transactions_of(source).filter(reversals__isnull=False))


class ReversalForm(ReasonForm):
    posting_date = forms.DateField(
        widget=DATE,
        initial=lambda: timezone.localdate().isoformat(),
        help_text="Of the opposite entries, in an open period.",
    )


class TransactionAdmin(ReadOnlyAdmin, PostingAdmin, ExportActions):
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
        "reversing",
        "who_reversed",
    ]
    actions = ["reverse", "export_csv", "export_xlsx"]

    def has_reverse_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(reversal.PERMISSION)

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
                label="Vendor", method=lambda found, name, text: found.filter(vendor__in=_vendors_named(text))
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

    @admin.display(description="reversing")
    def reversing(self, posted: VendorTransaction) -> str:
        page = "staging_ledger_vendortransaction_change"
        if posted.reverses_id:
            return link(f"Reverses transaction {posted.reverses_id}", page, posted.reverses_id)
        opposite = next(iter(posted.reversals.all()), None)
        return link(f"Was reversed by transaction {opposite.pk}", page, opposite.pk) if opposite else ""

    @admin.display(description="reversed")
    def who_reversed(self, posted: VendorTransaction) -> str:
        opposite = posted if posted.reverses_id else posted.reversals.first()
        return f"By {opposite.reversed_by or 'a program'}: {opposite.description}" if opposite else "-"

    @admin.action(description="Reverse, with a reason", permissions=["reverse"])
    def reverse(self, request: HttpRequest, chosen: Transactions) -> HttpResponse | None:
        if (question := _reversal_question(request, chosen)).is_confirmed:
            with refusals_shown(request):
                day, reason = question.answers["posting_date"], question.answers["reason"]
                report(request, "Reversed", reversal.reverse(chosen, day, reason, by=request.user))
                return None
        return self.ask(request, question)

    def reverse_import_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        source = get_object_or_404(Import, pk=import_id, kind="vendor-invoices")
        unposted = kinds[source.kind].rows_of(source).filter(status__in=DISCARD.sources).count()
        sequel = f" The {counted(unposted, 'unposted row')} of {source} will be discarded for good." if unposted else ""
        if (question := _reversal_question(request, reversal.transactions_of(source), sequel)).is_confirmed:
            with refusals_shown(request):
                day, reason = question.answers["posting_date"], question.answers["reason"]
                report(request, "Reversed", reversal.reverse_import(source, day, reason, by=request.user))
                return redirect(admin_url("staging_import_change", import_id))
        return self.ask(request, question)


def _reversal_question(request: HttpRequest, chosen: Transactions, sequel: str = "") -> Question:
    sums = _sums(reversal.standing(chosen))
    reached = ", ".join(filter(None, [counted(sums.rows, "transaction"), sums.amounts]))
    intro = f"It applies to {reached}. Each gets an opposite entry, and its number is free again.{sequel}"
    return Question(request, "Reverse", intro, about=chosen, form=ReversalForm)


def _sums(transactions: Transactions) -> Sums:
    by_currency = transactions.order_by().values_list("currency").annotate(Count("pk"), Sum("amount"))
    return Sums(sum(number for _, number, _ in by_currency), {currency: total for currency, _, total in by_currency})


def _vendors_named(text: str) -> list[int]:
    """Exactly, or a reversal of all that the filter matches would take QA10 with QA1."""
    return list(Vendor.objects.filter(Q(account__iexact=text) | Q(name__iexact=text)).values_list("pk", flat=True))


def _vendors(text: str) -> list[int]:
    """A list: as a subquery under OR it would keep the scan of the ledger from being parallel."""
    return list(Vendor.objects.filter(containing(["account", "name"], text)).values_list("pk", flat=True))
