"""The way from an error to the page where its cause is mended, and from there to the re-post."""

from inspect import signature
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponseRedirect
from django.shortcuts import redirect

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, may_open
from batchjobs.kit.language import Words
from batchjobs.kit.site import admin_url
from staging.kinds import RegisteredDocumentKind, RegisteredKind
from staging.models import ErrorEntry

# This URL parameter holds the id of the error that the user came from.
MENDING = "mending"


def mend_link_for(request: HttpRequest, kind: RegisteredKind, row: Any, entry: ErrorEntry) -> tuple[Words, str] | None:
    at_fault = {}
    if isinstance(kind, RegisteredDocumentKind) and "line" in signature(kind.code.mend_link).parameters:
        at_fault["line"] = entry.line_id and kind.lines.filter(pk=entry.line_id).first()
    if not ((found := kind.code.mend_link(entry.code, row, **at_fault)) and may_open(request, found[1])):
        return None
    (label, url), may_repost = found, kind.allows(Actor.of(request.user), "change")
    parts = urlsplit(url)
    if may_repost and request.user.has_perm("staging.view_errorentry") and parts.path.endswith(("/add/", "/change/")):
        url = parts._replace(query="&".join(filter(None, [parts.query, f"{MENDING}={entry.pk}"]))).geturl()
    return label, url


class MendsErrors(BaseAdmin):
    """An admin for master data. A user who came here from an error is offered the re-post after saving."""

    def response_post_save_add(self, request: HttpRequest, obj: Any) -> HttpResponseRedirect:
        return _to_repost(request) or super().response_post_save_add(request, obj)

    def response_post_save_change(self, request: HttpRequest, obj: Any) -> HttpResponseRedirect:
        return _to_repost(request) or super().response_post_save_change(request, obj)


def _to_repost(request: HttpRequest) -> Any:
    entry_id = request.GET.get(MENDING, "")
    return entry_id.isdecimal() and redirect(admin_url("staging_errorentry_repost_cause", int(entry_id)))
