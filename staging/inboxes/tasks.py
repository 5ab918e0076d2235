"""One pass over an inbox. It imports new files, and adds tasks that post and move every file that is unfinished."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.api import Condition, TaskContext, batch_task
from batchjobs.extension import (
    IDLE,
    PersonalForm,
    PlannedTask,
    RunningTask,
    companies_to_work_on,
    is_copy,
)
from batchjobs.kit.actors import Actor
from staging.inboxes.filing import file_away, remove_left_behind, waits_to_be_staged
from staging.inboxes.folders import inbox_named, inboxes
from staging.inboxes.intake import take_in_new_files
from staging.inboxes.records import unfinished
from staging.kinds import kind_named, kinds
from staging.models import ImportStatus, InboxFile

_ROWS_FOR_A_THREAD, _MOST_THREADS = 5000, 4
# This marks the docstring of `pass_over`, which the list of tasks shows.
# Translators: "done" and "failed" are the names of folders, and stay as they are.
_SUMMARY = gettext_lazy("Imports and posts the files in an inbox, and moves them to done or failed.")


class InboxForm(PersonalForm):
    name = forms.ChoiceField(label=gettext_lazy("Inbox"), choices=lambda: [(name, name) for name in inboxes()])

    def offer_to(self, user: Any) -> None:
        field: Any = self.fields["name"]
        field.choices = [(name, name) for name, inbox in inboxes().items() if Actor.of(user).may_see(inbox.companies)]


def _permission(params: Mapping[str, Any]) -> str | None:
    inbox = inboxes().get(params.get("name", ""))
    return kinds[inbox.kind].permission("change") if inbox else None


@batch_task(
    name="staging.inbox",
    caption=gettext_lazy("Import an inbox"),
    form=InboxForm,
    atomic=False,
    permission=_permission,
    offered_to=lambda user: any(kinds[inbox.kind].allows(Actor.of(user), "change") for inbox in inboxes().values()),
    titled=lambda params: _("Import the inbox {inbox}").format(inbox=params["name"]),
    replans=True,
)
def pass_over(ctx: RunningTask, name: str) -> None:
    """Imports and posts the files in an inbox, and moves them to done or failed."""
    inbox = inbox_named(name)
    reach = companies_to_work_on(ctx) if inbox.companies else None
    if not Actor.program(companies=reach).may_see(inbox.companies):
        raise ValidationError(_("The inbox {inbox} is not this job's company's alone.").format(inbox=name))
    if is_copy():
        ctx.log(_("The inbox is left alone, because this system is a copy."))
        ctx.count(IDLE)
        return
    remove_left_behind(inbox)
    taken_in, is_cut_short = take_in_new_files(ctx, inbox)
    steps: list[PlannedTask] = []
    for record in unfinished(inbox).select_related("source_import").order_by("pk"):
        if not (record.source_import and waits_to_be_staged(record.source_import)):
            steps = _add_steps(ctx, record, steps[0] if steps else None)
    if is_cut_short:
        rest = ctx.header.add_runtime_task(pass_over, params={"name": name})
        if steps:
            ctx.header.add_dependency(rest, steps[-1], Condition.FINISHED_OR_ERROR)
    if not (steps or taken_in):
        ctx.count(IDLE)


def _add_steps(ctx: TaskContext, record: InboxFile, previous: PlannedTask | None) -> list[PlannedTask]:
    """Add the tasks that post and move one file, and return them.

    The first waits for `previous`, the first task of the file before, so that files are posted in the order they came.
    """
    source, steps = record.source_import, []
    if source and source.status == ImportStatus.STAGED and not record.is_repeat:
        threads = min(1 + (source.reading or {})["rows"] // _ROWS_FOR_A_THREAD, _MOST_THREADS)
        params = {"kind": source.kind, "source_import": source.pk, "threads": threads}
        steps.append(
            ctx.header.add_runtime_task(
                kind_named(source.kind).coordinator, params=params, caption=_("Post {file}").format(file=record)
            )
        )
    steps.append(
        ctx.header.add_runtime_task(
            file_away, params={"file": record.pk}, caption=_("File away {file}").format(file=record)
        )
    )
    if len(steps) > 1:
        ctx.header.add_dependency(steps[1], steps[0])
    if previous:
        ctx.header.add_dependency(steps[0], previous, Condition.FINISHED_OR_ERROR)
    return steps
