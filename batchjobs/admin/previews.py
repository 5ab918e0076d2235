"""What a task's dialog says the task would do, for a task that can tell."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.utils.translation import gettext as _

from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error
from batchjobs.tasks.dialogs import answers_of
from batchjobs.tasks.registry import RegisteredTask


def is_asked_for(request: HttpRequest) -> bool:
    return "_count" in request.POST or "_try" in request.POST


def of(
    request: HttpRequest,
    task: RegisteredTask | None,
    dialog: forms.BaseForm,
    companies: list[str],
    stored: Mapping[str, Any] | None = None,
) -> list[str] | None:
    """Return the preview's lines: None if the task has no preview, and [] until its parameters are valid."""
    if not (task and task.preview):
        return None
    if dialog.is_bound and not dialog.is_valid():
        return []
    try:
        params = task.store(answers_of(dialog, stored) if dialog.is_bound and task.form else stored)
    except ValidationError:
        return []
    if (permission := task.permission_for(params)) and not request.user.has_perm(permission):
        return [_("You do not have the permission that this task asks for.")]
    reach = scopes.limit_of(companies) or Actor.of(request.user).companies
    by = Actor.program(str(request.user), user=request.user, companies=reach)
    try:
        with transaction.atomic():
            return task.preview(params, "_try" in request.POST, by)
    except ValidationError as refusal:
        return [message_of(refusal)]
    # The preview is the task's own code, and its errors must not take the dialog down.
    except Exception as error:
        if db.is_outage(error):
            raise
        return [_("The task cannot say what it would do: {error}").format(error=describe_error(error))]
