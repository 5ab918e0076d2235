from typing import Any
from urllib.parse import urlencode

import django_filters as filters
from django import forms
from django.contrib import admin
from django.db.models import QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.admin import GET, ReadOnlyAdmin
from batchjobs.kit.html import link_to
from batchjobs.kit.text import number
from staging.admin.actions import ExportActions
from staging.admin.audit import PeriodForm
from staging.admin.filters import InquiryFilter, filterset_of, ranges
from staging.api import admin_url
from staging.kinds import money
from staging.ledger.admin.master_data import MasterDataAdmin
from staging.ledger.admin.reversing import ReversibleAdmin, ReversibleRowAdmin
from staging.ledger.models import Account, LedgerEntry, StagedVoucher, Voucher
from staging.ledger.trial_balance import Balance, trial_balance


class AccountAdmin(MasterDataAdmin, ExportActions):
    code_field, fixed_by_postings = "number", ("number",)
    list_display = ["number", "name", "blocked"]
    fields = ["number", "name", "blocked"]
    list_filter = ["blocked"]
    search_fields = ["number", "name"]
    ordering = ["number"]
    actions = ["export_csv", "export_xlsx"]

    def has_change_permission(self, request: HttpRequest, obj: Account | None = None) -> bool:
        is_locked = obj is not None and obj.blocked and not request.user.has_perm("staging_ledger.unblock_account")
        return not is_locked and super().has_change_permission(request, obj)

    def has_postings(self, account: Account) -> bool:
        return LedgerEntry.objects.filter(account=account).exists()


class StagedVoucherAdmin(ReversibleRowAdmin):
    posts = Voucher


class VoucherAdmin(ReversibleAdmin):
    list_display = ["id", "journal", "number", "posting_date", "money", "reversing", "staged_row"]
    search_fields = ["number"]
    fields = ["journal", "number", "posting_date", "money", "its_entries", "staged_row", "reversing", "who_reversed"]

    def total_of(self, vouchers: QuerySet[Voucher]) -> str:
        """Add up only vouchers that are neither reversed nor reversals. A reversal's debits would double the amount."""
        total = super().total_of(vouchers.filter(holds_number=True))
        # Translators: This follows "Total:". A voucher stands if it is neither reversed nor a reversal.
        return total and _("{total}, of those that stand").format(total=total)

    def filterset(self) -> Any:
        labels = {"journal": _("Journal"), "number": _("Number")}
        exact = {name: filters.CharFilter(lookup_expr="iexact", label=label) for name, label in labels.items()}
        return filterset_of(exact | self.common_filters())

    @admin.display(description=gettext_lazy("entries"))
    def its_entries(self, voucher: Voucher) -> str:
        return format_html('<a href="{}">{}</a>', _entries_url(of_voucher=voucher.pk), number(voucher.entries.count()))


class LedgerEntryAdmin(ReadOnlyAdmin, ExportActions):
    list_display = ["id", "posting_date", "account", "debits", "credits", "description", "its_voucher", "origin"]
    list_select_related = ["account", "voucher"]
    list_filter = [InquiryFilter]
    search_fields = ["description"]
    fields = ["posting_date", "account", "debits", "credits", "description", "its_voucher", "origin"]
    actions = ["export_csv", "export_xlsx"]
    change_list_template = "staging/entry_list.html"

    def get_urls(self) -> list[URLPattern]:
        route = self.route("trial-balance/", self.trial_balance_view, "trial_balance", "view_ledgerentry", GET)
        return [route, *super().get_urls()]

    def filterset(self) -> Any:
        return filterset_of(
            {
                "account_number": filters.CharFilter("account__number", label=_("Account")),
                "currency": filters.CharFilter(lookup_expr="iexact", label=_("Currency")),
                **ranges("posting_date", _("posting date"), self.opts.get_field("posting_date")),
                "of_voucher": filters.NumberFilter(
                    "voucher_id", widget=forms.HiddenInput, label=_("Only those of one voucher.")
                ),
            }
        )

    def total_of(self, entries: QuerySet[LedgerEntry]) -> str:
        found = list(entries.order_by().values_list("currency").annotate(Sum("debit"), Sum("credit")))
        debits = money.in_words({currency: debit for currency, debit, _credit in found})
        credits = money.in_words({currency: credit for currency, _debit, credit in found})
        # Translators: This follows "Total:".
        return _("debits {debits}, credits {credits}").format(debits=debits, credits=credits) if found else ""

    @admin.display(description=gettext_lazy("debit"), ordering="debit")
    def debits(self, entry: LedgerEntry) -> str:
        return money.in_words({entry.currency: entry.debit}) if entry.debit else ""

    @admin.display(description=gettext_lazy("credit"), ordering="credit")
    def credits(self, entry: LedgerEntry) -> str:
        return money.in_words({entry.currency: entry.credit}) if entry.credit else ""

    @admin.display(description=gettext_lazy("voucher"))
    def its_voucher(self, entry: LedgerEntry) -> str:
        return link_to(entry.voucher)

    @admin.display(description=gettext_lazy("came from"))
    def origin(self, entry: LedgerEntry) -> str:
        if not (entry.voucher.source_id and self.admin_site.is_registered(StagedVoucher)):
            return ""
        url, line = admin_url("staging_ledger_stagedvoucher_change", entry.voucher.source_id), entry.source_line
        if line is None:
            return format_html('<a href="{}">{}</a>', url, _("Row {id}").format(id=entry.voucher.source_id))
        words = _("Line {line}").format(line=line)
        return format_html('<a class="nowrap" href="{0}?line={1}#line-{1}">{2}</a>', url, line, words)

    def trial_balance_view(self, request: HttpRequest) -> HttpResponse:
        latest = Voucher.objects.order_by("pk").values_list("posting_date", flat=True).last() or timezone.localdate()
        year = {
            "start": latest.replace(month=1, day=1).isoformat(),
            "end": latest.replace(month=12, day=31).isoformat(),
        }
        form, sections = PeriodForm(year | request.GET.dict()), {}
        if form.is_valid():
            start, end = form.cleaned_data["start"], form.cleaned_data["end"]
            period = {"posting_date_from": start, "posting_date_to": end}
            for currency, lines in trial_balance(start, end).items():
                sections[currency] = [_shown(line, currency, period) for line in lines]
        return self.page(request, "staging/trial_balance.html", _("Trial balance"), form=form, sections=sections)


def _shown(line: Balance, currency: str, period: dict[str, Any]) -> tuple[Account | None, str, list[str]]:
    url = _entries_url(account_number=line.account.number if line.account else "", currency=currency, **period)
    amounts = (line.opening, line.debit, line.credit, line.closing)
    return line.account, url, [number(money.exact(amount, currency)) for amount in amounts]


def _entries_url(**filtered: Any) -> str:
    return f"{admin_url('staging_ledger_ledgerentry_changelist')}?{urlencode(filtered)}"
