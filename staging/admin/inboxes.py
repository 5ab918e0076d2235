from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from batchjobs.kit.admin import ReadOnlyAdmin
from batchjobs.kit.html import badge, when
from batchjobs.kit.panels import Line, Panel
from batchjobs.kit.scopes import may_see, within_reach
from batchjobs.kit.site import admin_url
from staging.inboxes.folders import Inbox, inboxes
from staging.kinds import kinds
from staging.models import ImportStatus, InboxFile


class InboxFileAdmin(ReadOnlyAdmin):
    list_display = ["name", "inbox", "found_at", "state", "outcome"]
    list_select_related = ["source_import"]
    list_filter = ["inbox"]
    search_fields = ["name"]
    fields = ["name", "inbox", "state", "outcome", "source_import", "moved_to", "found_at"]

    @admin.display(description="status")
    def state(self, file: InboxFile) -> str:
        return _state_of(file)

    def get_queryset(self, request: HttpRequest) -> QuerySet[InboxFile]:
        return super().get_queryset(request).filter(inbox__in=[inbox.name for inbox in _inboxes_for(request)])

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"panels": [last_files(request)], **(extra_context or {})})


def last_files(request: HttpRequest) -> Panel:
    files, lines = within_reach(InboxFile.objects.select_related("source_import"), request.user), []
    for inbox in _inboxes_for(request) if request.user.has_perm("staging.view_inboxfile") else ():
        if file := files.filter(inbox=inbox.name).last():
            url = admin_url("staging_inboxfile_change", file.pk)
            lines.append(Line(inbox.name, url, format_html("{} {}", file, _state_of(file)), when(file.found_at)))
        else:
            lines.append(Line(inbox.name, detail="No file yet."))
    return Panel("inboxes", "Inboxes, and the last file of each", lines)


def _inboxes_for(request: HttpRequest) -> list[Inbox]:
    shared = (inbox for inbox in inboxes().values() if not inbox.scope or may_see(request.user, [inbox.scope]))
    return [inbox for inbox in shared if kinds[inbox.kind].allows(request.user, "view")]


def _state_of(file: InboxFile) -> str:
    if file.refusal:
        return badge("error", "Refused")
    if file.source_import and file.source_import.status == ImportStatus.UPLOADED:
        return badge("waiting", "Waits for approval")
    return badge("ended", "Done") if file.finished_at else badge("executing", "Imported")
