"""The life of an import: from its file, through any preview and approval, to staged rows or withdrawal."""

import math
import time
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.api import BatchHeader, TaskContext, batch_task
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import number, spaced, storable
from batchjobs.models import FINISHED, BatchJob
from staging import approvals, history, mending
from staging.conf import setting
from staging.imports import originals
from staging.imports.companies import OtherCompany
from staging.imports.load import OnProgress
from staging.imports.options import ImportOptions
from staging.imports.reading import record_refusal, take_in
from staging.kinds import RegisteredKind, kind_named
from staging.models import Approval, ApprovalStatus, Import, ImportProfile, ImportStatus, Reading, RowStatus
from staging.posting.start import start_posting
from staging.readers import OutOfTime

INLINE_SECONDS = 10


def _ignore_progress(done: int, total: int) -> None:
    """This is the progress callback of a caller that shows no progress."""


@db.bulk_operation
def import_file(
    kind: RegisteredKind, path: Path, options: ImportOptions, *, by: Actor, dry_run: bool = False
) -> tuple[Import | None, Reading]:
    kind.require(by, "add")
    source = originals.describe(kind, path, path.name, by)
    source.options = options.as_json()
    source.save()
    if not dry_run:
        originals.keep(source, path)
    reading = take_in(source, path, by, _ignore_progress, stage=True)
    originals.refuse_if_changed(source, path)
    history.of_upload(source, by=by)
    transaction.set_rollback(dry_run)
    return None if dry_run else source, reading


@db.bulk_operation
def upload(kind: RegisteredKind, path: Path, name: str, options: ImportOptions, *, by: Actor) -> Import:
    """Keep the file, and preview it. The import has no rows until it is confirmed, so nothing can be posted early."""
    kind.require(by, "add")
    source = originals.describe(kind, path, name, by)
    source.save()
    originals.keep(source, path)
    preview(source.pk, options, by=by)
    history.of_upload(Import.objects.get(pk=source.pk), by=by)
    return source


@db.bulk_operation
def preview(import_id: int, options: ImportOptions, *, by: Actor) -> None:
    source = _lock_unconfirmed(import_id, by)
    source.options, source.reading, source.refusal, source.proposal = options.as_json(), None, "", None
    _require_flags(source, by)
    source.save()
    _read_now_or_later(source, by, stage=False, post=False)


@db.bulk_operation
def confirm(import_id: int, *, post: bool, by: Actor) -> None:
    source = _lock_unconfirmed(import_id, by)
    if post or source.mends:
        kind_named(source.kind).require(by, "change")
    if not source.found:
        raise ValidationError(_("Only a file with a clean preview can be confirmed."))
    if not source.found.lines:
        raise ValidationError(_("This file has a header and no data lines, so there is nothing to stage."))
    _require_flags(source, by)
    if kind_named(source.kind).needs_approval:
        source.save()
        approvals.ask_about_file(source, by=by, then_post=post)
    else:
        _stage(source, by, post=post)


def stage_approved(approval: Approval, *, in_a_job: bool) -> None:
    source, asker = Import.objects.get(approvals=approval), approvals.asker_of(approval)
    if in_a_job:
        _stage(source, asker, post=approval.then_post)
    else:
        _read(source, asker, _ignore_progress, stage=True, post=approval.then_post)


@db.bulk_operation
def post_import(source: Import, *, by: Actor) -> BatchJob:
    """Start a job that posts only this import's rows, or the rows that it mended. The import's page shows that job."""
    kind = kind_named(source.kind)
    if source.mends:
        job: BatchJob = mending.repost(kind, kind.rows_mended_by(source), by=by, always_start=True).started
    else:
        # Translators: This is a job's caption, and starts with a verb.
        caption = _caption(source, gettext_lazy("Post {import_name}"), gettext_lazy("Post import {id}"))
        job = start_posting(kind, kind.rows_of(source), by=by, caption=caption, source_import=source.pk)
    Import.objects.filter(pk=source.pk).update(job_id=job.pk)
    return job


