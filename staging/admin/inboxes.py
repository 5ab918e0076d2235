from collections import Counter
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import ReadOnlyAdmin
from batchjobs.kit.html import badge, when
from batchjobs.kit.panels import Line, Panel
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from staging.inboxes.folders import Inbox, inboxes
from staging.kinds import kinds
from staging.models import PENDING, ImportStatus, InboxFile, RowStatus
from staging.reports.totals import count_by_status


class InboxFileAdmin(ReadOnlyAdmin):
    list_display = ["name", "inbox", "found_at", "state", "its_rows", "outcome"]
    list_select_related = ["source_import"]
    list_filter = ["inbox"]
    search_fields = ["name"]
    fields = ["name", "inbox", "state", "its_rows", "outcome", "source_import", "moved_to", "found_at"]

    @admin.display(description=gettext_lazy("status"))
    def state(self, file: InboxFile) -> str:
        return _state_of(file)

    @admin.display(description=gettext_lazy("rows"))
    def its_rows(self, file: InboxFile) -> str:
        return _counts_in_words(file)

    @admin.display(description=gettext_lazy("outcome"))
    def outcome(self, file: InboxFile) -> str:
        return file.outcome

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        _count_rows(objects)

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if file := super().get_object(request, *args, **kwargs):
            _count_rows([file])
        return file

    def get_queryset(self, request: HttpRequest) -> QuerySet[InboxFile]:
        return super().get_queryset(request).filter(inbox__in=[inbox.name for inbox in _inboxes_for(request)])

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"panels": [last_files(request)], **(extra_context or {})})


def last_files(request: HttpRequest) -> Panel:
    files, lines = within_reach(InboxFile.objects.select_related("source_import"), Actor.of(request.user)), []
    for inbox in _inboxes_for(request) if request.user.has_perm("staging.view_inboxfile") else ():
        if file := files.filter(inbox=inbox.name).last():
            _count_rows([file])
            detail = format_html("{} {} {}", file, _state_of(file), _counts_in_words(file))
            lines.append(Line(inbox.name, admin_url("staging_inboxfile_change", file.pk), detail, when(file.found_at)))
        else:
            lines.append(Line(inbox.name, detail=_("No file yet.")))
    return Panel("inboxes", _("Inboxes, and the last file of each"), lines)


def _inboxes_for(request: HttpRequest) -> list[Inbox]:
    shared = (inbox for inbox in inboxes().values() if not inbox.scope or Actor.of(request.user).may_see([inbox.scope]))
    return [inbox for inbox in shared if kinds[inbox.kind].allows(Actor.of(request.user), "view")]


def _count_rows(files: list[Any]) -> None:
    """Gives each file `row_counts`, by status. A repeated file has no rows of its own."""
    counts = count_by_status(file.source_import for file in files if file.source_import and not file.is_repeat)
    for file in files:
        file.row_counts = Counter() if file.is_repeat else counts.get(file.source_import_id, Counter())


def _counts_in_words(file: Any) -> str:
    statuses = RowStatus.PROCESSED, RowStatus.ERROR, RowStatus.IN_PROCESSING, RowStatus.TO_BE_PROCESSED
    counts = [file.row_counts[status] for status in (*statuses, RowStatus.DISCARDED)]
    posted, failed, busy, waiting, discarded = counts
    words = [
        ngettext("{count} posted and reversed", "{count} posted and reversed", posted)
        if file.source_import and file.source_import.reversed
        else ngettext("{count} posted", "{count} posted", posted),
        ngettext("{count} in Error", "{count} in Error", failed),
        ngettext("{count} being posted", "{count} being posted", busy),
        ngettext("{count} to be processed", "{count} to be processed", waiting),
        ngettext("{count} discarded", "{count} discarded", discarded),
    ]
    return ", ".join(said.format(count=number(count)) for said, count in zip(words, counts, strict=True) if count)


def _state_of(file: Any) -> str:
    source, counts = file.source_import, file.row_counts
    if file.refusal:
        return badge("error", pgettext("status", "Refused"))
    if source and source.is_void:
        return badge("canceled", pgettext("status", "Reversed") if source.reversed else pgettext("status", "Withdrawn"))
    if source and source.status == ImportStatus.UPLOADED:
        return badge("waiting", _("Waits for approval"))
    if not file.finished_at:
        return badge("executing", pgettext("status", "Imported"))
    if counts[RowStatus.ERROR]:
        return (
            badge("withhold", _("Partly posted"))
            if counts[RowStatus.PROCESSED]
            else badge("error", _("Nothing posted"))
        )
    if counts[RowStatus.DISCARDED] and counts[RowStatus.DISCARDED] == counts.total():
        return badge("canceled", pgettext("status", "Discarded"))
    return (
        badge("executing", _("Being posted"))
        if any(counts[status] for status in PENDING)
        else badge("ended", pgettext("status", "Done"))
    )
