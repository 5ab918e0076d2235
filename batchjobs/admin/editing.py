"""The pages that start a job, and change its tasks and its recurrence."""

from itertools import islice
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils import timezone

from batchjobs import operations, registry, timing
from batchjobs.admin import forms
from batchjobs.admin.base import FORM, GET, POST, BaseAdmin, refusals_shown, require
from batchjobs.admin.recurrence_form import RecurrenceForm
from batchjobs.engine import runs
from batchjobs.header import Alerts, BatchHeader
from batchjobs.models import BatchJob, BatchTask, Dependency, JobRecurrence
from batchjobs.recurrence import Recurrence
from batchjobs.site import admin_url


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
        require(request, "batchjobs.add_batchjob")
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
                job = header.save()
                runs.record(job, "created", by=request.user)
                if withhold:
                    operations.withhold(job.pk, by=request.user)
                messages.success(request, f"“{job}” is saved as job {job.pk}.")
                return to_job(job.pk)
        return self.page(request, "batchjobs/form.html", f"Start “{task.caption}”", forms=parts, submit="Save job")

    @transaction.atomic
    def task_view(self, request: HttpRequest, job_id: int, task_id: int | None = None) -> HttpResponse:
        job = _job(request, job_id)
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
            with refusals_shown(request):
                if registered and registered.form:
                    task.params = registered.store(forms.answers_of(dialog))
                task.save()
                task.dependencies.all().delete()
                Dependency.objects.bulk_create(
                    Dependency(task=task, depends_on_id=parent, condition=on) for parent, on in settings.parents.items()
                )
                runs.record(job, "changed", by=request.user, detail=f"Saved the task “{task}”.")
                _answer_for_tasks(request, job)
                return to_job(job_id)
        return self.page(
            request, "batchjobs/form.html", f"Task of “{job}”", forms=[dialog, settings], submit="Save task"
        )

    @transaction.atomic
    def remove_view(self, request: HttpRequest, job_id: int, task_id: int) -> HttpResponse:
        job = _job(request, job_id)
        task = get_object_or_404(job.tasks, pk=task_id)
        if dependant := task.dependants.first():
            messages.error(request, f"“{dependant.task}” runs after “{task}”. Change that dependency first.")
        elif job.tasks.count() == 1:
            messages.error(request, "A job needs at least one task.")
        else:
            task.delete()
            runs.record(job, "changed", by=request.user, detail=f"Removed the task “{task}”.")
            _answer_for_tasks(request, job)
        return to_job(job_id)

    @transaction.atomic
    def recurrence_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = _job(request, job_id)
        stored = JobRecurrence.objects.filter(job=job).first()
        form = RecurrenceForm(request.POST if request.method == "POST" else None, instance=stored)
        if form.is_valid():
            before = timing.of(job)
            timing.store_rule(job, form.rule)
            timing.retime(job, before, form.rule)
            runs.record(job, "changed", by=request.user, detail=form.rule.describe() if form.rule else "No recurrence.")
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


def _job(request: HttpRequest, job_id: int) -> BatchJob:
    """Locked for a change, so that a run never copies half of one."""
    job = get_object_or_404(BatchJob, pk=job_id)
    return runs.lock_job(job_id) if request.method == "POST" else job


def _answer_for_tasks(request: HttpRequest, job: BatchJob) -> None:
    """Tasks act for the run-by user, so only a superuser may choose what they do in another's name."""
    if job.run_by_id not in (None, request.user.pk) and not getattr(request.user, "is_superuser", False):
        detail = f"It is now run by {request.user}, and no longer by {job.run_by}."
        BatchJob.objects.filter(pk=job.pk).update(run_by=request.user)
        runs.record(job, "changed", by=request.user, detail=detail)
        messages.warning(request, f"You changed the job's tasks. {detail}")


def _chosen_task(request: HttpRequest) -> registry.RegisteredTask | None:
    return next((task for task in forms.startable_tasks() if task.name == request.GET.get("task")), None)
