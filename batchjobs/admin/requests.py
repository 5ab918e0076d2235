"""The dialog of Run now, and withdrawing a request."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern

from batchjobs.admin.editing import to_job
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling import controls, requests
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, POST, BaseAdmin, refusals_shown
from batchjobs.models import BatchJob
from batchjobs.tasks.dialogs import answers_of
from batchjobs.tasks.named import form_of


class JobRequests(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        withdraw = "<int:job_id>/requests/<int:request_id>/withdraw/"
        return [
            self.route("<int:job_id>/run/", self.run_view, "run", "view_batchjob", FORM),
            self.route(withdraw, self.withdraw_view, "withdraw", "view_batchjob", POST),
            *super().get_urls(),
        ]

    def run_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        Rights.on(job, Actor.of(request.user)).require(CONTROL, to_run=True)
        if not (form_class := form_of(job.name)):
            return to_job(job_id)
        dialog = form_class(request.POST if request.method == "POST" else None, prefix="params")
        if dialog.is_valid():
            with refusals_shown(request):
                request_id = controls.run(job_id, answers_of(dialog), by=Actor.of(request.user))
                messages.success(request, f"A run is requested, as request {request_id}.")
                return to_job(job_id)
        return self.page(request, "batchjobs/form.html", f"Run “{job}” now", forms=[dialog], submit="Run now")

    def withdraw_view(self, request: HttpRequest, job_id: int, request_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        with refusals_shown(request):
            requests.withdraw(job.pk, request_id, by=Actor.of(request.user))
            messages.success(request, f"Request {request_id} is withdrawn.")
        return to_job(job_id)
