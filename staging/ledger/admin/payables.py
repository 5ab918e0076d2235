from collections import defaultdict
from datetime import date
from typing import Any
from urllib.parse import urlencode

import django_filters as filters
from dateutil.relativedelta import relativedelta
from django import forms
from django.contrib import admin
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import TruncMonth
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from batchjobs.kit import db
from batchjobs.kit.admin import Question
from batchjobs.kit.panels import Line, Panel
from batchjobs.kit.text import number
from staging.admin.actions import ExportActions, ReasonForm
from staging.admin.filters import containing, filterset_of
from staging.api import admin_url
from staging.errors import errorlog
from staging.kinds import money
from staging.kinds.money import Sums
from staging.ledger import reversal
from staging.ledger.admin.master_data import MasterDataAdmin
from staging.ledger.admin.reversing import ReversibleAdmin, ReversibleRowAdmin
from staging.ledger.models import StagedInvoice, Vendor, VendorTransaction
from staging.ledger.reversal import Postings

DUPLICATES = ("DUPLICATE_INVOICE", "POSSIBLE_DUPLICATE")
MOST_MONTHS = 24


class VendorAdmin(MasterDataAdmin, ExportActions):
    code_field, fixed_by_postings = "account", ("account",)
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

    def has_postings(self, vendor: Vendor) -> bool:
        return VendorTransaction.objects.filter(vendor=vendor).exists()

    def get_list_display(self, request: HttpRequest) -> Any:
        return [*super().get_list_display(request), *(["balance"] if _sees_transactions(request) else [])]

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        balances: dict[int, dict[str, Any]] = defaultdict(dict)
        posted = VendorTransaction.objects.filter(vendor__in=objects).values_list("vendor", "currency")
        for vendor_id, currency, total in posted.annotate(total=Sum("amount")):
            balances[vendor_id][currency] = total
        for vendor in objects:
            vendor._balance = money.in_words(balances[vendor.pk])

    @admin.display(description=gettext_lazy("balance"))
    def balance(self, vendor: Any) -> str:
        return format_html('<a href="{}">{}</a>', _transactions_url(vendor), vendor._balance) if vendor._balance else ""

    def panels_of(self, request: HttpRequest, vendor: Vendor) -> list[Panel]:
        if not _sees_transactions(request):
            return []
        posted = VendorTransaction.objects.filter(vendor=vendor)
        months, whole = _by_month(posted), reversal.sums_of(posted)
        # A reversal in the same month cancels out in that month's figure. A reversal in another month is explained.
        reversed_later, of_earlier = map(_by_month, _reversed_across_months(posted))
        lines = [Line(_("Balance"), _transactions_url(vendor), _transactions(whole.rows), whole.amounts or "0")]
        for month in sorted(months, reverse=True)[:MOST_MONTHS]:
            url = _transactions_url(vendor, posting_date_from=month, posting_date_to=month + relativedelta(day=31))
            details, figure = [_transactions(months[month].rows)], months[month].amounts
            if month in reversed_later:
                words = _("Of these, {amounts} was reversed in a later month")
                details.append(words.format(amounts=reversed_later[month].amounts))
                figure = _before_and_after(months[month].totals, reversed_later[month].totals)
            if month in of_earlier:
                words = _("Of these, {amounts} reverses postings of earlier months")
                details.append(words.format(amounts=of_earlier[month].amounts))
            # Translators: This is a month in figures, such as 2026-03. Write it as your language does.
            title = _("{year}-{month}").format(year=month.year, month=f"{month.month:02}")
            lines.append(Line(title, url, ". ".join(details), figure))
        return [Panel("months", _("Transactions, by the month of their posting date"), lines)]


