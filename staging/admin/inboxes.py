from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from batchjobs.kit.admin import ReadOnlyAdmin
from batchjobs.kit.html import badge, time_column
from batchjobs.kit.scopes import may_see, within_reach
from staging.inboxes.folders import Inbox, inboxes
from staging.kinds import kinds
from staging.models import ImportStatus, InboxFile


class InboxFileAdmin(ReadOnlyAdmin):
    list_display = ["name", "inbox", time_column("found_at", "found"), "state", "outcome"]
    list_select_related = ["source_import"]
    list_filter = ["inbox"]
    search_fields = ["name"]
    fields = ["name", "inbox", "state", "outcome", "source_import", "moved_to", "found_at"]
    change_list_template = "staging/inbox_files.html"

    @admin.display(description="status")
    def state(self, file: InboxFile) -> str:
        return _state_of(file)

    def get_queryset(self, request: HttpRequest) -> QuerySet[InboxFile]:
        return super().get_queryset(request).filter(inbox__in=[inbox.name for inbox in _inboxes_for(request)])

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"panel": overview_panel(request), **(extra_context or {})})


def overview_panel(request: HttpRequest) -> str:
    if not request.user.has_perm("staging.view_inboxfile"):
        return ""
    files = within_reach(InboxFile.objects.all(), request.user)
    last_files = {one.name: files.filter(inbox=one.name).last() for one in _inboxes_for(request)}
    lines = [(name, file, file and _state_of(file)) for name, file in last_files.items()]
    return render_to_string("staging/inboxes.html", {"lines": lines}, request) if lines else ""


def _inboxes_for(request: HttpRequest) -> list[Inbox]:
    shared = (inbox for inbox in inboxes().values() if not inbox.scope or may_see(request.user, [inbox.scope]))
    return [inbox for inbox in shared if kinds[inbox.kind].allows(request.user, "view")]


def _state_of(file: InboxFile) -> str:
    if file.refusal:
        return badge("error", "Refused")
    if file.source_import and file.source_import.status == ImportStatus.UPLOADED:
        return badge("waiting", "Waits for approval")
    return badge("ended", "Done") if file.finished_at else badge("executing", "Imported")
