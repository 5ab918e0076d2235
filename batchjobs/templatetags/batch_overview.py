"""`{% batch_overview %}`: what needs the user and how the day goes, for any admin template."""

from typing import Any

from django import template

from batchjobs.engine import hooks
from batchjobs.kit import shown_zone
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import may_open
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.models import Run
from batchjobs.monitoring import day, home

register = template.Library()


@register.inclusion_tag("batchjobs/overview.html", takes_context=True)
def batch_overview(context: template.RequestContext) -> dict[str, Any]:
    request = context.request
    shown_zone.follow(request)
    sees_jobs = request.user.has_perm("batchjobs.view_batchjob")
    panels = [home.sign_offs_for(request.user), *(home.panels_of_jobs(request) if sees_jobs else ())]
    panels += [panel for of_app in hooks.panels for panel in of_app(request)]
    shown_urls = {line.url for panel in panels if panel.needs_someone for line in panel.lines}
    panels.append(
        home.unread_alerts(request.user, shown_urls | {one.more[1] for one in panels if one.more and one.lines})
    )
    starts = [(label, admin_url(name)) for label, name in hooks.shortcuts]
    return {
        "shortcuts": [(label, url) for label, url in starts if may_open(request, url)],
        "needs": [panel for panel in panels if panel.lines and panel.needs_someone],
        "ahead": [panel for panel in panels if panel.lines and not panel.needs_someone],
        **(_chart(request.user) if sees_jobs else {}),
    }


def _chart(user: Any) -> dict[str, Any]:
    hours, is_cut = day.hours_of(within_reach(Run.objects.all(), Actor.of(user)))
    sums = {name: sum(getattr(hour, name) for hour in hours) for name in ("runs", "failed", "rows")}
    most = {name: max(getattr(hour, name) for hour in hours) or 1 for name in ("runs", "rows")}
    return {"hours": hours, "is_cut": is_cut, "sums": sums, "most": most}
