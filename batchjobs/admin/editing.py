"""The pages that start a job, and change its tasks and its recurrence."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils import timezone

from batchjobs.admin import forms
from batchjobs.admin.recurrence_form import RecurrenceForm
from batchjobs.jobs import editing
from batchjobs.jobs.definition import TASK_COLUMNS, columns, new_task_ids
from batchjobs.jobs.header import Alerts, BatchHeader
from batchjobs.kit.actors import require
from batchjobs.kit.admin import FORM, GET, POST, BaseAdmin, refusals_shown
from batchjobs.kit.site import admin_url
from batchjobs.models import BatchJob, BatchTask, JobRecurrence
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import columns_of
from batchjobs.tasks import registry


def next_runs(rule: Recurrence, number: int = 5) -> list[str]:
    moments = islice(rule.after(timezone.now()), min(number, rule.count or number))
    return [f"{moment.astimezone(rule.zone):%a %Y-%m-%d %H:%M %Z}" for moment in moments]


def to_job(job_id: int) -> HttpResponse:
    return redirect(admin_url("batchjobs_batchjob_change", job_id))


class JobEditing(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("preview/", self.preview_view, "preview", "view_batchjob", GET),
            self.route("<int:job_id>/recurrence/", self.recurrence_view, "recurrence", "change_batchjob", FORM),
            self.route("<int:job_id>/tasks/add/", self.task_view, "add_task", "change_batchjob", FORM),
            self.route("<int:job_id>/tasks/<int:task_id>/", self.task_view, "task", "change_batchjob", FORM),
            self.route("<int:job_id>/tasks/<int:task_id>/remove/", self.remove_view, "remove", "change_batchjob", POST),
            *super().get_urls(),
        ]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        require(request.user, "batchjobs.add_batchjob")
        if not (task := _chosen_task(request)):
            return self.page(request, "batchjobs/pick_task.html", "Start a job", tasks=forms.startable_tasks())
        data = request.POST if request.method == "POST" else None
        dialog, settings = forms.dialog_of(task, data, {}), forms.StartForm(data, initial={"caption": task.caption})
        recurrence, alerts = RecurrenceForm(data), forms.MyAlertsForm(data)
        parts = [dialog, settings, recurrence, alerts]
        if all([part.is_valid() for part in parts]):  # noqa: C419 (every form shows its errors)
            chosen = settings.cleaned_data
            withhold = chosen.pop("withhold")
            names = {key: chosen[key] and chosen[key].name for key in ("group", "active_period")}
            header = BatchHeader(**chosen | names, owner=request.user, run_by=request.user)
            header.add_task(task, params=forms.answers_of(dialog))
            header.recurrence = recurrence.rule
            header.alerts = Alerts(**alerts.cleaned_data) if any(alerts.cleaned_data.values()) else None
            with refusals_shown(request), transaction.atomic():
                job = editing.create(header.as_definition(), by=request.user, withheld=withhold)
                messages.success(request, f"“{job}” is saved as job {job.pk}.")
                return to_job(job.pk)
        return self.page(request, "batchjobs/form.html", f"Start “{task.caption}”", forms=parts, submit="Save job")

    def task_view(self, request: HttpRequest, job_id: int, task_id: int | None = None) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        if task_id is not None:
            task = get_object_or_404(job.tasks, pk=task_id)
        elif chosen := _chosen_task(request):
            task = BatchTask(job=job, name=chosen.name, caption=chosen.caption)
        else:
            return self.page(
                request, "batchjobs/pick_task.html", f"Add a task to “{job}”", tasks=forms.startable_tasks()
            )
        registered, data = registry.tasks.get(task.name), request.POST if request.method == "POST" else None
        dialog, settings = forms.dialog_of(registered, data, task.params), forms.TaskForm(data, instance=task)
        if all([dialog.is_valid(), settings.is_valid()]):
            with (
                refusals_shown(request),
                _run_by_watched(request, job),
                editing.changing(job_id, by=request.user) as definition,
            ):
                if registered and registered.form:
                    task.params = registered.store(forms.answers_of(dialog))
                task_id = task_id or new_task_ids(1)[0]
                definition.tasks[task_id] = columns(task, TASK_COLUMNS)
                definition.set_parents(task_id, settings.parents)
                return to_job(job_id)
        return self.page(
            request, "batchjobs/form.html", f"Task of “{job}”", forms=[dialog, settings], submit="Save task"
        )

    def remove_view(self, request: HttpRequest, job_id: int, task_id: int) -> HttpResponse:
        with refusals_shown(request), _run_by_watched(request, get_object_or_404(BatchJob, pk=job_id)):
            editing.remove_task(job_id, task_id, by=request.user)
        return to_job(job_id)

    def recurrence_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        stored = JobRecurrence.objects.filter(job=job).first()
        form = RecurrenceForm(request.POST if request.method == "POST" else None, instance=stored)
        if form.is_valid():
            with refusals_shown(request), editing.changing(job_id, by=request.user) as definition:
                definition.recurrence = columns_of(form.rule) if form.rule else None
                return to_job(job_id)
        return self.page(
            request, "batchjobs/form.html", f"Recurrence of “{job}”", forms=[form], submit="Save recurrence"
        )

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        form = RecurrenceForm(request.GET)
        if not form.is_valid():
            problems = [
                f"{form[name].label}: {e}" if name in form.fields else e
                for name, errors in form.errors.items()
                for e in errors
            ]
            return JsonResponse({"words": " ".join(map(str, problems)), "runs": []})
        return JsonResponse(
            {"words": form.rule.describe(), "runs": next_runs(form.rule)} if form.rule else {"words": "", "runs": []}
        )


@contextmanager
def _run_by_watched(request: HttpRequest, job: BatchJob) -> Iterator[None]:
    yield
    if not BatchJob.objects.filter(pk=job.pk, run_by=job.run_by).exists():
        told = f"You changed the job's tasks. It is now run by {request.user}, and no longer by {job.run_by}."
        messages.warning(request, told)


def _chosen_task(request: HttpRequest) -> registry.RegisteredTask | None:
    return next((task for task in forms.startable_tasks() if task.name == request.GET.get("task")), None)