@db.bulk_operation
def withdraw(import_id: int, reason: str, *, by: Actor) -> None:
    """Discard all the import's rows, unless any has been posted. The file can then be imported again."""
    kind = kind_named(Import.objects.get(pk=import_id).kind)
    kind.lock_for_bulk_change()
    source = Import.objects.select_for_update(no_key=True).get(pk=import_id)
    if source.status == ImportStatus.WITHDRAWN:
        raise ValidationError(_("{import_name} has been withdrawn already.").format(import_name=source))
    if source.status == ImportStatus.REJECTED:
        raise ValidationError(_("{import_name} has been rejected already.").format(import_name=source))
    if source.status == ImportStatus.STAGED and source.mends:
        raise ValidationError(
            _("{import_name} has corrected rows in place, which cannot be withdrawn.").format(import_name=source)
        )
    mending.discard(kind, kind.rows_of(source), reason, by=by)
    if posted := kind.rows_of(source).exclude(status=RowStatus.DISCARDED).count():
        raise ValidationError(
            ngettext(
                "{import_name} cannot be withdrawn: it has {count} row posted or being posted.",
                "{import_name} cannot be withdrawn: it has {count} rows posted or being posted.",
                posted,
            ).format(import_name=source, count=number(posted))
        )
    approvals.close(source.approvals.all(), ApprovalStatus.WITHDRAWN, reason, by=by)
    with project_language():
        void(source, _("Withdrawn by {user}: {reason}").format(user=by, reason=reason), by=by)


def void(source: Import, note: str, *, by: Actor, status: ImportStatus = ImportStatus.WITHDRAWN) -> None:
    """Mark the import as withdrawn or rejected. The caller has locked it, and all its rows are discarded."""
    approvals.lapse(source.approvals.all(), note)
    # A rejection is in the audit trail already, as the outcome of its approval.
    if status == ImportStatus.WITHDRAWN:
        history.of_import(source, "withdrawn", by=by, detail=note)
    if source.status != ImportStatus.STAGED:
        source.reading, source.refusal = None, ""
    source.status, source.note = status, storable(note)
    source.save()


@db.bulk_operation
def save_profile(import_id: int, name: str, *, by: Actor, replace: bool = False) -> None:
    """Save the options of an upload whose preview is clean as a named profile."""
    source = Import.objects.get(pk=import_id)
    if not source.found:
        raise ValidationError(
            _("The profile “{name}” is not saved. Save it once the preview is clean.").format(name=name)
        )
    options = ImportOptions.from_json(source.options).as_profile()
    by.require("staging.add_importprofile")
    profile, _created = ImportProfile.objects.get_or_create(kind=source.kind, name=name, defaults={"options": options})
    if ImportOptions.from_json(profile.options).as_profile() != options:
        if not replace:
            raise ValidationError(_("The profile “{name}” is not saved: another has that name.").format(name=name))
        by.require("staging.change_importprofile")
        profile.options = options
        profile.save()


@batch_task(
    name="staging.read_upload",
    caption=gettext_lazy("Read an uploaded file"),
    listed=False,
    permission="staging.add_import",
)
def read_upload(ctx: TaskContext, import_id: int, stage: bool, post: bool, by: str) -> None:
    source = Import.objects.select_for_update(no_key=True).get(pk=import_id)
    if source.job_id != ctx.job_id or source.status != (ImportStatus.STAGING if stage else ImportStatus.UPLOADED):
        ctx.log(_("The upload has been changed or withdrawn since this job was made."))
        return
    if approval := approvals.being_read(source):
        actor = approvals.asker_of(approval)
    else:
        actor = Actor.of(ctx.run_by) if ctx.run_by else Actor.program(by)
    _read(source, actor, ctx.progress, stage=stage, post=post)
    ctx.log(
        # Translators: "It" is the uploaded file, here and in "It has been read."
        _("It is refused. The import's page says why.") if source.refusal or source.is_void else _("It has been read.")
    )


