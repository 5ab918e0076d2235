"""Importing or refusing the new files of an inbox."""

import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.api import Canceled, TaskContext
from batchjobs.extension import (
    RunningTask,
)
from batchjobs.kit import db
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error, storable
from batchjobs.models import Attempt, Outcome
from staging.imports import originals
from staging.imports.calls import import_by_name
from staging.imports.naming_options import naming_inbox_options
from staging.inboxes.folders import Inbox, Seen
from staging.inboxes.records import actor_of, alert, as_seen, still_in
from staging.models import Import, InboxFile

# A pass posts this many files before it imports more.
FILES_IN_A_PASS = 200
MOST_DEATHS = 2


class _Changed(Exception):
    """The file changed while it was being imported."""


class _CannotFetch(Exception):
    """The storage failed to deliver the file, which is no reason to refuse the file."""


def take_in_new_files(ctx: RunningTask, inbox: Inbox) -> tuple[int, bool]:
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
    recorded = set(map(as_seen, still_in(inbox)))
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
                alert(ctx, inbox, about, subject, storable(str(trouble) or repr(trouble)))
    return taken_in, False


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
    if still_in(inbox).filter(**identity).exists() or not inbox.look_at(file.name):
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
        alert(ctx, inbox, str(record.pk), subject, record.refusal)
    return True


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
        source, _reading = import_by_name(inbox.kind, path, dict(inbox.options), by=actor_of(inbox))
    assert source
    if source.mends:
        raise ValidationError(
            _("This is an export with corrections. Upload it in the admin, where they are shown first.")
        )
    return source, False
