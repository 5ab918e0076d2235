"""The pages on which a member of a group signs off. They take no permission but that membership."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.translation import gettext as _

from batchjobs.admin.runs import cause_of
from batchjobs.jobs import sign_offs
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, GET, BaseAdmin, CommentForm, refusals_shown, sent_number
from batchjobs.kit.downloads import download
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.models import Status, TaskRun
from batchjobs.monitoring import home

MOST_SHOWN = 200


class SignOffPages(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("sign-offs/", self.sign_offs_view, "sign_offs", "", GET),
            self.route("sign-offs/<int:task_id>/", self.sign_off_view, "sign_off", "", FORM),
            self.route("sign-offs/<int:task_id>/files/<int:file_id>/", self.file_view, "sign_off_file", "", GET),
            *super().get_urls(),
        ]

    def sign_offs_view(self, request: HttpRequest) -> HttpResponse:
        return self.page(request, "batchjobs/sign_offs.html", _("Sign-offs"), panel=home.sign_offs_for(request.user))

    def sign_off_view(self, request: HttpRequest, task_id: int) -> HttpResponse:
        task = _sign_off_for(request, task_id)
        form = CommentForm(request.POST if request.method == "POST" else None)
        if form.is_valid() and (approve := "_approve" in request.POST) != ("_reject" in request.POST):
            with refusals_shown(request):
                answer = {"comment": form.cleaned_data["comment"], "attempt": sent_number(request, "attempt") or 0}
                sign_offs.decide(task_id, request.user, approve=approve, **answer)
                told = _("You have approved “{task}”.") if approve else _("You have rejected “{task}”.")
                messages.success(request, told.format(task=task))
            return redirect(admin_url("batchjobs_alert_sign_off", task_id))
        earlier = (
            sign_offs.tasks_before(task).exclude(result__isnull=True, status="ended", is_skipped=False).order_by("pk")
        )
        rejections = list(sign_offs.rejections(task.run))
        return self.page(
            request,
            "batchjobs/sign_off.html",
            f"{task}: {task.run.job}",
            task=task,
            run=task.run,
            cause=cause_of(task.run),
            form=form,
            earlier=earlier[:MOST_SHOWN],
            unlisted=max(earlier.count() - MOST_SHOWN, 0),
            rejections=rejections,
            rejected_at=rejections[-1].at if rejections and task.status == Status.WAITING else None,
            files=sign_offs.files_before(task),
            why_not=sign_offs.why_not(request.user, task),
        )

    def file_view(self, request: HttpRequest, task_id: int, file_id: int) -> FileResponse:
        file = get_object_or_404(sign_offs.files_before(_sign_off_for(request, task_id)), pk=file_id)
        return download(file.name, file.data)


def _sign_off_for(request: HttpRequest, task_id: int) -> TaskRun:
    tasks = within_reach(TaskRun.objects.select_related("run__job"), Actor.of(request.user))
    task = get_object_or_404(tasks, pk=task_id, attempt__gt=0)
    if not sign_offs.is_for(request.user, task):
        raise PermissionDenied
    return task
