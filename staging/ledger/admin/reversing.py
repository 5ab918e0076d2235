"""The pages of postings that can be reversed, and of the rows that post them."""

from functools import partial
from typing import Any

import django_filters as filters
from django import forms
from django.contrib import admin
from django.db.models import Count, Max, Min, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, ngettext_lazy, pgettext, pgettext_lazy

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, Question, ReadOnlyAdmin, may_open, refusals_shown, report
from batchjobs.kit.html import link
from batchjobs.kit.language import Words
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import number
from staging.admin import StagedRowAdmin
from staging.admin.actions import ExportActions, ReasonForm
from staging.admin.filters import InquiryFilter, ranges
from staging.api import admin_url
from staging.kinds import kinds, money
from staging.kinds.money import Sums
from staging.ledger import reversal
from staging.ledger.admin.source import PostingAdmin
from staging.ledger.models import ClosedPeriod, VendorTransaction, Voucher
from staging.ledger.reversal import Postings
from staging.mending.moves import DISCARD
from staging.models import Import

_REVERSED = {
    VendorTransaction: ngettext_lazy("Reversed {count} transaction.", "Reversed {count} transactions."),
    Voucher: ngettext_lazy("Reversed {count} voucher.", "Reversed {count} vouchers."),
}


class ReversibleRowAdmin(StagedRowAdmin):
    # The model of the postings that these rows become.
    posts: Any

    def import_links(self, request: HttpRequest, source: Import) -> list[tuple[str, str]]:
        pages = f"staging_ledger_{self.posts._meta.model_name}"
        listing = admin_url(f"{pages}_changelist")
        label = _("Its vouchers") if self.posts is Voucher else _("Its transactions")
        links = [(label, f"{listing}?import={source.pk}")] if may_open(request, listing) else []
        if request.user.has_perm(reversal.permission_for(self.posts)) and not source.reversed:
            links.append((_("Reverse this import"), admin_url(f"{pages}_reverse_import", source.pk)))
        return links

    def undone_postings(self, source: Import) -> Sums:
        return reversal.sums_of(reversal.reversed_ones(reversal.postings_of(source)))


class ReversalForm(ReasonForm):
    posting_date = forms.DateField(
        label=gettext_lazy("Posting date"),
        required=False,
        help_text=gettext_lazy(
            "Of the opposite entries. If it is empty, each gets the date of its posting or, where that lies in "
            "a closed period, today's."
        ),
    )


