"""The error log, and the rows in Error grouped by cause."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.contrib import admin, messages
from django.contrib.admin.utils import quote
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import NoReverseMatch, URLPattern, reverse
from django.utils.html import format_html
from django.utils.text import capfirst

from batchjobs.kit.admin import FORM, GET, ReadOnlyAdmin, may_open, not_newer
from batchjobs.kit.html import badge, when
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_site, admin_url
from batchjobs.kit.text import counted
from batchjobs.models import ACTIVE, BatchTask, Status
from staging.admin import actions, filters
from staging.admin.access import failed_url, kind_url, kinds_in_log
from staging.admin.mend_links import mend_link_for
from staging.each.kind import CHOSEN_TASK
from staging.errors import errorlog
from staging.errors.causes import causes_of, same_cause
from staging.kinds import RegisteredKind, Rows, every_kind, kinds, record_kinds
from staging.mending import export
from staging.models import ErrorEntry, RecordKey, Selection

MOST_CAUSES = 50


class ErrorLogAdmin(ReadOnlyAdmin, actions.RowActions):
    list_display = ["code", "message", "staged_row", "at", "outcome"]
    list_filter = [filters.InquiryFilter, filters.LogTabs]
    list_title = "Error log"
    reach_needs_lookups = True
    search_fields = ["message"]
    fields = ["staged_row", "code", "message", "cell", "at", "outcome", "traceback"]
    change_list_template = "staging/error_list.html"

    def __init__(self, *args: Any) -> None:
        self.actions = ["repost", *actions.change_actions(kinds.values()), "discard", "export_csv", "export_xlsx"]
        super().__init__(*args)

    def get_queryset(self, request: HttpRequest) -> QuerySet[ErrorEntry]:
        return super().get_queryset(request).filter(kind__in=[kind.name for kind in kinds_in_log(request)])

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request, obj) or bool(kinds_in_log(request))

    def has_module_permission(self, request: HttpRequest) -> bool:
        return super().has_module_permission(request) or self.has_view_permission(request)

    def buttons_of(self, entry: ErrorEntry) -> dict[str, str]:
        labels = ("Retry", "Dismiss") if entry.kind in record_kinds else ("Re-post", "Discard")
        return {} if entry.resolved_at else dict(zip(("repost", "discard"), labels, strict=True))

    @admin.action(description="Re-post, or retry", permissions=["mend"])
    def repost(self, request: HttpRequest, chosen: Rows) -> None:
        super().repost(request, chosen)

    @admin.action(description="Discard or dismiss, with a reason", permissions=["mend"])
    def discard(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        return super().discard(request, chosen)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        _link_records(request, listed.result_list)
        return listed

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if entry := super().get_object(request, *args, **kwargs):
            _link_records(request, [entry])
        return entry

    def get_search_results(self, request: HttpRequest, queryset: Rows, search_term: str) -> tuple[Rows, bool]:
        return queryset.filter(filters.containing(["message"], search_term.strip())) if search_term else queryset, False

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("causes/", self.causes_view, "causes", "", GET),
            self.route("<int:entry_id>/repost-cause/", self.repost_cause_view, "repost_cause", "", FORM),
            *super().get_urls(),
        ]

    def filterset(self) -> Any:
        return filters.log_filterset()

    def kinds(self) -> list[RegisteredKind]:
        return list(every_kind.values())

    def rows_by_kind(self, chosen: Rows) -> actions.Selection:
        names = chosen.order_by("kind").values_list("kind", flat=True).distinct()
        return [
            (kind, errorlog.failing(kind.rows, chosen.filter(kind=kind.name)))
            for kind in map(every_kind.__getitem__, names)
        ]

    def actionable(self, chosen: Rows) -> Rows:
        """A resolved entry's row may be in Error again, for a reason that the user has not looked at."""
        return chosen.filter(resolved_at=None)

    def apply(self, request: HttpRequest, chosen: Rows, verb: str, operation: actions.Operation) -> None:
        if resolved := chosen.exclude(resolved_at=None).count():
            messages.warning(request, f"Left alone: {counted(resolved, 'error')} resolved already.")
        super().apply(request, chosen, verb, operation)

    def sheet(self, request: HttpRequest, chosen: Rows) -> export.Sheet:
        """The rows with their reasons, so that the file can mend them. Of several kinds, the entries themselves."""
        selection = self.rows_by_kind(chosen)
        return export.sheet_of(*selection[0]) if len(selection) == 1 else export.sheet_of_model(chosen, ["company"])

    def export_caveat(self, chosen: Rows) -> str:
        if len(selection := self.rows_by_kind(chosen)) < 2:
            return ""
        return (
            f"These errors are of several kinds: {', '.join(kind.plural for kind, _ in selection)}. The file will list "
            "the errors, and cannot be uploaded back. To correct rows in a spreadsheet, filter by one kind first."
        )

    @admin.display(description="row")
    def staged_row(self, entry: Any) -> str:
        if entry.kind in record_kinds:
            return format_html('<span class="nowrap">{}</span>', entry._record)
        url = kind_url(kinds[entry.kind], "change", entry.row_id)
        return format_html('<a class="nowrap" href="{}">{}</a>', url, kinds[entry.kind].model(pk=entry.row_id))

    def outcome(self, entry: ErrorEntry) -> str:
        if not entry.resolved_at:
            return badge("error", "Open")
        return format_html(
            "{} by {}, {}", entry.resolution.capitalize(), entry.resolved_by or "a program", when(entry.resolved_at)
        )

    def causes_view(self, request: HttpRequest) -> HttpResponse:
        sections = []
        for kind in kinds_in_log(request):
            if causes := causes_of(kind, MOST_CAUSES, request.user):
                samples = kind.rows.in_bulk([cause.row_id for cause in causes])
                listed = []
                for cause in causes:
                    rows_url = failed_url(kind, like_entry=cause.entry_id)
                    listed.append(
                        (
                            cause,
                            rows_url,
                            mend_link_for(request, kind, samples[cause.row_id], cause.code, cause.entry_id),
                        )
                    )
                sections.append((kind, listed, kind.allows(request.user, "change"), len(causes) == MOST_CAUSES))
        # Rows that are being re-posted may be back in a moment.
        reposts = within_reach(BatchTask.objects.all(), request.user).filter(
            job__status__in=[Status.WAITING, *ACTIVE], name__in=["staging.post", CHOSEN_TASK], params__chosen=True
        )
        return self.page(request, "staging/causes.html", "Errors by cause", sections=sections, is_live=reposts.exists())

    def repost_cause_view(self, request: HttpRequest, entry_id: int) -> HttpResponse:
        kind = every_kind[get_object_or_404(self.get_queryset(request), pk=entry_id).kind]
        kind.require(request.user, "change")
        if request.method != "POST":
            return self._offer_repost(request, kind, entry_id)
        if (seen := not_newer(request, same_cause(kind, entry_id, request.user))).exists():
            self.repost(request, seen)
        else:
            messages.warning(request, "Those rows have been re-posted or discarded since. Nothing was done.")
        return redirect(admin_url("staging_errorentry_causes"))

    def _offer_repost(self, request: HttpRequest, kind: RegisteredKind, entry_id: int) -> HttpResponse:
        """After someone has removed a cause."""
        entries = same_cause(kind, entry_id, request.user)
        if not (newest := entries.order_by("pk").last()):
            return redirect(admin_url("staging_errorentry_causes"))
        context = {"entry": newest, "rows": actions.rows_in_words(kind, errorlog.failing(kind.rows, entries))}
        return self.page(request, "staging/offer_repost.html", "Re-post them now?", **context)


def _link_records(request: HttpRequest, entries: Iterable[Any]) -> None:
    """Each entry about a record gets its name, and a link to its own page if the user may open that."""
    if not (entries := [entry for entry in entries if entry.kind in record_kinds]):
        return
    keys = RecordKey.objects.in_bulk({entry.row_id for entry in entries})
    selections = Selection.objects.in_bulk({key.selection_id for key in keys.values()})
    for entry in entries:
        entry._record = "A record that has since been processed"
        if key := keys.get(entry.row_id):
            entry._record = _record_link(request, selections[key.selection_id].model, key.key)


def _record_link(request: HttpRequest, label: str, key: str) -> str:
    try:
        meta = apps.get_model(label)._meta
    except LookupError:
        return f"{label} {key}"
    name = f"{capfirst(meta.verbose_name)} {key}"
    for site in dict.fromkeys([admin_site(), admin.site]):
        with suppress(NoReverseMatch):
            url = reverse(f"{site.name}:{meta.app_label}_{meta.model_name}_change", args=[quote(key)])
            return format_html('<a href="{}">{}</a>', url, name) if may_open(request, url) else name
    return name
