"""A `batch_each` as a list action on its model's own admin."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.html import format_html
from django.utils.text import camel_case_to_spaces

from batchjobs.extension import answers_of, dialog_of
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, Question, may_open, once, refusals_shown
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import counted
from staging.each import records, selections
from staging.each.kind import RecordKind
from staging.kinds import Rows

_COMPANY = "_company"


def as_action(kind: RecordKind) -> Callable[..., Any]:
    def action(model_admin: Any, request: HttpRequest, chosen: Rows) -> Any:
        return once(lambda request: _ask_or_start(kind, model_admin, request, chosen))(request)

    action.__name__ = camel_case_to_spaces(kind.task.function.__name__).replace(" ", "_")
    return admin.action(action, description=kind.label.replace("%", "%%"), permissions=["change"])


def _ask_or_start(kind: RecordKind, model_admin: Any, request: HttpRequest, chosen: Rows) -> Any:
    task, back = kind.task, HttpResponseRedirect(request.get_full_path())
    if isinstance(task.permission, str) and not request.user.has_perm(task.permission):
        messages.error(request, f"You do not have the permission for “{kind}”.")
        return back
    intro = f"It applies to those of the {counted(chosen.count(), 'selected record')} that the task would select."
    question = Question(request, kind.label, intro, form=lambda data: _dialog(kind, data, request.user))
    if question.is_confirmed:
        with refusals_shown(request):
            answers = answers_of(question.form)
            company = answers.pop(_COMPANY, "")
            _start(kind, request, task.store(answers), chosen, company)
            return back
    context = {"title": kind.label, "opts": model_admin.opts, "media": forms.Media(BaseAdmin.Media), "submit": "Start"}
    context |= {"question": question, "carried": question.carried, "forms": [question.form]}
    request.current_app = model_admin.admin_site.name
    return TemplateResponse(request, "batchjobs/question.html", model_admin.admin_site.each_context(request) | context)


def _dialog(kind: RecordKind, data: Any, user: Any) -> forms.BaseForm:
    """The task's dialog. It asks for the job's company, if neither the records nor the user tell which it is."""
    dialog = dialog_of(kind.task, data, {}, user)
    if not kind.scope_field and len(own := sorted(Actor.of(user).companies or ())) > 1:
        dialog.fields[_COMPANY] = forms.ChoiceField(label="Company", choices=[(name, name) for name in own])
    return dialog


def _start(kind: RecordKind, request: HttpRequest, stored: dict[str, Any], chosen: Rows, company: str) -> None:
    if (permission := kind.task.permission_for(stored)) and not request.user.has_perm(permission):
        raise ValidationError("You do not have the permission that this task asks for.")
    selected = kind.select(stored, Actor.of(request.user).companies)[1]
    if selected.model._meta.concrete_model is not chosen.model._meta.concrete_model:
        raise ValidationError(f"“{kind}” works on {selected.model._meta.verbose_name_plural}.")
    matching = selected.filter(pk__in=chosen.order_by().values("pk"))
    count = records.count(matching)
    left = f" Left alone: {left_out:,} that the task does not select." if (left_out := chosen.count() - count) else ""
    if not count:
        messages.warning(request, f"Nothing was started.{left}")
        return
    for job, number in selections.start_for(kind, stored, matching, by=Actor.of(request.user), company=company):
        url = admin_url("batchjobs_batchjob_change", job.pk)
        named = format_html('<a href="{}">Job {}</a>', url, job.pk) if may_open(request, url) else f"Job {job.pk}"
        messages.success(request, format_html("{} is processing {}.{}", named, counted(number, "record"), left))
        left = ""
