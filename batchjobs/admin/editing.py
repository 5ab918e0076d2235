"""The pages that start a job, and change its tasks and its recurrence."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from batchjobs.admin import forms, previews
from batchjobs.admin.recurrence_form import DeadlineForm, RecurrenceForm
from batchjobs.jobs.access.rights import ADD, CHANGE, SCHEDULE, Rights
from batchjobs.jobs.defining import editing
from batchjobs.jobs.defining.definition import TASK_COLUMNS, columns, new_task_ids
from batchjobs.jobs.defining.header import Alerts, BatchHeader
from batchjobs.jobs.defining.outlook import outlook_of, outlook_of_deadline, outlook_of_new, outlook_with_rule
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, GET, POST, BaseAdmin, refusals_shown
from batchjobs.kit.language import project_language, untranslated
from batchjobs.kit.site import admin_url
from batchjobs.models import BatchJob, BatchTask, JobDeadline, JobRecurrence
from batchjobs.scheduling.stored import columns_of
from batchjobs.tasks import registry
from batchjobs.tasks.dialogs import answers_of, dialog_of
from batchjobs.tasks.registry import RegisteredTask


def to_job(job_id: int) -> HttpResponse:
    return redirect(admin_url("batchjobs_batchjob_change", job_id))


def tell_outlook(request: HttpRequest, job_id: int, said: str) -> None:
    messages.success(request, f"{said} {outlook_of(BatchJob.objects.get(pk=job_id))}".strip())


class JobEditing(BaseAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(ADD) or request.user.has_perm(SCHEDULE)

    def has_change_permission(self, request: HttpRequest, obj: BatchJob | None = None) -> bool:
        if obj:
            return Rights.on(obj, Actor.of(request.user)).has(CHANGE)
        return request.user.has_perm(CHANGE) or request.user.has_perm(SCHEDULE)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("preview/", self.preview_view, "preview", "view_batchjob", GET),
            self.route("<int:job_id>/recurrence/", self.recurrence_view, "recurrence", "view_batchjob", FORM),
            self.route("<int:job_id>/tasks/add/", self.task_view, "add_task", "view_batchjob", FORM),
            self.route("<int:job_id>/tasks/<int:task_id>/", self.task_view, "task", "view_batchjob", FORM),
            self.route("<int:job_id>/tasks/<int:task_id>/remove/", self.remove_view, "remove", "view_batchjob", POST),
            *super().get_urls(),
        ]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        if not (task := _chosen_task(request, ADD)):
            return self._pick_task(request, _("Start a job"), ADD)
        data = request.POST if request.method == "POST" else None
        dialog, settings = dialog_of(task, data, {}, request.user), forms.StartForm(data, request.user)
        recurrence, alerts = RecurrenceForm(data), forms.MyAlertsForm(data)
        parts = [dialog, settings, recurrence, alerts]
        if all([part.is_valid() for part in parts]) and not previews.is_asked_for(request):  # noqa: C419 (every form shows its errors)
            chosen = dict(settings.cleaned_data)
            withheld = chosen.pop("withhold")
            del chosen["when"]
            names = {key: chosen[key] and chosen[key].name for key in ("group", "active_period")}
            companies = chosen.pop("companies", [])
            header = BatchHeader(**chosen | names, owner=request.user, run_by=request.user)
            header.companies = companies
            planned = header.add_task(task, params=answers_of(dialog))
            header.recurrence = recurrence.rule
            header.alerts = Alerts(**alerts.cleaned_data) if any(alerts.cleaned_data.values()) else None
            with _refusals_and_denials_shown(request), transaction.atomic():
                header.caption = header.caption or planned.checked()["caption"]
                job = editing.create(
                    header.as_definition(), by=Actor.of(request.user), withheld=withheld, catch_up=recurrence.catches_up
                )
                tell_outlook(request, job.pk, _("“{job}” is saved as job {id}.").format(job=job, id=job.pk))
                return to_job(job.pk)
        title = pgettext("button", "Start “{task}”").format(task=task.caption)
        preview = previews.of(request, task, dialog, settings.chosen_companies())
        return self.page(
            request,
            "batchjobs/task_form.html",
            title,
            forms=parts,
            submit=pgettext("button", "Save job"),
            preview=preview,
        )

    def task_view(self, request: HttpRequest, job_id: int, task_id: int | None = None) -> HttpResponse:
        job = job_to_edit(request, job_id)
        if task_id is None:
            if not (chosen := _chosen_task(request, CHANGE)):
                return self._pick_task(request, _("Add a task to “{job}”").format(job=job), CHANGE)
            task = BatchTask(job=job, name=chosen.name)
        elif stored := job.tasks.filter(pk=task_id).first():
            task = stored
        else:
            messages.error(request, _("That task has been removed."))
            return to_job(job_id)
        registered, data = registry.tasks.get(task.name), request.POST if request.method == "POST" else None
        dialog, settings = dialog_of(registered, data, task.params, request.user), forms.TaskForm(data, instance=task)
        if all([dialog.is_valid(), settings.is_valid()]) and not previews.is_asked_for(request):
            with _refusals_and_denials_shown(request), _warn_if_run_by_changes(request, job):
                if registered and registered.form and (task_id is None or dialog.changed_data):
                    had_own_caption = _has_own_caption(task, registered)
                    task.params = registered.store(answers_of(dialog, task.params))
                    task.caption = task.caption if had_own_caption else ""
                task.caption = task.caption or _default_caption(task)
                with editing.changing(job_id, by=Actor.of(request.user)) as definition:
                    task_id = task_id or new_task_ids(1)[0]
                    definition.tasks[task_id] = columns(task, TASK_COLUMNS)
                    definition.set_parents(task_id, settings.parents)
                messages.success(request, _("The task “{task}” is saved.").format(task=task))
                return to_job(job_id)
        context = {
            "forms": [dialog, settings],
            "preview": previews.of(request, registered, dialog, job.companies, task.params),
        }
        return self.page(
            request,
            "batchjobs/task_form.html",
            _("{task}, in “{job}”").format(task=task.caption or _default_caption(task), job=job),
            submit=pgettext("button", "Save task"),
            **context,
        )

    def remove_view(self, request: HttpRequest, job_id: int, task_id: int) -> HttpResponse:
        with refusals_shown(request), _warn_if_run_by_changes(request, job_to_edit(request, job_id)):
            editing.remove_task(job_id, task_id, by=Actor.of(request.user))
            messages.success(request, _("The task is removed."))
        return to_job(job_id)

    def recurrence_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = job_to_edit(request, job_id)
        stored = JobRecurrence.objects.filter(job=job).first()
        form = RecurrenceForm(request.POST if request.method == "POST" else None, instance=stored)
        if form.is_valid():
            with refusals_shown(request):
                with editing.changing(job_id, by=Actor.of(request.user), catch_up=form.catches_up) as definition:
                    definition.recurrence = columns_of(form.rule) if form.rule else None
                tell_outlook(
                    request, job_id, _("The recurrence is saved.") if form.rule else _("It no longer repeats.")
                )
                return to_job(job_id)
        title, carried = _("Recurrence of “{job}”").format(job=job), [("job", str(job_id))]
        return self.page(
            request,
            "batchjobs/form.html",
            title,
            forms=[form],
            carried=carried,
            submit=pgettext("button", "Save recurrence"),
        )

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        """What saving the start form, or a job's recurrence or deadline, would lead to."""
        job_id = request.GET.get("job", "")
        job = get_object_or_404(self.get_queryset(request), pk=job_id) if job_id.isdecimal() else None
        is_deadline = "deadline" in request.GET
        form_class, model = (DeadlineForm, JobDeadline) if is_deadline else (RecurrenceForm, JobRecurrence)
        form = form_class(request.GET, instance=job and model._default_manager.filter(job=job).first())
        if not form.is_valid():
            return JsonResponse({"words": " ".join(_errors_of(form)), "runs": [], "note": ""})
        if is_deadline:
            outlook = outlook_of_deadline(form.rule)
        elif job:
            outlook = outlook_with_rule(job, form.rule, catch_up=form.catches_up)
        else:
            outlook = outlook_of_new(
                forms.StartForm(request.GET, request.user).unsaved_job(), form.rule, catch_up=form.catches_up
            )
        return JsonResponse({"words": outlook.rule, "runs": outlook.runs, "note": outlook.note})

    def _pick_task(self, request: HttpRequest, title: str, permission: str) -> HttpResponse:
        return self.page(
            request, "batchjobs/pick_task.html", title, tasks=forms.startable_tasks(request.user, permission)
        )


