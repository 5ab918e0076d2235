"""The pages of triggers and deadlines, and the picture of how jobs feed one another."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext, pgettext_lazy

from batchjobs.admin import graph
from batchjobs.admin.editing import job_to_edit, to_job
from batchjobs.admin.recurrence_form import DeadlineForm
from batchjobs.jobs.defining import editing, triggers
from batchjobs.jobs.defining.triggers import After, Cause, OnEvent
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, GET, POST, BaseAdmin, refusals_shown
from batchjobs.kit.scopes import is_within_reach, within_reach
from batchjobs.models import BatchJob, Condition, JobDeadline, validate_name
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.joins import Join
from batchjobs.scheduling.stored import columns_of

MOST_OPEN_DATES = 14


class JobsField(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, job: Any) -> str:
        return f"{job} ({job.name})" if job.name else _("{job} (job {id})").format(job=job, id=job.pk)


class TriggerForm(forms.Form):
    after = JobsField(
        BatchJob.objects.none(),
        label=pgettext_lazy("before a list of jobs", "After"),
        required=False,
        help_text=gettext_lazy(
            "It fires once when each has had a run. Those with a name, trigger or recurrence are offered."
        ),
    )
    condition = forms.ChoiceField(label=gettext_lazy("Expected status"), choices=Condition, initial=Condition.FINISHED)
    event = forms.CharField(
        label=gettext_lazy("Or on the event"),
        required=False,
        validators=[validate_name],
        # Translators: The example is the name of an event, which has no spaces or accents.
        help_text=gettext_lazy("Such as bank-file."),
    )

    def __init__(self, data: Any, job: BatchJob, user: Any) -> None:
        super().__init__(data)
        lasting = within_reach(BatchJob.lasting(), Actor.of(user))
        self.fields["after"].queryset = lasting.exclude(pk=job.pk).order_by("caption")  # type: ignore[attr-defined]

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["after"]) == bool(self.cleaned_data["event"]):
            raise ValidationError(_("Choose either jobs or an event. For both, add two triggers."))

    def cause(self) -> Cause:
        data = self.cleaned_data
        return (
            OnEvent(data["event"]) if data["event"] else After(*data["after"], condition=data["condition"])
        ).as_cause()


class JobTriggers(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        remove = "<int:job_id>/triggers/<int:row_id>/remove/"
        return [
            self.route("triggers/", self.picture_view, "triggers", "view_batchjob", GET),
            self.route("<int:job_id>/triggers/add/", self.add_trigger_view, "add_trigger", "view_batchjob", FORM),
            self.route(remove, self.remove_trigger_view, "remove_trigger", "view_batchjob", POST),
            self.route("<int:job_id>/deadline/", self.deadline_view, "deadline", "view_batchjob", FORM),
            *super().get_urls(),
        ]

    def picture_view(self, request: HttpRequest) -> HttpResponse:
        return self.page(
            request, "batchjobs/triggers.html", _("How jobs feed one another"), graph=graph.of_triggers(request.user)
        )

    def add_trigger_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = job_to_edit(request, job_id)
        form = TriggerForm(request.POST if request.method == "POST" else None, job, request.user)
        if form.is_valid():
            with refusals_shown(request):
                with editing.changing(job_id, by=Actor.of(request.user)) as definition:
                    definition.triggers.add(cause := form.cause())
                held = _("It is withheld, so it keeps its requests until you release it.") if job.held else ""
                added = _("Added a trigger: {trigger}.").format(trigger=cause.in_words(job.companies))
                messages.success(request, f"{added} {held}".strip())
                return to_job(job_id)
        return self.page(
            request,
            "batchjobs/form.html",
            _("Add a trigger to “{job}”").format(job=job),
            forms=[form],
            submit=pgettext("button", "Add trigger"),
        )

    def remove_trigger_view(self, request: HttpRequest, job_id: int, row_id: int) -> HttpResponse:
        job_to_edit(request, job_id)
        with refusals_shown(request):
            editing.remove_trigger(job_id, row_id, by=Actor.of(request.user))
            messages.success(request, _("The trigger is removed."))
        return to_job(job_id)

    def deadline_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = job_to_edit(request, job_id)
        stored = JobDeadline.objects.filter(job=job).first()
        form = DeadlineForm(request.POST if request.method == "POST" else None, instance=stored)
        if form.is_valid():
            with refusals_shown(request):
                with editing.changing(job_id, by=Actor.of(request.user)) as definition:
                    definition.deadline = columns_of(form.rule) if form.rule else None
                messages.success(request, _("The deadline is saved.") if form.rule else _("It has no deadline."))
                return to_job(job_id)
        title, carried = _("Deadline of “{job}”").format(job=job), [("job", str(job_id)), ("deadline", "1")]
        return self.page(
            request,
            "batchjobs/form.html",
            title,
            forms=[form],
            carried=carried,
            submit=pgettext("button", "Save deadline"),
        )


def listed(job: BatchJob, user: Any) -> Iterator[dict[str, Any]]:
    """Each trigger of the job and, for each open date, the jobs that it still waits for."""
    timetables, by = Timetables(), Actor.of(user)
    for cause, rows in triggers.stored(job.pk).items():
        shown = {row.after_id: row.after for row in rows if row.after and is_within_reach(row.after, by)}
        join = None if cause.event else Join(rows, timetables)
        open_dates = [
            (day, [shown[pk] for pk in had if pk in shown], [shown[pk] for pk in awaited if pk in shown])
            for day, had, awaited in (join.open_dates(MOST_OPEN_DATES) if join else ())
        ]
        words, ambiguity = cause.in_words(job.companies), join.ambiguity if join else ""
        yield {"id": rows[0].pk, "words": words, "open_dates": open_dates, "ambiguity": ambiguity}
