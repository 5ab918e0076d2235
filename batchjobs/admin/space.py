"""The page that shows what takes the space, and schedules the clean-up."""

from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.admin.editing import tell_outlook, to_job
from batchjobs.jobs.defining import editing
from batchjobs.jobs.defining.header import Alerts, BatchHeader
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, BaseAdmin, refusals_shown
from batchjobs.kit.admin.typed_fields import read_as_typed
from batchjobs.kit.language import project_language
from batchjobs.kit.text import number
from batchjobs.models import Priority
from batchjobs.monitoring import space
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.tasks.history import clean_up


def may_see_space(request: HttpRequest) -> bool:
    return request.user.has_perm("batchjobs.clean_up_history") and Actor.of(request.user).sees_all


class SpacePage(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("space/", self.space_view, "space", "clean_up_history", FORM), *super().get_urls()]

    def space_view(self, request: HttpRequest) -> HttpResponse:
        if not may_see_space(request):
            raise PermissionDenied
        scheduled = clean_up.scheduled().select_related("job").first()
        usual = (scheduled.params if scheduled else {}).get("days", clean_up.CleanUpForm.base_fields["days"].initial)
        form = clean_up.CleanUpForm({"days": (request.POST or request.GET).get("days", usual)})
        read_as_typed(form)
        days = form.cleaned_data["days"] if form.is_valid() else usual
        if request.method == "POST" and form.is_valid():
            with refusals_shown(request):
                job_id = _schedule(days, Actor.of(request.user))
                told = ngettext(
                    "The clean-up keeps {count} day of history.", "The clean-up keeps {count} days of history.", days
                )
                tell_outlook(request, job_id, told.format(count=number(days)))
                return to_job(job_id)
        usage = space.usage(timezone.now() - timedelta(days=days))
        freed = sum(one.freed or 0 for one in usage if not one.store.task)
        context = {"usage": usage, "total": sum(one.size for one in usage), "freed": freed, "scheduled": scheduled}
        return self.page(request, "batchjobs/space.html", _("Space"), form=form, days=days, **context)


@db.operation
def _schedule(days: int, by: Actor) -> int:
    """Change the clean-up that is scheduled, or else make one. Returns its job's id."""
    db.lock("batchjobs", "scheduling the clean-up")
    if task := clean_up.scheduled().first():
        with editing.changing(task.job_id, by=by) as definition:
            definition.tasks[task.pk]["params"] = {"days": days}
        return task.job_id
    with project_language():
        caption = _("Clean up batch history")
    header = BatchHeader(caption, owner=by.user, run_by=by.user, priority=Priority.LOW)
    header.add_task(clean_up.TASK, params={"days": days})
    header.recurrence, header.alerts = Recurrence(cron="0 12 * * *"), Alerts()
    return editing.create(header.as_definition(), by=by).pk