def job_to_edit(request: HttpRequest, job_id: int) -> BatchJob:
    """Fetch a job that the user may edit. A POST locks it, so that the form is compared with what it overwrites."""
    job = get_object_or_404(BatchJob, pk=job_id)
    Rights.on(job, Actor.of(request.user)).require(CHANGE, to_run=True)
    if job.is_from_code:
        raise PermissionDenied
    return BatchJob.locked(job_id) if request.method == "POST" else job


@contextmanager
def _refusals_and_denials_shown(request: HttpRequest) -> Iterator[None]:
    """Show a missing permission as an error too, since the one that a task needs may depend on what was typed."""
    try:
        with refusals_shown(request):
            yield
    except PermissionDenied as refusal:
        messages.error(request, str(refusal))


@contextmanager
def _warn_if_run_by_changes(request: HttpRequest, job: BatchJob) -> Iterator[None]:
    yield
    if not BatchJob.objects.filter(pk=job.pk, run_by=job.run_by).exists():
        told = _("You changed the job's tasks. It is now run by {user}, and no longer by {former_user}.")
        messages.warning(request, told.format(user=request.user, former_user=job.run_by))


def _has_own_caption(task: BatchTask, registered: RegisteredTask) -> bool:
    # A default caption may have been stored in English, before the project had another language.
    with untranslated(), suppress(KeyError):
        if task.caption == str(registered.titled(task.params) if registered.titled else registered.caption):
            return False
    return task.caption not in ("", _default_caption(task))


@project_language()
def _default_caption(task: BatchTask) -> str:
    """The caption that the task has unless someone gives it another."""
    try:
        return registry.tasks[task.name].caption_for(task.params)
    # The task is no longer registered, or has no parameters yet.
    except KeyError:
        return str(registry.tasks[task.name].caption) if task.name in registry.tasks else task.name


def _chosen_task(request: HttpRequest, permission: str) -> RegisteredTask | None:
    tasks = forms.startable_tasks(request.user, permission)
    return next((task for task in tasks if task.name == request.GET.get("task")), None)


def _errors_of(form: RecurrenceForm) -> Iterator[str]:
    for name, errors in form.errors.items():
        for error in errors:
            yield (
                _("{field}: {error}").format(field=form[name].label, error=error) if name in form.fields else str(error)
            )