def has_live_job(source: Import) -> bool:
    return BatchJob.objects.filter(pk=source.job_id or 0).exclude(status__in=FINISHED).exists()


def _lock_unconfirmed(import_id: int, by: Actor) -> Import:
    """Lock and return an import that may still be previewed or confirmed, or else raise ValidationError."""
    source = Import.objects.select_for_update(no_key=True).get(pk=import_id)
    kind_named(source.kind).require(by, "add")
    staging_failed = source.status == ImportStatus.STAGING and not has_live_job(source)
    if source.status != ImportStatus.UPLOADED and not staging_failed:
        raise ValidationError(_("{import_name} has been confirmed or withdrawn already.").format(import_name=source))
    if approvals.waiting().filter(source_import=source).exists():
        raise ValidationError(
            _("{import_name} waits for approval, and stays as it is. Withdraw it to start again.").format(
                import_name=source
            )
        )
    with project_language():
        approvals.lapse(source.approvals.all(), _("The job that was to stage the file has failed."))
    source.status = ImportStatus.UPLOADED
    return source


def _stage(source: Import, by: Actor, *, post: bool) -> None:
    source.status = ImportStatus.STAGING
    source.save()
    _read_now_or_later(source, by, stage=True, post=post)


@project_language()
def _caption(source: Import, with_name: Words, with_id: Words) -> str:
    """Return a job's caption. For a kind with companies it omits the file's name, which others are not meant to see."""
    return with_id.format(id=source.pk) if kind_named(source.kind).scope_field else with_name.format(import_name=source)


def _require_flags(source: Import, by: Actor) -> None:
    kind = kind_named(source.kind)
    for flag in source.options.get("flags", ()):
        if flag in kind.code.import_flags and flag not in kind.flags_for(by):
            raise ValidationError(
                _("You do not have the permission for the option “{option}”.").format(option=spaced(flag))
            )


def _read_now_or_later(source: Import, by: Actor, *, stage: bool, post: bool) -> None:
    if source.size <= setting("INLINE_BYTES"):
        # A small file may unpack to a large one. If time runs out, a job reads the file instead.
        with suppress(OutOfTime):
            _read(source, by, _ignore_progress, stage=stage, post=post, deadline=time.monotonic() + INLINE_SECONDS)
            return
    kind = kind_named(source.kind)
    if stage:
        # Translators: This is a job's caption, and starts with a verb.
        caption = _caption(source, gettext_lazy("Stage {import_name}"), gettext_lazy("Stage import {id}"))
    else:
        # Translators: This is a job's caption, and starts with a verb.
        caption = _caption(source, gettext_lazy("Preview {import_name}"), gettext_lazy("Preview import {id}"))
    header = BatchHeader(caption, group=kind.code.group, run_by=by.user)
    if kind.scope_field:
        header.companies = (stage and source.companies) or sorted(by.companies or [scopes.UNKNOWN])
    header.add_task(read_upload, params={"import_id": source.pk, "stage": stage, "post": post, "by": by.name})
    source.job_id = header.save(by=by).pk
    source.save(update_fields=["job_id"])


def _read(
    source: Import, by: Actor, progress: OnProgress, *, stage: bool, post: bool, deadline: float = math.inf
) -> None:
    with project_language():  # A refusal is stored, and the import's page shows it to everyone.
        try:
            with transaction.atomic(), originals.on_disk(source) as path:
                reading = take_in(source, path, by, progress, deadline, stage=stage, then_post=post)
        except OtherCompany as refusal:
            source.refresh_from_db()
            source.parts.all().delete()
            source.headers = source.first_values = []
            void(source, str(refusal), by=by)
            return
        except ValidationError as refusal:
            record_refusal(source, refusal)
            return
    if source.status == ImportStatus.STAGED:
        history.of_import(source, "staged", by=by)
        if post and reading.lines:
            post_import(source, by=by)
