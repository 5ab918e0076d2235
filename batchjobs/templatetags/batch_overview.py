"""`{% batch_overview %}`: the home page's panels, for any admin template."""

from typing import Any

from django import template
from django.db.models.functions import Now

from batchjobs.engine import hooks
from batchjobs.jobs import sign_offs, sync
from batchjobs.kit.scopes import sees_all, within_reach
from batchjobs.models import ACTIVE, Alert, BatchJob, BatchServer, Run, Status, TaskRun
from batchjobs.tasks import clean_up

register = template.Library()

LISTED = 6


@register.inclusion_tag("batchjobs/overview.html", takes_context=True)
def batch_overview(context: template.RequestContext) -> dict[str, Any]:
    request = context.request
    unread = Alert.objects.visible_to(request.user).filter(read_at=None)
    found = {
        "alerts": unread.order_by("-id")[:LISTED],
        "unread": unread.count(),
        "sign_offs": sign_offs.offered_to(request.user),
        "panels": [panel(request) for panel in hooks.panels],
    }
    if not request.user.has_perm("batchjobs.view_batchjob"):
        return found
    servers = list(BatchServer.objects.filter(stopped=False))
    jobs, runs = within_reach(BatchJob.objects.all(), request.user), within_reach(Run.objects.all(), request.user)
    tasks = within_reach(TaskRun.objects.all(), request.user)
    waiting = jobs.filter(status=Status.WAITING)
    return found | {
        "sees_jobs": True,
        "servers": servers,
        "is_served": any(server.state == "alive" for server in servers),
        "due": waiting.filter(due_at__lte=Now()).count(),
        "ready": tasks.filter(status=Status.READY).count(),
        "executing": tasks.exclude(worker_id=None).count(),
        "active": runs.filter(status__in=ACTIVE).select_related("job").order_by("id")[:LISTED],
        "failures": runs.filter(status=Status.ERROR).select_related("job").order_by("-ended_at", "-id")[:LISTED],
        "upcoming": waiting.filter(is_enqueued=False).exclude(due_at=None).order_by("due_at", "id")[:LISTED],
        "needs_clean_up": clean_up.is_overdue(),
        "unsynced": sync.differing_names() if sees_all(request.user) else [],
        "broken": jobs.filter(is_enqueued=False, status=Status.WITHHOLD).exclude(problem="")[:LISTED],
    }
