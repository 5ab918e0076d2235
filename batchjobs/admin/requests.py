"""The dialogs that request runs: Run now, for a date or with parameters, and Backfill. And withdrawing a request."""

from datetime import date
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext, pgettext_lazy

from batchjobs.admin.editing import to_job
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling import backfill, controls, requests
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, POST, BaseAdmin, Question, TypedForm, refusals_shown
from batchjobs.kit.admin.typed_fields import read_as_typed
from batchjobs.kit.business_days import checked_date
from batchjobs.kit.text import calendar_date, number
from batchjobs.models import BatchJob
from batchjobs.tasks.dialogs import answers_of
from batchjobs.tasks.named import form_of


def _check_date(day: date) -> None:
    checked_date(day)


class DateForm(TypedForm):
    date = forms.DateField(
        label=gettext_lazy("Business date"),
        required=False,
        validators=[_check_date],
        help_text=gettext_lazy("Empty for an extra run today."),
    )


class BackfillForm(TypedForm):
    first = forms.DateField(label=pgettext_lazy("range of dates", "From"), validators=[_check_date])
    last = forms.DateField(label=pgettext_lazy("range of dates", "To"), validators=[_check_date])
    # Translators: Ended is the status of a run that has succeeded.
    redo = forms.BooleanField(label=gettext_lazy("Also dates that have Ended"), required=False)


class JobRequests(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        withdraw = "<int:job_id>/requests/<int:request_id>/withdraw/"
        return [
            self.route("<int:job_id>/run/", self.run_view, "run", "view_batchjob", FORM),
            self.route("<int:job_id>/backfill/", self.backfill_view, "backfill", "view_batchjob", FORM),
            self.route(
                "<int:job_id>/backfill/<slug:first>/<slug:last>/", self.backfill_view, "backfill", "view_batchjob", FORM
            ),
            self.route(withdraw, self.withdraw_view, "withdraw", "view_batchjob", POST),
            *super().get_urls(),
        ]

    def run_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job, data = _job_to_run(request, job_id), request.POST if request.method == "POST" else None
        dialog, when = _dialog_of(job, data), DateForm(data, initial={"date": request.GET.get("date")})
        if all([dialog.is_valid(), when.is_valid()]):
            with refusals_shown(request):
                day = when.cleaned_data["date"]
                request_id = controls.run(job_id, answers_of(dialog), day=day, by=Actor.of(request.user))
                if day:
                    told = _("A run is requested for {date}, as request {id}.").format(
                        date=calendar_date(day), id=request_id
                    )
                else:
                    told = _("A run is requested, as request {id}.").format(id=request_id)
                messages.success(request, told)
                return to_job(job_id)
        title = pgettext("button", "Run “{job}”").format(job=job)
        return self.page(
            request, "batchjobs/form.html", title, forms=[dialog, when], submit=pgettext("button", "Run now")
        )

    def backfill_view(self, request: HttpRequest, job_id: int, first: str = "", last: str = "") -> HttpResponse:
        """First the range, and then a question that lists its dates and the jobs that will follow."""
        job, data = _job_to_run(request, job_id), request.POST if request.method == "POST" else None
        dialog, form = _dialog_of(job, data), BackfillForm(data, initial={"first": first, "last": last})
        if all([dialog.is_valid(), form.is_valid()]):
            try:
                return self._ask_or_backfill(request, job, _given(dialog), **form.cleaned_data)
            except ValidationError as refusal:
                form.add_error(None, refusal)
        title = pgettext("button", "Backfill “{job}”").format(job=job)
        return self.page(
            request, "batchjobs/form.html", title, forms=[form, dialog], submit=pgettext("button", "Preview")
        )

    def _ask_or_backfill(
        self, request: HttpRequest, job: BatchJob, params: dict[str, Any], first: date, last: date, redo: bool
    ) -> HttpResponse:
        by = Actor.of(request.user)
        preview = backfill.preview(BatchJob.locked(job.pk), first, last, params, redo=redo)
        if not preview.days:
            raise ValidationError(" ".join(preview.in_words(by)))
        question = Question(request, pgettext("button", "Backfill"), "\n".join(preview.in_words(by)))
        if not question.is_confirmed:
            fields = (
                (name, values)
                for name, values in request.POST.lists()
                if name.startswith(("params-", "first", "last", "redo"))
            )
            return self.ask(
                request,
                question,
                carried=[*question.carried, *((name, one) for name, values in fields for one in values)],
            )
        made = backfill.request(job.pk, first, last, params, redo=redo, by=by)
        told = ngettext("Requested: {count} run.", "Requested: {count} runs.", len(made.days))
        messages.success(request, told.format(count=number(len(made.days))))
        return to_job(job.pk)

    def withdraw_view(self, request: HttpRequest, job_id: int, request_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        with refusals_shown(request):
            requests.withdraw(job.pk, request_id, by=Actor.of(request.user))
            messages.success(request, _("Request {id} is withdrawn.").format(id=request_id))
        return to_job(job_id)


def _job_to_run(request: HttpRequest, job_id: int) -> BatchJob:
    job = get_object_or_404(BatchJob, pk=job_id)
    Rights.on(job, Actor.of(request.user)).require(CONTROL, to_run=True)
    return job


def _dialog_of(job: BatchJob, data: Any) -> forms.BaseForm:
    dialog = (form_of(job.name) or forms.Form)(data, prefix="params")
    read_as_typed(dialog)
    return dialog


def _given(dialog: forms.BaseForm) -> dict[str, Any]:
    """Return the answers that differ from their defaults, as if only those had been given to the command."""
    return {name: value for name, value in answers_of(dialog).items() if name in dialog.changed_data}