class StagedInvoiceAdmin(ReversibleRowAdmin):
    posts = VendorTransaction
    actions = actions_for_errors = ["let_through"]

    def buttons_of(self, row: StagedInvoice) -> dict[str, str]:
        is_duplicate = errorlog.open_entries(self.kind).filter(row_id=row.pk, code__in=DUPLICATES).exists()
        return super().buttons_of(row) | ({"let_through": pgettext("button", "Let through")} if is_duplicate else {})

    def has_override_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging_ledger.override_duplicate")

    @admin.action(description=gettext_lazy("Let a duplicate number through"), permissions=["override"])
    def let_through(self, request: HttpRequest, chosen: QuerySet[StagedInvoice]) -> HttpResponse | None:
        duplicates = self.summary_of_change(self.failing_with(chosen, DUPLICATES), "duplicate_allowed")
        meaning = _("These are in Error as duplicates, and are posted though their numbers have been used.")
        title, intro = pgettext("button", "Let through"), f"{duplicates} {meaning}"
        if not (question := Question(request, title, intro, about=chosen, form=ReasonForm)).is_confirmed:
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
            label=_("Vendor"), method=lambda found, name, text: found.filter(vendor__in=_vendors_named(text))
        )
        one = filters.NumberFilter("vendor_id", widget=forms.HiddenInput, label=_("Only those of one vendor."))
        return filterset_of({"vendor_text": vendor, "of_vendor": one} | self.common_filters("invoice_date"))

    def get_search_results(self, request: HttpRequest, queryset: Postings, search_term: str) -> tuple[Postings, bool]:
        if term := search_term.strip():
            queryset = queryset.filter(containing(["invoice_number"], term) | Q(vendor__in=_vendors_containing(term)))
        return queryset, False


def _transactions(count: int) -> str:
    return ngettext("{count} transaction", "{count} transactions", count).format(count=number(count))


def _by_month(transactions: Postings) -> dict[date, Sums]:
    months: dict[date, Sums] = defaultdict(Sums)
    grouped = transactions.order_by().values_list(TruncMonth("posting_date"), "currency")
    for month, currency, count, total in grouped.annotate(Count("pk"), Sum("amount")):
        months[month].rows += count
        months[month].totals[currency] = total
    return dict(months)


def _before_and_after(posted: money.Totals, reversed_later: money.Totals) -> str:
    figures = []
    for currency, amount in sorted(posted.items()):
        figures.append(money.in_words({currency: amount}))
        if currency in reversed_later:
            rest = money.in_words({currency: amount - reversed_later[currency]})
            figures[-1] = _("{amount} ({rest} after reversals)").format(amount=figures[-1], rest=rest)
    return "; ".join(figures)


def _reversed_across_months(transactions: Postings) -> tuple[Postings, Postings]:
    """Those of the transactions that were reversed in another month, and their reversals."""
    month = TruncMonth("posting_date")
    month_of_original = VendorTransaction.objects.filter(pk=OuterRef("reverses")).values_list(month)
    reversals = transactions.exclude(reverses=None).alias(month=month).exclude(month=Subquery(month_of_original[:1]))
    pairs = list(reversals.values_list("reverses", "pk"))
    originals = db.with_ids(transactions, sorted(original_id for original_id, _reversal_id in pairs))
    opposites = db.with_ids(transactions, sorted(reversal_id for _original_id, reversal_id in pairs))
    return originals, opposites


def _sees_transactions(request: HttpRequest) -> bool:
    return request.user.has_perm("staging_ledger.view_vendortransaction")


def _transactions_url(vendor: Vendor, **filtered: Any) -> str:
    return (
        f"{admin_url('staging_ledger_vendortransaction_changelist')}?{urlencode({'of_vendor': vendor.pk} | filtered)}"
    )


def _vendors_named(text: str) -> list[int]:
    """The ids of the vendors with exactly this account or name, so that reversing all of QA1 does not take QA10 too."""
    return list(Vendor.objects.filter(Q(account__iexact=text) | Q(name__iexact=text)).values_list("pk", flat=True))


def _vendors_containing(text: str) -> list[int]:
    """The ids of the vendors whose account or name contains the text.

    They are fetched as a list, because a subquery under OR would keep the scan of the ledger from being parallel.
    """
    return list(Vendor.objects.filter(containing(["account", "name"], text)).values_list("pk", flat=True))
