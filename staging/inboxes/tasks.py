"""One pass over an inbox. It imports new files, and adds tasks that post and move every file that is unfinished."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.api import Canceled, Condition, TaskContext, batch_task
from batchjobs.extension import (
    IDLE,
    PersonalForm,
    PlannedTask,
    RunningTask,
    announce,
    companies_to_work_on,
    is_copy,
    raise_alert,
)
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error, number, storable
from batchjobs.models import AlertRule, Attempt, Outcome
from staging import approvals
from staging.imports import lifecycle, originals
from staging.imports.calls import import_by_name
from staging.imports.naming_options import naming_inbox_options
from staging.inboxes.folders import DONE, FAILED, Inbox, Seen, inbox_named, inboxes
from staging.kinds import kind_named, kinds
from staging.models import PENDING, Import, ImportStatus, InboxFile, RowStatus, Subscription

ALERT_KIND = "file"
_NOT_STAGED = (ImportStatus.UPLOADED, ImportStatus.STAGING)
# A pass posts this many files before it imports more.
FILES_IN_A_PASS = 200
MOST_DEATHS = 2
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
    _remove_left_behind(inbox)
    taken_in, is_cut_short = _take_in_new_files(ctx, inbox)
    steps: list[PlannedTask] = []
    for record in unfinished(inbox).select_related("source_import").order_by("pk"):
        if not (record.source_import and _waits_to_be_staged(record.source_import)):
            steps = _add_steps(ctx, record, steps[0] if steps else None)
    if is_cut_short:
        rest = ctx.header.add_runtime_task(pass_over, params={"name": name})
        if steps:
            ctx.header.add_dependency(rest, steps[-1], Condition.FINISHED_OR_ERROR)
    if not (steps or taken_in):
        ctx.count(IDLE)


def _take_in_new_files(ctx: RunningTask, inbox: Inbox) -> tuple[int, bool]:
    """Import or refuse up to `FILES_IN_A_PASS` files. Return their number, and whether any were left for later.

    The task's state names the file that is being read, and counts for each file the workers that died reading it.
    """
    deaths: Counter[str] = Counter(ctx.state["deaths"] if ctx.state else {})
    if (
        ctx.state
        and Attempt.objects.filter(task=ctx.claim.id, number=ctx.attempt - 1, outcome=Outcome.CRASHED).exists()
    ):
        deaths[ctx.state["reading"]] += 1
    ctx.checkpoints_forgive_crashes = True
    recorded = set(map(_as_seen, _still_in(inbox)))
    taken_in = 0
    for file in (file for file in inbox.settled_files() if file not in recorded):
        if ctx.cancel_requested:
            raise Canceled
        if taken_in >= FILES_IN_A_PASS:
            return taken_in, True
        with ctx.checkpoint({"reading": (name := storable(file.name)), "deaths": deaths}):
            pass
        try:
            with ctx.checkpoint(after := {"reading": "", "deaths": deaths}):
                taken_in += _take_in(ctx, inbox, file, is_deadly=deaths[name] >= MOST_DEATHS)
        except _Changed:
            ctx.log(_("{file} is still being written, and is left for the next pass.").format(file=file.name))
        except (_CannotFetch, MemoryError) as trouble:
            with ctx.checkpoint(after):
                ctx.count("files left unread")
                about = f"unread {file.size} {file.modified_at}"
                subject = _("The inbox {inbox} cannot read {file}").format(inbox=inbox.name, file=name)
                _alert(ctx, inbox, about, subject, storable(str(trouble) or repr(trouble)))
    return taken_in, False


# Translators: This is the task that moves a file from an inbox to its folder "done" or "failed".
@batch_task(name="staging.file_away", caption=gettext_lazy("File away"), listed=False)
def file_away(ctx: TaskContext, file: int) -> None:
    record = InboxFile.objects.select_for_update(no_key=True).get(pk=file)
    if record.finished_at or _has_rows_to_post(record, ctx.run_id):
        ctx.log(_("Another pass sees to this file."))
        return
    if is_copy():
        ctx.log(_("The file is left alone, because this system is a copy."))
        return
    inbox, seen = inbox_named(record.inbox), _as_seen(record)
    if record.source_import_id and not record.is_repeat:
        record.source_import = source = Import.objects.select_for_update(no_key=True).get(pk=record.source_import_id)
        # Someone may have confirmed the import again in the meantime.
        if _waits_to_be_staged(source) or _has_rows_to_post(record, ctx.run_id):
            return
        if source.status in _NOT_STAGED:
            why = source.refusal or _("It was approved, and the job that was to stage it has failed.")
            lifecycle.void(source, why, by=_actor_of(inbox))
    # A file that was never staged, such as a rejected one, counts as refused.
    if (taken := record.source_import) and taken.is_void and not taken.found:
        record.refusal = naming_inbox_options(taken.note)
    if inbox.event and record.source_import and not (record.is_repeat or record.source_import.is_void):
        announce(inbox.event, {"import_id": record.source_import_id}, by=_actor_of(inbox))
    _alert_if_all_failed(ctx, inbox, record)
    record.moved_to = storable(inbox.copy_into(seen, FAILED if record.refusal else DONE))
    record.finished_at, record.is_left_behind = db.now(), not inbox.remove(seen)
    if record.is_left_behind and not InboxFile.objects.filter(inbox=inbox.name, is_left_behind=True).exists():
        subject = _("The inbox {inbox} cannot remove {file}").format(inbox=inbox.name, file=record.name)
        why = _("It has been copied to {path}, and is not read again. Allow the inbox to delete its files.")
        _alert(ctx, inbox, f"{record.pk} left behind", subject, why.format(path=record.moved_to))
    record.save(update_fields=["moved_to", "finished_at", "refusal", "is_left_behind"])
    ctx.log(
        _("Moved to {path}.").format(path=record.moved_to)
        if record.moved_to
        else _("The file has gone or changed, so it was not moved.")
    )


def unfinished(inbox: Inbox) -> QuerySet[InboxFile]:
    return InboxFile.objects.filter(inbox=inbox.name, finished_at=None)


def _still_in(inbox: Inbox) -> QuerySet[InboxFile]:
    """Return the records of the files that have been taken in, and should still be in the inbox's folder."""
    return InboxFile.objects.filter(Q(finished_at=None) | Q(is_left_behind=True), inbox=inbox.name)


