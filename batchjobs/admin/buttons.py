"""A job's controls, as buttons and as list actions. Each acts on the run that its page showed."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Max, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern

from batchjobs.admin.editing import to_job
from batchjobs.jobs.access.rights import ADD, CONTROL, SCHEDULE, Rights
from batchjobs.jobs.controlling import controls
from batchjobs.jobs.defining import editing
from batchjobs.jobs.defining.outlook import outlook_of
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, POST, BaseAdmin, Question, refusals_shown, report, sent_number
from batchjobs.kit.admin.questions import ListedForm
from batchjobs.kit.effects import Effect
from batchjobs.kit.refusals import Refusal, details_of, message_of
from batchjobs.kit.site import admin_url
from batchjobs.models import ACTIVE, BatchJob, Run
from batchjobs.tasks.named import form_of

LABELS = {
    "run": "Run now",
    "withhold": "Withhold",
    "release": "Release",
    "cancel": "Cancel",
    "call_off": "Cancel",
    "resume": "Resume from failed tasks",
    "copy": "Copy",
}
_SUCCESS_MESSAGES = {
    "run": "A run is requested.",
    "withhold": "The job is withheld.",
    "release": "The job is released.",
    "cancel": "The run is canceled. Tasks that are executing have been asked to stop.",
    "call_off": "The job is canceled.",
    "resume": "The run is resumed.",
    "copy": "This is the copy, and it is yours.",
}


def buttons_for(user: Any, job: BatchJob) -> list[tuple[str, str]]:
    rights = Rights.on(job, Actor.of(user))
    fitting = [control for control in _applicable_controls(job) if rights.has(CONTROL)]
    if not rights.may_run:
        fitting = [control for control in fitting if control not in controls.MAKE_TASKS_RUN]
    elif rights.has(ADD):
        fitting.append("copy")
    return [(control, label) for control, label in LABELS.items() if control in fitting]


def may_end_schedule(user: Any, job: BatchJob) -> bool:
    return (
        _recurs(job)
        and job.status not in ACTIVE
        and "cancel" in controls.fitting_controls(job)
        and Rights.on(job, Actor.of(user)).has(CONTROL)
    )


def _applicable_controls(job: BatchJob) -> list[str]:
    """The controls that fit the job. "cancel" stops an active run, and "call_off" cancels a job that has none."""
    fitting = controls.fitting_controls(job)
    if "cancel" in fitting and job.status not in ACTIVE:
        fitting.remove("cancel")
        if not _recurs(job):  # ending a schedule has a page of its own
            fitting.append("call_off")
    if "resume" in fitting and _never_started(job):
        fitting.remove("resume")
    return fitting


def _recurs(job: BatchJob) -> bool:
    return hasattr(job, "recurrence")


def _never_started(job: BatchJob) -> bool:
    return bool(job.last_run and job.last_run.started_at is None)


def _apply(request: HttpRequest, job: BatchJob, control: str) -> BatchJob:
    """Carry out the control, and return the job to show next."""
    by, newest_seen = Actor.of(request.user), sent_number(request, "newest_run")
    if control == "copy":
        return editing.copy(job.pk, by=by)
    if control == "call_off" and _recurs(job):
        raise Refusal(f"“{job}” repeats. Use End the schedule.", why="it repeats")
    if control == "resume" and _never_started(job) and job.status not in ACTIVE:
        Rights.on(job, by).require(CONTROL)
        why = "it was canceled before it started; release it, or run it now"
        raise Refusal(f"Cannot resume “{job}”: {why}.", why=why)
    if control == "run" and form_of(job.name):
        Rights.on(job, by).require(CONTROL, to_run=True)
        why = "it has parameters, so run it from its own page"
        raise Refusal(f"Cannot run “{job}”: {why}.", why=why)
    if control == "cancel":
        controls.cancel_seen_run(job.pk, newest_seen, by=by)
    elif control == "resume":
        controls.resume(job.pk, newest_seen, by=by)
    else:
        getattr(controls, control)(job.pk, by=by)
    return BatchJob.objects.get(pk=job.pk)


def _list_action(control: str) -> Callable[..., None]:
    def apply(model_admin: BaseAdmin, request: HttpRequest, jobs: QuerySet[BatchJob]) -> None:
        done, left = 0, Counter[str]()
        for job in jobs.order_by("pk"):
            try:
                is_call_off = control == "cancel" and "call_off" in _applicable_controls(job)
                _apply(request, job, "call_off" if is_call_off else control)
                done += 1
            except ValidationError as refusal:
                left[f"({details_of(refusal).get('why') or message_of(refusal)})"] += 1
            except PermissionDenied:
                left["(you do not have the permission for its tasks)"] += 1
        report(request, f"{LABELS[control]}:", Effect("job", done, left))

    apply.__name__ = control
    return admin.action(apply, description=LABELS[control], permissions=["add" if control == "copy" else "control"])


class ListedJobsForm(ListedForm):
    newest_run = forms.CharField(
        required=False,
        widget=forms.HiddenInput,
        label="",
        initial=lambda: Run.objects.aggregate(newest=Max("pk", default=0))["newest"],
    )


class JobButtons(BaseAdmin):
    action_form = ListedJobsForm
    actions = [_list_action(control) for control in LABELS if control != "call_off"]

    def has_control_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(CONTROL) or request.user.has_perm(SCHEDULE)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:job_id>/control/<slug:control>/", self.control_view, "control", "view_batchjob", POST),
            self.route("<int:job_id>/end/", self.end_view, "end", "view_batchjob", FORM),
            *super().get_urls(),
        ]

    def control_view(self, request: HttpRequest, job_id: int, control: str) -> HttpResponse:
        if control not in LABELS:
            raise Http404
        job = get_object_or_404(BatchJob, pk=job_id)
        Rights.on(job, Actor.of(request.user)).require(ADD if control == "copy" else CONTROL)
        with refusals_shown(request):
            job = _apply(request, job, control)
            ahead = outlook_of(job) if control in ("release", "cancel", "copy") else ""
            messages.success(request, f"{_SUCCESS_MESSAGES[control]} {ahead}".strip())
        run_id = sent_number(request, "run")
        return redirect(admin_url("batchjobs_run_change", run_id)) if run_id else to_job(job.pk)

    def end_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        Rights.on(job, Actor.of(request.user)).require(CONTROL)
        intro = f"“{job}” will not run again until someone releases it. Its schedule is: {outlook_of(job).rule}"
        if not (question := Question(request, "End the schedule", intro)).is_confirmed:
            return self.ask(request, question)
        with refusals_shown(request):
            controls.call_off(job_id, by=Actor.of(request.user))
            messages.success(request, "The schedule is ended. Release starts it again.")
        return to_job(job_id)
