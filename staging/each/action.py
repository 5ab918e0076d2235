"""A `batch_each` as a list action on its model's own admin."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.functional import lazy
from django.utils.html import format_html
from django.utils.text import camel_case_to_spaces
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from batchjobs.extension import answers_of, dialog_of
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, Question, may_open, once, refusals_shown
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from staging.each import records, selections
from staging.each.kind import RecordKind
from staging.kinds import Rows

_COMPANY = "_company"


def as_action(kind: RecordKind) -> Callable[..., Any]:
    def action(model_admin: Any, request: HttpRequest, chosen: Rows) -> Any:
        return once(lambda request: _ask_or_start(kind, model_admin, request, chosen))(request)

    action.__name__ = camel_case_to_spaces(kind.task.function.__name__).replace(" ", "_")
    description = lazy(lambda: kind.label.replace("%", "%%"), str)()
    return admin.action(action, description=description, permissions=["change"])


def _ask_or_start(kind: RecordKind, model_admin: Any, request: HttpRequest, chosen: Rows) -> Any:
    task, back = kind.task, HttpResponseRedirect(request.get_full_path())
    if isinstance(task.permission, str) and not request.user.has_perm(task.permission):
        messages.error(request, _("You do not have the permission for “{task}”.").format(task=kind))
        return back
    count = chosen.count()
    intro = ngettext(
        "It applies to those of the {count} selected record that the task would select.",
        "It applies to those of the {count} selected records that the task would select.",
        count,
    ).format(count=number(count))
    question = Question(request, kind.label, intro, form=lambda data: _dialog(kind, data, request.user))
    if question.is_confirmed:
        with refusals_shown(request):
            answers = answers_of(question.form)
            company = answers.pop(_COMPANY, "")
            _start(kind, request, task.store(answers), chosen, company)
            return back
    context = {"title": kind.label, "opts": model_admin.opts, "media": forms.Media(BaseAdmin.Media)}
    context |= {
        "question": question,
        "carried": question.carried,
        "forms": [question.form],
        "submit": pgettext("button", "Start"),
    }
    request.current_app = model_admin.admin_site.name
    return TemplateResponse(request, "batchjobs/question.html", model_admin.admin_site.each_context(request) | context)


def _dialog(kind: RecordKind, data: Any, user: Any) -> forms.BaseForm:
    """The task's dialog. It asks for the job's company, if neither the records nor the user tell which it is."""
    dialog = dialog_of(kind.task, data, {}, user)
    if not kind.scope_field and len(own := sorted(Actor.of(user).companies or ())) > 1:
        dialog.fields[_COMPANY] = forms.ChoiceField(label=_("Company"), choices=[(name, name) for name in own])
    return dialog


def _start(kind: RecordKind, request: HttpRequest, stored: dict[str, Any], chosen: Rows, company: str) -> None:
    if (permission := kind.task.permission_for(stored)) and not request.user.has_perm(permission):
        raise ValidationError(_("You do not have the permission that this task asks for."))
    selected = kind.select(stored, Actor.of(request.user).companies)[1]
    if selected.model._meta.concrete_model is not chosen.model._meta.concrete_model:
        # Translators: {records} is the plural name of a table's records, and may follow a colon.
        refusal = _("“{task}” works on {records}.")
        raise ValidationError(refusal.format(task=kind, records=selected.model._meta.verbose_name_plural))
    matching = selected.filter(pk__in=chosen.order_by().values("pk"))
    count = records.count(matching)
    left = ""
    if left_out := chosen.count() - count:
        left = " " + ngettext(
            # Translators: The count is a number of records.
            "Left alone: {count} that the task does not select.",
            "Left alone: {count} that the task does not select.",
            left_out,
        ).format(count=number(left_out))
    if not count:
        messages.warning(request, _("Nothing was started.") + left)
        return
    for job, size in selections.start_for(kind, stored, matching, by=Actor.of(request.user), company=company):
        url, title = admin_url("batchjobs_batchjob_change", job.pk), _("Job {job}").format(job=job.pk)
        named = format_html('<a href="{}">{}</a>', url, title) if may_open(request, url) else title
        # Translators: The job is a text such as "Job 7".
        words = ngettext("{job} is processing {count} record.", "{job} is processing {count} records.", size)
        messages.success(request, format_html("{}{}", format_html(words, job=named, count=number(size)), left))
        left = ""