def _as_seen(record: InboxFile) -> Seen:
    return Seen(os.fsdecode(bytes(record.raw_name)), record.size, record.modified_at, record.digest)


def _remove_left_behind(inbox: Inbox) -> None:
    """Try again to delete the files that could not be deleted, until one is refused again."""
    for record in InboxFile.objects.filter(inbox=inbox.name, is_left_behind=True).order_by("pk")[:FILES_IN_A_PASS]:
        if not inbox.remove(_as_seen(record)):
            return
        InboxFile.objects.filter(pk=record.pk).update(is_left_behind=False)


class _Changed(Exception):
    """The file changed while it was being imported."""


def _take_in(ctx: TaskContext, inbox: Inbox, file: Seen, *, is_deadly: bool) -> bool:
    """Import or refuse the file, and record it. Return False if an earlier pass has done so, or the file is gone."""
    db.lock("inbox", inbox.name)
    identity = {
        "name": storable(file.name, 255),
        "size": file.size,
        "modified_at": file.modified_at,
        "digest": file.digest,
    }
    # The order of these tests matters. `file_away` moves a file before it commits, so once the record is finished the
    # file is gone or left behind.
    if _still_in(inbox).filter(**identity).exists() or not inbox.look_at(file.name):
        return False
    record = InboxFile(inbox=inbox.name, raw_name=os.fsencode(file.name), **identity)
    try:
        if is_deadly:
            raise ValidationError(_("Reading this file killed the worker twice. Tell the programmers."))
        with transaction.atomic():
            record.source_import, record.is_repeat = _import(inbox, file)
    # Any error refuses the file, because otherwise a file that breaks a reader would hold up all later files.
    except Exception as error:
        if db.is_transient(error) or isinstance(error, MemoryError | _CannotFetch):
            raise
        cause = message_of(error) if isinstance(error, ValidationError) else describe_error(error)
        record.refusal = storable(naming_inbox_options(cause))
    if not inbox.is_unchanged(file):
        raise _Changed
    record.save()
    ctx.count("files refused" if record.refusal else "files")
    ctx.log(f"{file.name}: {record.refusal or record.source_import}")
    if record.refusal:
        subject = _("The inbox {inbox} refused {file}").format(inbox=inbox.name, file=record.name)
        _alert(ctx, inbox, str(record.pk), subject, record.refusal)
    return True


