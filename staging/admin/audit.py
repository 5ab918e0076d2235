"""The audit trail's list, and the page that exports it."""

from typing import Any

import django_filters as filters
from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern
from django.utils import formats, timezone
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext, pgettext_lazy

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, BaseAdmin, ReadOnlyAdmin, TypedForm, may_open, refusals_shown
from batchjobs.kit.audit import AuditEntry, actions_called, topics
from batchjobs.kit.site import admin_url
from staging.admin.access import kind_url
from staging.admin.actions import download
from staging.admin.filters import InquiryFilter, containing, filterset_of
from staging.kinds import kinds
from staging.reports import audit


class PeriodForm(TypedForm):
    start = forms.DateField(
        label=pgettext_lazy("date range", "From"), initial=lambda: timezone.localdate().replace(day=1)
    )
    end = forms.DateField(label=pgettext_lazy("date range", "To"), initial=timezone.localdate)

    def clean(self) -> None:
        if not self.errors and self.cleaned_data["end"] < self.cleaned_data["start"]:
            raise ValidationError(_("A period cannot end before it starts."))


class AuditExport(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("audit-trail/", self.audit_view, "audit_trail", "view_audittrail", GET), *super().get_urls()]

    def audit_view(self, request: HttpRequest) -> HttpResponseBase:
        if (form := PeriodForm(request.GET or None)).is_valid():
            start, end = form.cleaned_data["start"], form.cleaned_data["end"]
            extension = "xlsx" if request.GET.get("format") == "xlsx" else "csv"
            with refusals_shown(request):
                return download(
                    f"audit-trail-{start}-{end}", audit.trail(start, end, Actor.of(request.user)), extension
                )
        return self.page(request, "staging/audit_trail.html", _("Export the audit trail"), form=form, forms=[form])


class AuditTrailAdmin(ReadOnlyAdmin):
    list_title = gettext_lazy("Audit trail")
    list_display = ["at", "who", "what", "about", "amount", "details"]
    list_display_links = None
    list_filter = [InquiryFilter]
    search_fields = ["subject"]
    ordering = ["-at", "-pk"]
    reach_needs_lookups = True
    change_list_template = "staging/audit_list.html"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("staging.view_audittrail")

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[AuditEntry]:
        return audit.open_to(Actor.of(request.user))

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if not (text := search_term.strip()):
            return queryset, False
        as_text = {f"{name}_text": Cast(name, TextField()) for name in ("changes", "amounts")}
        found = containing(["subject", "detail", "actor", "changes_text"], text)
        for digits in _as_stored(text):
            found |= Q(amounts_text__contains=digits)
        return queryset.alias(**as_text).filter(found), False

    def filterset(self) -> Any:
        ids = {"row": _("Row number"), "import": _("Import number"), "job": _("Job number"), "run": _("Run number")}
        return filterset_of(
            {
                "topic": filters.ChoiceFilter(
                    label=pgettext("column", "About"), choices=[(name, one.label) for name, one in topics.items()]
                ),
                "user": filters.CharFilter("actor", "icontains", label=pgettext("column", "By")),
                "at_from": filters.DateFilter("at", "date__gte", label=pgettext("date range", "From")),
                "at_to": filters.DateFilter("at", "date__lte", label=pgettext("date range", "To")),
                "deed": filters.CharFilter(
                    label=_("Action"), method=lambda found, name, words: found.filter(action__in=actions_called(words))
                ),
                "kind": filters.ChoiceFilter(
                    label=_("Kind"), choices=[(kind.name, kind.label) for kind in kinds.values()]
                ),
                **{
                    name: filters.NumberFilter(f"{name}_id", label=label, max_digits=18, decimal_places=0)
                    for name, label in ids.items()
                },
            }
        )

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        for entry in objects:
            entry.links = [(url, label) for url, label in _links_of(entry) if may_open(request, url)]

    @admin.display(description=pgettext_lazy("column", "by"), ordering="actor")
    def who(self, entry: AuditEntry) -> str:
        return f"{entry.actor} ({entry.actor_id})" if entry.actor_id else entry.actor or _("A program")

    @admin.display(description=gettext_lazy("action"))
    def what(self, entry: AuditEntry) -> str:
        return str(capfirst(entry.deed))

    @admin.display(description=pgettext_lazy("column", "about"))
    def about(self, entry: Any) -> str:
        links = format_html_join(" ", '<a class="nowrap" href="{}">{}</a>', entry.links)
        topic = topics[entry.topic].label if entry.topic in topics else entry.topic
        return format_html('{}<div class="quiet">{} {}</div>', entry.subject, "" if links else topic, links)

    @admin.display(description=gettext_lazy("amount"))
    def amount(self, entry: AuditEntry) -> str:
        return format_html('<span class="nowrap">{}</span>', audit.amount_of(entry))

    @admin.display(description=gettext_lazy("details"))
    def details(self, entry: AuditEntry) -> str:
        return audit.detail_of(entry)


def _as_stored(amount: str) -> set[str]:
    """Return how an amount would be stored, if it was typed as pages show it or with a decimal point."""
    grouping, mark = formats.get_format("THOUSAND_SEPARATOR"), formats.get_format("DECIMAL_SEPARATOR")
    ungrouped = "".join(amount.split()) if grouping.isspace() else amount.replace(grouping, "")
    return {ungrouped.replace(mark, "."), amount}


def _links_of(entry: AuditEntry) -> list[tuple[str, str]]:
    links = []
    if entry.row_id and entry.kind in kinds:
        links.append((kind_url(kinds[entry.kind], "change", entry.row_id), _("Row {row}").format(row=entry.row_id)))
    if entry.import_id and not entry.row_id:
        # Translators: "Import" is a noun here, and is followed by its number.
        label = _("Import {number}").format(number=entry.import_id)
        links.append((admin_url("staging_import_change", entry.import_id), label))
    if entry.action in ("approve", "reject"):
        links.append((admin_url("batchjobs_run_change", entry.run_id), _("Run {run}").format(run=entry.run_id)))
    return links
