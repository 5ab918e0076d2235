"""Moving a file out of its inbox, once it has been posted or refused."""

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.api import TaskContext, batch_task
from batchjobs.extension import (
    announce,
    is_copy,
)
from batchjobs.kit import db
from batchjobs.kit.text import number, storable
from staging import approvals
from staging.imports import lifecycle
from staging.imports.naming_options import naming_inbox_options
from staging.inboxes.folders import DONE, FAILED, Inbox, inbox_named
from staging.inboxes.intake import FILES_IN_A_PASS
from staging.inboxes.records import actor_of, alert, as_seen
from staging.kinds import kind_named
from staging.models import PENDING, Import, ImportStatus, InboxFile, RowStatus

_NOT_STAGED = (ImportStatus.UPLOADED, ImportStatus.STAGING)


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
    inbox, seen = inbox_named(record.inbox), as_seen(record)
    if record.source_import_id and not record.is_repeat:
        record.source_import = source = Import.objects.select_for_update(no_key=True).get(pk=record.source_import_id)
        # Someone may have confirmed the import again in the meantime.
        if waits_to_be_staged(source) or _has_rows_to_post(record, ctx.run_id):
            return
        if source.status in _NOT_STAGED:
            why = source.refusal or _("It was approved, and the job that was to stage it has failed.")
            lifecycle.void(source, why, by=actor_of(inbox))
    # A file that was never staged, such as a rejected one, counts as refused.
    if (taken := record.source_import) and taken.is_void and not taken.found:
        record.refusal = naming_inbox_options(taken.note)
    if inbox.event and record.source_import and not (record.is_repeat or record.source_import.is_void):
        announce(inbox.event, {"import_id": record.source_import_id}, by=actor_of(inbox))
    _alert_if_all_failed(ctx, inbox, record)
    record.moved_to = storable(inbox.copy_into(seen, FAILED if record.refusal else DONE))
    record.finished_at, record.is_left_behind = db.now(), not inbox.remove(seen)
    if record.is_left_behind and not InboxFile.objects.filter(inbox=inbox.name, is_left_behind=True).exists():
        subject = _("The inbox {inbox} cannot remove {file}").format(inbox=inbox.name, file=record.name)
        why = _("It has been copied to {path}, and is not read again. Allow the inbox to delete its files.")
        alert(ctx, inbox, f"{record.pk} left behind", subject, why.format(path=record.moved_to))
    record.save(update_fields=["moved_to", "finished_at", "refusal", "is_left_behind"])
    ctx.log(
        _("Moved to {path}.").format(path=record.moved_to)
        if record.moved_to
        else _("The file has gone or changed, so it was not moved.")
    )


def remove_left_behind(inbox: Inbox) -> None:
    """Try again to delete the files that could not be deleted, until one is refused again."""
    for record in InboxFile.objects.filter(inbox=inbox.name, is_left_behind=True).order_by("pk")[:FILES_IN_A_PASS]:
        if not inbox.remove(as_seen(record)):
            return
        InboxFile.objects.filter(pk=record.pk).update(is_left_behind=False)


def waits_to_be_staged(source: Import) -> bool:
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
        alert(ctx, inbox, f"{record.pk} failed", subject, why)
