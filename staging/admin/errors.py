"""The error log, and the rows in Error grouped by cause."""

import re
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, GET, ReadOnlyAdmin, not_newer
from batchjobs.kit.html import badge, when
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from batchjobs.models import ACTIVE, BatchTask, Status
from staging.admin import actions, filters
from staging.admin.access import failed_url, kind_url, kinds_in_log
from staging.admin.failed_records import describe_records
from staging.admin.mend_links import mend_link_for
from staging.admin.outcomes import job_outcome
from staging.each.earlier_errors import FAILED_AGAIN, PROCESSED_LATER
from staging.each.kind import CHOSEN_TASK
from staging.errors import errorlog
from staging.errors.causes import causes_of, same_cause
from staging.kinds import RegisteredKind, Rows, every_kind, kinds, record_kinds
from staging.mending import export
from staging.mending.moves import DISCARD, REPOST
from staging.models import ErrorEntry, RowStatus
from staging.posting.counts import IN_ERROR

MOST_CAUSES = 50
_RETRY_OUTCOMES = {
    RowStatus.TO_BE_PROCESSED: ("waiting", gettext_lazy("Waits for its retry")),
    RowStatus.IN_PROCESSING: ("executing", gettext_lazy("Being retried")),
    RowStatus.PROCESSED: ("processed", gettext_lazy("No longer fails")),
    RowStatus.ERROR: ("error", gettext_lazy("Failed again")),
}
# What a user did about an error, and the same if a program did it.
_ROW_RESOLUTIONS = {
    REPOST.action: (gettext_lazy("Re-posted by {user}, {time}"), gettext_lazy("Re-posted by a program, {time}")),
    DISCARD.action: (gettext_lazy("Discarded by {user}, {time}"), gettext_lazy("Discarded by a program, {time}")),
}
_RECORD_RESOLUTIONS = {
    REPOST.action: (gettext_lazy("Retried by {user}, {time}"), gettext_lazy("Retried by a program, {time}")),
    DISCARD.action: (gettext_lazy("Dismissed by {user}, {time}"), gettext_lazy("Dismissed by a program, {time}")),
}
# A later run closes a record's error, and stores its own name, such as "run 7", as who did so.
_RUN_RESOLUTIONS = {
    FAILED_AGAIN: gettext_lazy("Failed again in run {run}, {time}"),
    PROCESSED_LATER: gettext_lazy("Processed by run {run}, {time}"),
}


def _resolution_of(entry: ErrorEntry) -> str:
    time = when(entry.resolved_at)
    if said := _RUN_RESOLUTIONS.get(entry.resolution):
        if run := re.search(r"\d+", entry.resolved_by):
            return format_html(str(said), run=run[0], time=time)
        # A migration has closed some errors without naming the run.
        return format_html(_("Failed again in a later run, {time}"), time=time)
    by_user, by_program = (_RECORD_RESOLUTIONS if entry.kind in record_kinds else _ROW_RESOLUTIONS)[entry.resolution]
    return format_html(str(by_user if entry.resolved_by else by_program), user=entry.resolved_by, time=time)


