"""The pages that repair a run. Each first says what it would do."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, ngettext_lazy, pgettext, pgettext_lazy

from batchjobs.engine.lifecycle import failures, followers
from batchjobs.engine.lifecycle.resume import Repair
from batchjobs.jobs import sign_offs
from batchjobs.jobs.access.rights import CONTROL, SCHEDULE, Rights
from batchjobs.jobs.controlling import doubts, repairs
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, BaseAdmin, Question, refusals_shown, report
from batchjobs.kit.effects import Effect
from batchjobs.kit.scopes import is_within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import MESSAGE_LIMIT, calendar_date, first_of, moment, number
from batchjobs.models import Run, Status, TaskRun

MOST_TASKS_NAMED = 50


class WhyForm(forms.Form):
    comment = forms.CharField(label=gettext_lazy("Reason"), max_length=MESSAGE_LIMIT, widget=forms.Textarea)


class RunRepairs(BaseAdmin):
    actions = ["dismiss"]

    def has_control_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(CONTROL) or request.user.has_perm(SCHEDULE)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:run_id>/resume/", self.resume_view, "resume", "view_run", FORM),
            self.route("<int:run_id>/skip/<int:task_id>/", self.skip_view, "skip", "view_run", FORM),
            self.route("<int:run_id>/dismiss/", self.dismiss_view, "dismiss", "view_run", FORM),
            self.route("<int:run_id>/sent/<int:sent_id>/<slug:word>/", self.answer_view, "answer", "view_run", FORM),
            *super().get_urls(),
        ]

    def resume_view(self, request: HttpRequest, run_id: int) -> HttpResponse:
        run, by = _run_to_repair(request, run_id, to_run=True), Actor.of(request.user)
        asked = {int(pk) for pk in request.GET.getlist("from") if pk.isdecimal() and len(pk) < 19}
        from_ids = set(run.tasks.filter(pk__in=asked, parent=None, replaced=False).values_list("pk", flat=True))
        why = _("that task has been run again already") if from_ids != asked else ""
        if why := why or repairs.why_not_resumable(run.job, run, from_a_task=bool(from_ids)):
            messages.error(request, _("Cannot resume “{job}”: {why}.").format(job=run.job, why=why))
            return _to_run(run)
        rejected = list(run.tasks.filter(name=sign_offs.TASK, status=Status.ERROR, replaced=False))
        if rejected and not (from_ids or "chosen" in request.GET):
            before = {task for sign_off in rejected for task in sign_offs.tasks_before(sign_off).filter(parent=None)}
            context = {"run": run, "rejected": rejected, "before": sorted(before, key=lambda task: task.pk)}
            # Translators: The placeholder is the title of a run.
            title = pgettext("button", "Resume {run}").format(run=run)
            return self.page(request, "batchjobs/after_rejection.html", title, **context)
        later = [one for one in followers.runs_after(run) if is_within_reach(one, by)]
        intro = "\n".join(_in_words(Repair(run).resume(from_ids)))
        question = Question(
            request,
            pgettext("button", "Run again") if from_ids else pgettext("button", "Resume"),
            intro,
            form=lambda data: _followers_form(data, later),
        )
        if not question.is_confirmed:
            return self.ask(request, question)
        with refusals_shown(request):
            repairs.resume(run.pk, from_ids, with_followers=bool(question.answers.get("followers")), by=by)
            messages.success(request, _("The run is resumed."))
        return _to_run(run)

    def skip_view(self, request: HttpRequest, run_id: int, task_id: int) -> HttpResponse:
        run = _run_to_repair(request, run_id, to_run=True)
        if not repairs.may_skip(task := get_object_or_404(run.tasks, pk=task_id)):
            messages.error(request, _("“{task}” cannot be skipped as it is now.").format(task=task))
            return _to_run(run)
        intro = _("“{task}” does not run, and counts as Ended for the tasks that depend on it.").format(task=task)
        question = Question(
            request, pgettext("button", "Skip"), "\n".join([intro, *_in_words(Repair(run).skip(task_id))]), form=WhyForm
        )
        if not question.is_confirmed:
            return self.ask(request, question)
        with refusals_shown(request):
            repairs.skip(task_id, question.answers["comment"], by=Actor.of(request.user))
            messages.success(request, _("“{task}” is skipped.").format(task=task))
        return _to_run(run)

    def answer_view(self, request: HttpRequest, run_id: int, sent_id: int, word: str) -> HttpResponse:
        run, has_arrived = _run_to_repair(request, run_id, to_run=True), word == "arrived"
        if word not in ("arrived", "resend") or not (sent := doubts.in_doubt(run_id)) or sent.pk != sent_id:
            messages.error(request, _("That file is no longer in doubt."))
            return _to_run(run)
        if has_arrived:
            # Translators: This is said of a file whose delivery was in doubt.
            title = pgettext("button", "It has arrived")
            outcome = _("“{file}” counts as delivered to {destination}, and is never sent again.")
        else:
            title = pgettext("button", "Send it again")
            outcome = _("If “{file}” did reach {destination}, it will then have come twice.")
        intro = " ".join([outcome.format(file=sent.name, destination=sent.destination), _("The run is resumed.")])
        if not (question := Question(request, title, intro, form=WhyForm)).is_confirmed:
            return self.ask(request, question)
        with refusals_shown(request):
            doubts.answer(
                run_id, sent_id, question.answers["comment"], has_arrived=has_arrived, by=Actor.of(request.user)
            )
            messages.success(request, _("The run is resumed."))
        return _to_run(run)

    def dismiss_view(self, request: HttpRequest, run_id: int) -> HttpResponse:
        run = _run_to_repair(request, run_id, to_run=False)
        return self.dismiss(request, Run.objects.filter(pk=run.pk)) or _to_run(run)

    @admin.action(description=pgettext_lazy("button", "Dismiss the failure, with a reason"), permissions=["control"])
    def dismiss(self, request: HttpRequest, chosen: QuerySet[Run]) -> HttpResponse | None:
        failed = chosen.filter(needs_someone=True)
        count = failed.count()
        intro = ngettext(
            "It applies to {count} failed run. What was left undone stays undone, and nobody is reminded of it again. "
            "A job that was held back goes on.",
            "It applies to {count} failed runs. What was left undone stays undone, and nobody is reminded of it again. "
            "A job that was held back goes on.",
            count,
        ).format(count=number(count))
        question = Question(request, pgettext("button", "Dismiss"), intro, about=failed, form=WhyForm)
        if not question.is_confirmed:
            return self.ask(request, question)
        selected, done = chosen.count(), 0
        for run_id in failed.order_by("job", "pk").values_list("pk", flat=True):
            with suppress(PermissionDenied, ValidationError):
                repairs.dismiss(run_id, question.answers["comment"], by=Actor.of(request.user))
                done += 1
        said = ngettext_lazy("Dismissed {count} run.", "Dismissed {count} runs.")
        # Translators: This says why some failed runs were not dismissed.
        left = {_("needing nobody, or not yours to control"): selected - done}
        report(request, said, Effect(ngettext_lazy("{count} run", "{count} runs"), done, left))
        return None


def _run_to_repair(request: HttpRequest, run_id: int, *, to_run: bool) -> Run:
    run = get_object_or_404(Run.objects.select_related("job"), pk=run_id)
    Rights.on(run.job, Actor.of(request.user)).require(CONTROL, to_run=to_run)
    return run


def _to_run(run: Run) -> HttpResponse:
    return redirect(admin_url("batchjobs_run_change", run.pk))


def _followers_form(data: Any, later: list[Run]) -> forms.Form:
    form = forms.Form(data)
    if later:
        jobs = first_of(dict.fromkeys(_("“{name}”").format(name=run.job) for run in later), 20)
        help_text = _("These have followed this run, and worked from its old results: {jobs}.").format(jobs=jobs)
        form.fields["followers"] = forms.BooleanField(
            # Translators: A run's followers are the jobs that it has triggered.
            label=_("Run its followers again"),
            required=False,
            help_text=help_text,
        )
    return form


def _in_words(repair: Repair) -> Iterator[str]:
    """List the tasks that will run, what each has committed, and what has changed in their definition."""
    run, to_run = repair.run, sorted((repair.reopened | repair.afresh) - repair.skipped)
    committed = set(failures.committed_tasks(run).values_list("pk", flat=True))
    if to_run:
        yield _("These tasks of run {id}, for {date}, will run:").format(id=run.pk, date=calendar_date(run.date))
    for task in db.with_ids(run.tasks.defer("result"), to_run).order_by("pk")[:MOST_TASKS_NAMED]:
        remark = _remark_on(task, is_afresh=task.pk in repair.afresh, has_committed=task.pk in committed)
        yield f"• {task}. {remark}".strip()
    if (unnamed := len(to_run) - MOST_TASKS_NAMED) > 0:
        # Translators: This ends a list of tasks.
        yield "• " + ngettext("And {count} more.", "And {count} more.", unnamed).format(count=number(unnamed))
    if unsent := repairs.files_given_up(repair):
        yield unsent
    for name, (old, new) in repairs.changes_in(run.job, repair).items():
        yield _change_in_words(name, old, new)
    if other := run.job.runs.filter(pk__gt=run.pk, date=run.date, is_dated=True, status=Status.ENDED).last():
        # Translators: A later run has meanwhile done the work of this business date.
        yield _("Run {id} has done {date} since.").format(id=other.pk, date=calendar_date(run.date))


def _change_in_words(setting: str, old: str, new: str) -> str:
    if old and new:
        words = _("Changed since it ran: {setting} was “{old}”, and is “{new}”.")
    elif old:
        words = _("Changed since it ran: {setting} was “{old}”, and is empty.")
    elif new:
        words = _("Changed since it ran: {setting} was empty, and is “{new}”.")
    else:
        words = _("Changed since it ran: {setting}.")
    return words.format(setting=setting, old=old, new=new)


def _remark_on(task: TaskRun, *, is_afresh: bool, has_committed: bool) -> str:
    if task.name == sign_offs.TASK:
        return (
            _("Its sign-off becomes void, and is asked for again.")
            if task.status == Status.ENDED
            else _("It asks for a sign-off.")
        )
    if has_committed and is_afresh:
        if task.ended_at:
            # Translators: The task has saved its work to the database, and will start from the beginning.
            return _("It has already committed, at {time}, and starts afresh.").format(time=moment(task.ended_at))
        return _("It has already committed, and starts afresh.")
    return _("It has already committed a part, and goes on from its last checkpoint.") if has_committed else ""
