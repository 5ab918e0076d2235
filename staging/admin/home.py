"""Staging's panels on the home page."""

from collections.abc import Iterator

from django.http import HttpRequest
from django.utils.translation import gettext as _

from batchjobs.kit.actors import Actor
from batchjobs.kit.html import when
from batchjobs.kit.panels import Line, Panel
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from staging import approvals
from staging.admin import inboxes
from staging.admin.access import failed_url, kind_url, kinds_for, kinds_in_log
from staging.errors.causes import causes_of
from staging.kinds import RegisteredKind, money
from staging.models import RowStatus

MOST_APPROVALS, MOST_CAUSES = 20, 3
# Beyond this many rows, their causes and the amounts of documents would hold up the page.
MOST_ANALYSED = 5000


def panels(request: HttpRequest) -> list[Panel]:
    in_log, to_decide, of_others = kinds_in_log(request), *_approvals(request)
    by_cause = (_("Errors by cause"), admin_url("staging_errorentry_causes")) if in_log else None
    with_errors = dict.fromkeys([*kinds_for(request, "view"), *in_log])
    errors = [line for kind in with_errors for line in _errors(request, kind, with_causes=kind in in_log)]
    # Translators: This links to all the approvals that wait.
    all_waiting = _("All that wait"), f"{admin_url('staging_approval_changelist')}?status__exact=waiting"
    return [
        Panel("approvals", _("Waiting for your approval"), to_decide, all_waiting, needs_someone=True),
        Panel("errors", _("In Error"), errors, by_cause, needs_someone=True),
        Panel("asked", _("Waiting for someone else's approval"), of_others, all_waiting),
        Panel("unposted", _("To be processed"), list(_unposted(request))),
        inboxes.last_files(request),
    ]


def _approvals(request: HttpRequest) -> tuple[list[Line], list[Line]]:
    to_decide: list[Line] = []
    of_others: list[Line] = []
    seen = kinds_for(request, "view") if request.user.has_perm("staging.view_approval") else []
    waiting = within_reach(approvals.waiting().filter(kind__in=map(str, seen)), Actor.of(request.user))
    for one in waiting.select_related("source_import").defer("row_ids", "correction").order_by("pk"):
        detail = approvals.origin_of(one)
        line = Line(one, admin_url("staging_approval_change", one.pk), detail, when(one.asked_at), approvals.ALERT_KIND)
        (of_others if approvals.why_not(request.user, one) else to_decide).append(line)
    return to_decide[:MOST_APPROVALS], of_others[:MOST_APPROVALS]


def _errors(request: HttpRequest, kind: RegisteredKind, *, with_causes: bool) -> Iterator[Line]:
    count, amounts = _size(request, kind, RowStatus.ERROR)
    if count:
        causes = causes_of(kind, MOST_CAUSES, Actor.of(request.user)) if with_causes and count <= MOST_ANALYSED else []
        detail = "; ".join(f"{cause.cause[:120]} ({number(cause.tally.rows)})" for cause in causes)
        yield Line(_title(kind, count), failed_url(kind), detail, amounts, RowStatus.ERROR)


def _unposted(request: HttpRequest) -> Iterator[Line]:
    for kind in kinds_for(request, "view"):
        count, amounts = _size(request, kind, RowStatus.TO_BE_PROCESSED)
        if count:
            url = kind_url(kind, "changelist", query=f"status={RowStatus.TO_BE_PROCESSED}")
            yield Line(_title(kind, count), url, figure=amounts)


def _title(kind: RegisteredKind, count: int) -> str:
    # Translators: An example is "Staged invoices: 3 rows".
    return _("{kind}: {size}").format(kind=kind.label, size=kind.how_many(count))


def _size(request: HttpRequest, kind: RegisteredKind, status: str) -> tuple[int, str]:
    rows = within_reach(kind.rows.filter(status=status), Actor.of(request.user))
    is_quick = (count := rows.count()) <= MOST_ANALYSED or kind.has_amount
    return count, money.in_words(kind.totals(rows)) if count and is_quick else ""
