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

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, Question, ReadOnlyAdmin, may_open, refusals_shown, report
from batchjobs.kit.html import link
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import counted, spaced
from staging.admin import StagedRowAdmin
from staging.admin.actions import ExportActions, ReasonForm
from staging.admin.filters import InquiryFilter, ranges
from staging.api import admin_url
from staging.kinds import kinds, money
from staging.kinds.money import Sums
from staging.ledger import reversal
from staging.ledger.admin.source import PostingAdmin
from staging.ledger.models import ClosedPeriod
from staging.ledger.reversal import NOUNS, Postings
from staging.mending.moves import DISCARD
from staging.models import Import


class ReversibleRowAdmin(StagedRowAdmin):
    # The model of the postings that these rows become.
    posts: Any

    def import_links(self, request: HttpRequest, source: Import) -> list[tuple[str, str]]:
        pages = f"staging_ledger_{self.posts._meta.model_name}"
        listing = admin_url(f"{pages}_changelist")
        links = [(f"Its {NOUNS[self.posts]}s", f"{listing}?import={source.pk}")] if may_open(request, listing) else []
        if request.user.has_perm(reversal.permission_for(self.posts)) and not source.reversed:
            links.append(("Reverse this import", admin_url(f"{pages}_reverse_import", source.pk)))
        return links

    def undone_postings(self, source: Import) -> Sums:
        return reversal.sums_of(reversal.reversed_ones(reversal.postings_of(source)))


class ReversalForm(ReasonForm):
    posting_date = forms.DateField(
        required=False,
        help_text="Of the opposite entries. If it is empty, each gets the date of its posting or, where that lies in "
        "a closed period, today's.",
    )


class ReversibleAdmin(ReadOnlyAdmin, PostingAdmin, ExportActions):
    list_filter = [InquiryFilter]
    actions = ["reverse", "export_csv", "export_xlsx"]
    not_exported = ("holds_number", "holds_lookalikes", "year_start", "first_date")

    def total_of(self, postings: Postings) -> str:
        return reversal.sums_of(postings).amounts

    def buttons_of(self, posted: Any) -> dict[str, str]:
        return {"reverse": "Reverse"} if reversal.standing(self.model.objects.filter(pk=posted.pk)).exists() else {}

    def has_reverse_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(reversal.permission_for(self.model))

    def get_urls(self) -> list[URLPattern]:
        pattern, permission = "reverse-import/<int:import_id>/", f"reverse_{self.opts.model_name}"
        return [self.route(pattern, self.reverse_import_view, "reverse_import", permission, FORM), *super().get_urls()]

    def common_filters(self, *dates: str) -> dict[str, Any]:
        declared = {
            "import": filters.NumberFilter(
                label="Import number", method=lambda found, name, pk: found.filter(source__source_import_id=int(pk))
            ),
        }
        for name in ("posting_date", *dates, "amount"):
            declared |= ranges(name, spaced(name), self.opts.get_field(name))
        return declared

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        prefetch_related_objects(objects, "reversals")

    @admin.display(description="amount", ordering="amount")
    def money(self, posted: Any) -> str:
        return money.in_words({posted.currency: posted.amount})

    @admin.display(description="reversing")
    def reversing(self, posted: Any) -> str:
        page, noun = f"staging_ledger_{self.opts.model_name}_change", NOUNS[self.model]
        if posted.reverses_id:
            return link(f"Reverses {noun} {posted.reverses_id}", page, posted.reverses_id)
        opposite = next(iter(posted.reversals.all()), None)
        return link(f"Was reversed by {noun} {opposite.pk}", page, opposite.pk) if opposite else ""

    @admin.display(description="reversed")
    def who_reversed(self, posted: Any) -> str:
        opposite = posted if posted.reverses_id else posted.reversals.first()
        return f"By {opposite.reversed_by or 'a program'}: {opposite.description}" if opposite else "-"

    @admin.action(description="Reverse, with a reason", permissions=["reverse"])
    def reverse(self, request: HttpRequest, chosen: Postings) -> HttpResponse | None:
        if (question := _question(request, chosen)).is_confirmed:
            with refusals_shown(request):
                day, reason = question.answers["posting_date"], question.answers["reason"]
                report(request, "Reversed", reversal.reverse(chosen, day, reason, by=Actor.of(request.user)))
                return None
        return self.ask(request, question)

    def reverse_import_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        own = [kind.name for kind in kinds.values() if kind.model is self.opts.get_field("source").related_model]
        source = get_object_or_404(
            within_reach(Import.objects.all(), Actor.of(request.user)), pk=import_id, kind__in=own
        )
        unposted = kinds[source.kind].rows_of(source).filter(status__in=DISCARD.sources).count()
        sequel = f" The {counted(unposted, 'unposted row')} of {source} will be discarded for good." if unposted else ""
        if (question := _question(request, reversal.postings_of(source), sequel)).is_confirmed:
            with refusals_shown(request):
                day, reason = question.answers["posting_date"], question.answers["reason"]
                report(request, "Reversed", reversal.reverse_import(source, day, reason, by=Actor.of(request.user)))
                return redirect(admin_url("staging_import_change", import_id))
        return self.ask(request, question)


def _question(request: HttpRequest, chosen: Postings, sequel: str = "") -> Question:
    standing = reversal.standing(chosen).order_by()
    sums, noun = reversal.sums_of(standing), NOUNS[chosen.model]
    is_closed = reversal.in_closed_periods(list(ClosedPeriod.objects.all()))
    days = standing.aggregate(first=Min("posting_date"), last=Max("posting_date"), closed=Count("pk", filter=is_closed))
    reached = ", ".join(filter(None, [counted(sums.rows, noun), sums.amounts]))
    intro = f"It applies to {reached}. Each gets an opposite entry, and its number is free again.{sequel}"
    if days["closed"]:
        intro += f" Posted in a period that is closed now: {counted(days['closed'], noun)}."
    offered = None
    if days["closed"] == sums.rows:
        offered = timezone.localdate()
    elif days["first"] == days["last"]:
        offered = days["first"]
    form = partial(ReversalForm, initial={"posting_date": offered})
    return Question(request, "Reverse", intro, about=chosen, form=form)
