"""The tasks that come with the framework."""

from functools import partial
from importlib import import_module
from typing import Any

from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from batchjobs.jobs import calls, sign_offs
from batchjobs.jobs.enqueuing.decorator import batch_task
from batchjobs.jobs.programs import tasks as programs
from batchjobs.jobs.sending import deliver
from batchjobs.models import CALL, COMMAND, DELIVER, PROGRAM_TASK
from batchjobs.tasks.context import TaskContext
from batchjobs.tasks.history import clean_up

batch_task(name=sign_offs.TASK, caption=_("Sign-off"), form=sign_offs.ApprovalForm, atomic=False)(sign_offs.approval)
batch_task(
    name=clean_up.TASK,
    caption=_("Clean up batch history"),
    form=clean_up.CleanUpForm,
    atomic=False,
    permission="batchjobs.clean_up_history",
)(clean_up.clean_up)

_built_in = partial(batch_task, atomic=False, listed=False, only_in_code=True)
_built_in(name=COMMAND, caption=_("Command"))(programs.command)
_built_in(name=PROGRAM_TASK, caption=_("Program"))(programs.program)
_built_in(name=CALL, caption=_("Run a job"))(calls.call)
_built_in(
    name=DELIVER, caption=pgettext_lazy("caption of the task that sends files", "Deliver"), form=deliver.DeliverForm
)(deliver.deliver)


@batch_task(caption=_("Django task"), atomic=False, listed=False)
def django_task(ctx: TaskContext, **params: Any) -> None:
    # The backend is imported only here, because it needs Django 6.
    import_module("batchjobs.tasks_backend").run(ctx, params)