class _CannotFetch(Exception):
    """The storage failed to deliver the file, which is no reason to refuse the file."""


def _import(inbox: Inbox, file: Seen) -> tuple[Import, bool]:
    """Import the file. Return the import, and whether that is an earlier import of the same name and content."""
    originals.check_size(file.size)
    with TemporaryDirectory() as folder:
        try:
            path = inbox.copy(file, Path(folder))
        except Exception as error:
            why = _("{file} cannot be read: {error}").format(file=file.name, error=describe_error(error))
            raise _CannotFetch(why) from error
        same = InboxFile.objects.filter(
            inbox=inbox.name, name=storable(file.name, 255), source_import__sha256=originals.digest_of(path)
        )
        if (earlier := same.last()) and earlier.source_import and not earlier.source_import.is_void:
            return earlier.source_import, True
        source, _reading = import_by_name(inbox.kind, path, dict(inbox.options), by=_actor_of(inbox))
    assert source
    if source.mends:
        raise ValidationError(
            _("This is an export with corrections. Upload it in the admin, where they are shown first.")
        )
    return source, False


def _actor_of(inbox: Inbox) -> Actor:
    """Nobody knows who put a file in an inbox, so no user has had a hand in it."""
    # Translators: This stands where a user's name would, as in "Uploaded by the inbox invoices".
    name = _("the inbox {inbox}").format(inbox=inbox.name)
    return Actor.program(name, companies=scopes.limit_of(inbox.companies))


def _alert(ctx: TaskContext, inbox: Inbox, about: str, subject: str, why: str) -> None:
    raise_alert(
        [*Subscription.objects.filter(kind=inbox.kind)] or [AlertRule(popup=True)],
        f"inbox {inbox.name} {about}",
        subject=subject,
        message=why,
        kind=ALERT_KIND,
        run_id=ctx.run_id,
        companies=inbox.companies,
        page="staging_inboxfile_changelist",
    )


def _alert_if_all_failed(ctx: TaskContext, inbox: Inbox, record: InboxFile) -> None:
    """Raise an alert if the file has rows in Error and none posted. Single errors are everyday work and raise none."""
    if record.is_repeat or not (source := record.source_import) or source.is_void:
        return
    kind = kind_named(source.kind)
    rows = kind.rows_of(source)
    if (failed := rows.filter(status=RowStatus.ERROR).count()) and not rows.filter(status=RowStatus.PROCESSED).exists():
        why = ngettext(
            "{source} has {count} row in Error, and none that was posted.",
            "{source} has {count} rows in Error, and none that was posted.",
            failed,
        ).format(source=source, count=number(failed))
        subject = _("The inbox {inbox} could post nothing of {file}").format(inbox=inbox.name, file=record.name)
        _alert(ctx, inbox, f"{record.pk} failed", subject, why)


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


def _waits_to_be_staged(source: Import) -> bool:
    """Return whether the import waits for approval, or for the job that stages it."""
    if source.status not in _NOT_STAGED:
        return False
    return approvals.waiting().filter(source_import=source).exists() or lifecycle.has_live_job(source)


def _has_rows_to_post(record: InboxFile, run_id: int) -> bool:
    """Return whether the file has rows that are To be processed, or In processing in another run.

    Rows that this run still has do not count, because they wait behind an error in their lane.
    """
    if not (source := record.source_import) or record.is_repeat:
        return False
    pending = kind_named(source.kind).rows_of(source).filter(status__in=PENDING)
    return pending.exclude(status=RowStatus.IN_PROCESSING, run_id=run_id).exists()