class ReversibleAdmin(ReadOnlyAdmin, PostingAdmin, ExportActions):
    list_filter = [InquiryFilter]
    actions = ["reverse", "export_csv", "export_xlsx"]
    not_exported = ("holds_number", "holds_lookalikes", "year_start", "first_date")

    def total_of(self, postings: Postings) -> str:
        return reversal.sums_of(postings).amounts

    def buttons_of(self, posted: Any) -> dict[str, Words]:
        is_standing = reversal.standing(self.model.objects.filter(pk=posted.pk)).exists()
        return {"reverse": pgettext("button", "Reverse")} if is_standing else {}

    def has_reverse_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(reversal.permission_for(self.model))

    def get_urls(self) -> list[URLPattern]:
        pattern, permission = "reverse-import/<int:import_id>/", f"reverse_{self.opts.model_name}"
        return [self.route(pattern, self.reverse_import_view, "reverse_import", permission, FORM), *super().get_urls()]

    def common_filters(self, *dates: str) -> dict[str, Any]:
        declared = {
            "import": filters.NumberFilter(
                label=_("Import number"), method=lambda found, name, pk: found.filter(source__source_import_id=int(pk))
            ),
        }
        labels = {"posting_date": _("posting date"), "invoice_date": _("invoice date"), "amount": _("amount")}
        for name in ("posting_date", *dates, "amount"):
            declared |= ranges(name, labels[name], self.opts.get_field(name))
        return declared

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        prefetch_related_objects(objects, "reversals")

    @admin.display(description=gettext_lazy("amount"), ordering="amount")
    def money(self, posted: Any) -> str:
        return money.in_words({posted.currency: posted.amount})

    # Translators: This column links a posting to its reversal, and a reversal to its posting.
    @admin.display(description=pgettext_lazy("column", "reversing"))
    def reversing(self, posted: Any) -> str:
        page, is_voucher = f"staging_ledger_{self.opts.model_name}_change", self.model is Voucher
        if posted.reverses_id:
            words = _("Reverses voucher {id}") if is_voucher else _("Reverses transaction {id}")
            return link(words.format(id=posted.reverses_id), page, posted.reverses_id)
        if not (opposite := next(iter(posted.reversals.all()), None)):
            return ""
        words = _("Was reversed by voucher {id}") if is_voucher else _("Was reversed by transaction {id}")
        return link(words.format(id=opposite.pk), page, opposite.pk)

    # Translators: This labels who reversed a posting, and why.
    @admin.display(description=pgettext_lazy("column", "reversed"))
    def who_reversed(self, posted: Any) -> str:
        if not (opposite := posted if posted.reverses_id else posted.reversals.first()):
            return "-"
        words = _("By {user}: {reason}") if opposite.reversed_by else _("By a program: {reason}")
        return words.format(user=opposite.reversed_by, reason=opposite.description)

    @admin.action(description=gettext_lazy("Reverse, with a reason"), permissions=["reverse"])
    def reverse(self, request: HttpRequest, chosen: Postings) -> HttpResponse | None:
        if (question := _question(request, chosen)).is_confirmed:
            with refusals_shown(request):
                day, reason = question.answers["posting_date"], question.answers["reason"]
                report(request, _REVERSED[self.model], reversal.reverse(chosen, day, reason, by=Actor.of(request.user)))
                return None
        return self.ask(request, question)

    def reverse_import_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        own = [kind.name for kind in kinds.values() if kind.model is self.opts.get_field("source").related_model]
        source = get_object_or_404(
            within_reach(Import.objects.all(), Actor.of(request.user)), pk=import_id, kind__in=own
        )
        unposted = kinds[source.kind].rows_of(source).filter(status__in=DISCARD.sources).count()
        discarding = ngettext(
            "The {count} unposted row of {source} will be discarded for good.",
            "The {count} unposted rows of {source} will be discarded for good.",
            unposted,
        )
        sequel = discarding.format(count=number(unposted), source=source) if unposted else ""
        if (question := _question(request, reversal.postings_of(source), sequel)).is_confirmed:
            with refusals_shown(request):
                day, reason = question.answers["posting_date"], question.answers["reason"]
                report(
                    request,
                    _REVERSED[self.model],
                    reversal.reverse_import(source, day, reason, by=Actor.of(request.user)),
                )
                return redirect(admin_url("staging_import_change", import_id))
        return self.ask(request, question)


def _question(request: HttpRequest, chosen: Postings, sequel: str = "") -> Question:
    standing = reversal.standing(chosen).order_by()
    sums = reversal.sums_of(standing)
    is_closed = reversal.in_closed_periods(list(ClosedPeriod.objects.all()))
    days = standing.aggregate(first=Min("posting_date"), last=Max("posting_date"), closed=Count("pk", filter=is_closed))
    said = [
        _reach_in_words(chosen.model, sums),
        _("Each gets an opposite entry, and its number is free again."),
        sequel,
    ]
    if days["closed"]:
        said.append(_closed_in_words(chosen.model, days["closed"]))
    offered = None
    if days["closed"] == sums.rows:
        offered = timezone.localdate()
    elif days["first"] == days["last"]:
        offered = days["first"]
    form = partial(ReversalForm, initial={"posting_date": offered})
    return Question(request, pgettext("button", "Reverse"), " ".join(filter(None, said)), about=chosen, form=form)


def _reach_in_words(model: Any, sums: Sums) -> str:
    if not sums.rows:
        return _("It applies to 0 vouchers.") if model is Voucher else _("It applies to 0 transactions.")
    if model is Voucher:
        words = ngettext(
            "It applies to {count} voucher, {amounts}.", "It applies to {count} vouchers, {amounts}.", sums.rows
        )
    else:
        words = ngettext(
            "It applies to {count} transaction, {amounts}.", "It applies to {count} transactions, {amounts}.", sums.rows
        )
    return words.format(count=number(sums.rows), amounts=sums.amounts)


def _closed_in_words(model: Any, count: int) -> str:
    if model is Voucher:
        words = ngettext(
            "Posted in a period that is closed now: {count} voucher.",
            "Posted in a period that is closed now: {count} vouchers.",
            count,
        )
    else:
        words = ngettext(
            "Posted in a period that is closed now: {count} transaction.",
            "Posted in a period that is closed now: {count} transactions.",
            count,
        )
    return words.format(count=number(count))