class ErrorLogAdmin(ReadOnlyAdmin, actions.RowActions):
    list_display = ["code", "message", "staged_row", "at", "outcome"]
    list_filter = [filters.InquiryFilter, filters.LogTabs]
    list_title = gettext_lazy("Error log")
    reach_needs_lookups = True
    search_fields = ["message"]
    fields = ["staged_row", "code", "message", "cell", "at", "outcome", "traceback"]
    change_list_template = "staging/error_list.html"

    def __init__(self, *args: Any) -> None:
        changes = actions.change_actions(kinds.values())
        self.actions = ["repost", *changes, "discard", "export_csv", "export_xlsx"]
        self.narrowed_actions = ["repost", "discard", *(change.__name__ for change in changes)]
        super().__init__(*args)

    def get_queryset(self, request: HttpRequest) -> QuerySet[ErrorEntry]:
        return super().get_queryset(request).filter(kind__in=[kind.name for kind in kinds_in_log(request)])

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request, obj) or bool(kinds_in_log(request))

    def has_module_permission(self, request: HttpRequest) -> bool:
        return super().has_module_permission(request) or self.has_view_permission(request)

    def fitting_actions(self, request: HttpRequest) -> dict[str, str | None]:
        """Choose the actions and their labels by the kinds that have open errors in this list."""
        listed = [kind for kind in self._kinds_listed(request) if kind.allows(Actor.of(request.user), "change")]
        changes = {
            f"change_{name}" for name in actions.changeable_fields(kind for kind in listed if kind.name in kinds)
        }
        fitting: dict[str, str | None] = dict.fromkeys(changes)
        are_records = {kind.name in record_kinds for kind in listed}
        if are_records == {True}:
            fitting |= {"repost": pgettext("button", "Retry"), "discard": _("Dismiss, with a reason")}
        elif are_records == {False}:
            fitting |= {"repost": pgettext("button", "Re-post"), "discard": _("Discard, with a reason")}
        elif listed:
            fitting |= {"repost": None, "discard": None}
        return fitting

    def _kinds_listed(self, request: HttpRequest) -> list[RegisteredKind]:
        if request.GET.get("state") == "resolved":
            return []
        entries = self.filterset()(request.GET, self.get_queryset(request).filter(resolved_at=None), request=request).qs
        return [kind for kind in kinds_in_log(request) if entries.filter(kind=kind.name).exists()]

    def buttons_of(self, entry: ErrorEntry) -> dict[str, str]:
        if entry.resolved_at:
            return {}
        if entry.kind in record_kinds:
            return {"repost": pgettext("button", "Retry"), "discard": pgettext("button", "Dismiss")}
        return {"repost": pgettext("button", "Re-post"), "discard": pgettext("button", "Discard")}

    @admin.action(description=gettext_lazy("Re-post, or retry"), permissions=["mend"])
    def repost(self, request: HttpRequest, chosen: Rows) -> None:
        super().repost(request, chosen)

    @admin.action(description=gettext_lazy("Discard or dismiss, with a reason"), permissions=["mend"])
    def discard(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        return super().discard(request, chosen)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        describe_records(request, listed.result_list)
        return listed

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if entry := super().get_object(request, *args, **kwargs):
            describe_records(request, [entry])
        return entry

    def get_search_results(self, request: HttpRequest, queryset: Rows, search_term: str) -> tuple[Rows, bool]:
        return queryset.filter(filters.containing(["message"], search_term.strip())) if search_term else queryset, False

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("causes/", self.causes_view, "causes", "", GET),
            self.route("<int:entry_id>/repost-cause/", self.repost_cause_view, "repost_cause", "", FORM),
            self.route("retry-outcome/<int:job_id>/", self.retry_outcome_view, "retry_outcome", "", GET),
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
        """Leave out resolved entries. Their rows may be in Error again, for a reason that the user has not seen."""
        return chosen.filter(resolved_at=None)

    def apply(self, request: HttpRequest, chosen: Rows, verb: str, operation: actions.Operation) -> None:
        if resolved := chosen.exclude(resolved_at=None).count():
            said = ngettext(
                "Left alone: {count} error resolved already.", "Left alone: {count} errors resolved already.", resolved
            )
            messages.warning(request, said.format(count=number(resolved)))
        super().apply(request, chosen, verb, operation)

    def sheet(self, request: HttpRequest, chosen: Rows) -> export.Sheet:
        """Export the rows with their reasons, so that the file can be corrected and uploaded to mend them.

        If the errors are of several kinds, or of a `batch_each`, export the log's entries instead.
        """
        selection = self.rows_by_kind(chosen)
        if len(selection) == 1 and selection[0][0].name in kinds:
            return export.sheet_of(*selection[0])
        return export.sheet_of_model(chosen, ["company", "english_cause"])

    def export_caveat(self, chosen: Rows) -> str:
        if len(selection := self.rows_by_kind(chosen)) < 2:
            return ""
        return _(
            "These errors are of several kinds: {kinds}. The file will list the errors, and cannot be uploaded back. "
            "To correct rows in a spreadsheet, filter by one kind first."
        ).format(kinds=", ".join(kind.plural for kind, _rows in selection))

    @admin.display(description=gettext_lazy("row"))
    def staged_row(self, entry: Any) -> str:
        if entry.kind in record_kinds:
            return str(entry.record_link)
        url = kind_url(kinds[entry.kind], "change", entry.row_id)
        return format_html('<a class="nowrap" href="{}">{}</a>', url, kinds[entry.kind].model(pk=entry.row_id))

    @admin.display(description=gettext_lazy("outcome"))
    def outcome(self, entry: Any) -> str:
        if not entry.resolved_at:
            return badge("error", pgettext("status", "Open"))
        is_retried = entry.kind in record_kinds and entry.resolution == REPOST.action
        result = _RETRY_OUTCOMES.get(entry.record_status) if is_retried else None
        return format_html("{} {}", _resolution_of(entry), badge(*result) if result else "")

    def retry_outcome_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        retries = BatchTask.objects.filter(name=CHOSEN_TASK, params__kind__in=[k.name for k in kinds_in_log(request)])
        task = get_object_or_404(within_reach(retries, Actor.of(request.user)), job=job_id)
        return HttpResponse(job_outcome(record_kinds[task.params["kind"]], task.job))

    def causes_view(self, request: HttpRequest) -> HttpResponse:
        sections = []
        for kind in kinds_in_log(request):
            if causes := causes_of(kind, MOST_CAUSES, Actor.of(request.user)):
                entries = ErrorEntry.objects.in_bulk([cause.entry_id for cause in causes])
                rows = kind.rows.in_bulk([entry.row_id for entry in entries.values()])
                links = {pk: mend_link_for(request, kind, rows[entry.row_id], entry) for pk, entry in entries.items()}
                listed = [(each, failed_url(kind, like_entry=each.entry_id), links[each.entry_id]) for each in causes]
                sections.append(
                    (kind, listed, kind.allows(Actor.of(request.user), "change"), len(causes) == MOST_CAUSES)
                )
        # Rows that are being re-posted may be back in a moment.
        reposts = within_reach(BatchTask.objects.all(), Actor.of(request.user)).filter(
            job__status__in=[Status.WAITING, *ACTIVE], name__in=["staging.post", CHOSEN_TASK], params__chosen=True
        )
        return self.page(
            request, "staging/causes.html", _("Errors by cause"), sections=sections, is_live=reposts.exists()
        )

    def repost_cause_view(self, request: HttpRequest, entry_id: int) -> HttpResponse:
        kind = every_kind[get_object_or_404(self.get_queryset(request), pk=entry_id).kind]
        kind.require(Actor.of(request.user), "change")
        if request.method != "POST":
            return self._offer_repost(request, kind, entry_id)
        if (seen := not_newer(request, same_cause(kind, entry_id, Actor.of(request.user)))).exists():
            self.repost(request, seen)
        else:
            messages.warning(request, _("Those rows have been re-posted or discarded since. Nothing was done."))
        return redirect(admin_url("staging_errorentry_causes"))

    def _offer_repost(self, request: HttpRequest, kind: RegisteredKind, entry_id: int) -> HttpResponse:
        """Offer to re-post the rows that failed for one cause, after someone has removed that cause."""
        entries = same_cause(kind, entry_id, Actor.of(request.user))
        if not (newest := entries.order_by("pk").last()):
            return redirect(admin_url("staging_errorentry_causes"))
        context = {"entry": newest, "rows": actions.rows_in_words(kind, errorlog.failing(kind.rows, entries))}
        return self.page(request, "staging/offer_repost.html", _("Re-post them now?"), **context)


def errors_of_run(request: HttpRequest, run_id: int) -> dict[str, str]:
    """Return the URL to which a run's count of errors links, if the user may see the error log."""
    url = f"{admin_url('staging_errorentry_changelist')}?state=all&of_run={run_id}"
    return {IN_ERROR: url} if kinds_in_log(request) else {}
