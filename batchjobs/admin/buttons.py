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
from django.utils.translation import gettext as _
from django.utils.translation import ngettext_lazy, pgettext, pgettext_lazy

from batchjobs.admin.editing import to_job
from batchjobs.jobs import sign_offs
from batchjobs.jobs.access.rights import ADD, CONTROL, SCHEDULE, Rights
from batchjobs.jobs.controlling import controls, moves, repairs
from batchjobs.jobs.controlling.moves import MOVES
from batchjobs.jobs.defining import editing
from batchjobs.jobs.defining.outlook import outlook_of
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, POST, BaseAdmin, Question, refusals_shown, report, sent_number
from batchjobs.kit.admin.questions import ListedForm
from batchjobs.kit.effects import Effect
from batchjobs.kit.language import Words
from batchjobs.kit.refusals import Refusal, details_of, message_of
from batchjobs.kit.site import admin_url
from batchjobs.models import BatchJob, Run, Status
from batchjobs.tasks.named import form_of


def buttons_for(user: Any, job: BatchJob) -> list[tuple[str, Words]]:
    """Return the moves that fit the job and that the user may make, each with its label."""
    rights = Rights.on(job, Actor.of(user))
    permitted = (name for name in moves.fitting(job) if rights.has(ADD if name == "copy" else CONTROL))
    return [(name, MOVES[name].label) for name in permitted if rights.may_run or not MOVES[name].makes_tasks_run]


def _apply(request: HttpRequest, job: BatchJob, move: str) -> BatchJob:
    """Make the move, and return the job to show next."""
    by = Actor.of(request.user)
    if move == "copy":
        return editing.copy(job.pk, by=by)
    if move == "call_off" and moves.recurs(job):
        raise Refusal(_("“{job}” repeats. Use End the schedule.").format(job=job), why=_("it repeats"))
    if move == "run" and form_of(job.name):
        Rights.on(job, by).require(CONTROL, to_run=True)
        controls.refuse(job, "run", _("it has parameters, so run it from its own page"))
    if move == "cancel":
        controls.cancel_seen_run(job.pk, sent_number(request, "newest_run"), by=by)
    elif move == "resume":
        _resume_latest_failure(job, sent_number(request, "newest_run"), by)
    else:
        getattr(controls, move)(job.pk, by=by)
    return BatchJob.objects.get(pk=job.pk)


def _resume_latest_failure(job: BatchJob, newest_seen: int | None, by: Actor) -> None:
    Rights.on(job, by).require(CONTROL, to_run=True)
    if not (run := repairs.resumable_run(job)):
        controls.refuse(job, "resume", _("it has no failed or canceled run"))
    if newest_seen is not None and run.pk > newest_seen:
        controls.refuse(job, "resume", _("the run that you saw has ended, and another has started since"))
    if run.tasks.filter(name=sign_offs.TASK, status=Status.ERROR, replaced=False).exists():
        controls.refuse(job, "resume", _("its sign-off was rejected, so resume it from its own page"))
    repairs.resume(run.pk, by=by)


def _list_action(move: str, label: Words) -> Callable[..., None]:
    def apply(model_admin: BaseAdmin, request: HttpRequest, jobs: QuerySet[BatchJob]) -> None:
        done, left = 0, Counter[str]()
        for job in jobs.order_by("pk"):
            try:
                _apply(request, job, "call_off" if move == "cancel" and moves.fits("call_off", job) else move)
                done += 1
            except ValidationError as refusal:
                left[str(details_of(refusal).get("why") or message_of(refusal))] += 1
            except PermissionDenied:
                left[_("you do not have the permission for its tasks")] += 1
        # Translators: The action is the label of a button, such as “Withhold”.
        said = ngettext_lazy("{action}: {count} job.", "{action}: {count} jobs.")
        report(request, said, Effect(ngettext_lazy("{count} job", "{count} jobs"), done, left), action=label)

    apply.__name__ = move
    return admin.action(apply, description=label, permissions=["add" if move == "copy" else "control"])


class ListedJobsForm(ListedForm):
    newest_run = forms.CharField(
        required=False,
        widget=forms.HiddenInput,
        label="",
        initial=lambda: Run.objects.aggregate(newest=Max("pk", default=0))["newest"],
    )


class JobButtons(BaseAdmin):
    action_form = ListedJobsForm
    actions = [
        *(_list_action(name, move.label) for name, move in MOVES.items() if name not in ("call_off", "end")),
        _list_action("resume", pgettext_lazy("button", "Resume from failed tasks")),
    ]

    def has_control_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(CONTROL) or request.user.has_perm(SCHEDULE)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:job_id>/control/<slug:control>/", self.control_view, "control", "view_batchjob", POST),
            self.route("<int:job_id>/end/", self.end_view, "end", "view_batchjob", FORM),
            *super().get_urls(),
        ]

    def control_view(self, request: HttpRequest, job_id: int, control: str) -> HttpResponse:
        if control not in MOVES or control == "end":
            raise Http404
        job = get_object_or_404(BatchJob, pk=job_id)
        Rights.on(job, Actor.of(request.user)).require(ADD if control == "copy" else CONTROL)
        with refusals_shown(request):
            job = _apply(request, job, control)
            ahead = outlook_of(job) if control in ("release", "cancel", "copy") else ""
            messages.success(request, f"{MOVES[control].done} {ahead}".strip())
        run_id = sent_number(request, "run")
        return redirect(admin_url("batchjobs_run_change", run_id)) if run_id else to_job(job.pk)

    def end_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        Rights.on(job, Actor.of(request.user)).require(CONTROL)
        intro = _(
            "“{job}” will not run again, by its schedule or by a trigger, until someone releases it. "
            "Its schedule is: {rule}"
        ).format(job=job, rule=outlook_of(job).rule)
        if not (question := Question(request, pgettext("button", "End the schedule"), intro)).is_confirmed:
            return self.ask(request, question)
        with refusals_shown(request):
            controls.call_off(job_id, by=Actor.of(request.user))
            messages.success(request, MOVES["end"].done)
        return to_job(job_id)
