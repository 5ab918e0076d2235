"""Approving, rejecting and withdrawing a file or a correction."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.effects import Effect
from batchjobs.kit.language import project_language
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import MESSAGE_LIMIT, number
from staging import approvals, mending
from staging.imports import lifecycle
from staging.kinds import kind_named
from staging.mending import proposals
from staging.models import Approval, ApprovalStatus, Import, ImportStatus


def approve(
    approval_id: int, user: Any, comment: str = "", *, rows_seen: int | None = None, in_a_job: bool = True
) -> Effect | None:
    """Approve a file or a correction, and carry it out.

    A file is staged, and None is returned. With `in_a_job`, a large file is staged by a job. A correction is made, and
    the returned Effect says how many rows it changed. `rows_seen` is the number of rows that the user was shown.

    If what was shown can no longer happen, the approval lapses, and then ValidationError is raised.
    """
    effect = _approve(approval_id, user, comment, rows_seen, in_a_job)
    if (approval := Approval.objects.defer("shown").get(pk=approval_id)).status == ApprovalStatus.LAPSED:
        raise ValidationError(_("It is not approved. {reason}").format(reason=approval.comment))
    return effect


@db.bulk_operation
def _approve(approval_id: int, user: Any, comment: str, rows_seen: int | None, in_a_job: bool) -> Effect | None:
    approval, by = _lock_to_decide(approval_id, user, comment), Actor.of(user)
    if approval.source_import_id:
        approvals.accept_for_reading(approval, comment, by=by)
        lifecycle.stage_approved(approval, in_a_job=in_a_job)
        return None
    proposals.catch_up(kind_named(approval.kind))
    approval.refresh_from_db()
    if approval.status == ApprovalStatus.LAPSED:
        return None
    if rows_seen not in (None, len(approval.row_ids)):
        raise ValidationError(_("Some of its rows have been corrected or discarded since you looked. Look again."))
    its_row = Approval.objects.filter(pk=approval_id)
    try:
        with transaction.atomic():
            approvals.close(its_row, ApprovalStatus.APPROVED, comment, by=by)
            return mending.apply_approved(its_row.get())
    except ValidationError as refusal:
        with project_language():
            # Translators: "It" is a correction that waited for approval.
            approvals.lapse(its_row, _("It can no longer be made. {reason}").format(reason=message_of(refusal)))
        return None


@db.bulk_operation
def reject(approval_id: int, user: Any, comment: str) -> None:
    approval, by = _lock_to_decide(approval_id, user, comment), Actor.of(user)
    if not comment.strip():
        raise ValidationError(_("Say in a comment why you reject it."))
    approvals.close(Approval.objects.filter(pk=approval_id), ApprovalStatus.REJECTED, comment, by=by)
    if approval.source_import:
        with project_language():
            note = _("Rejected by {user}: {comment}").format(user=user, comment=comment)
        lifecycle.void(approval.source_import, note, by=by, status=ImportStatus.REJECTED)


@db.bulk_operation
def withdraw(approval_id: int, user: Any, comment: str = "") -> None:
    """Withdraw a waiting approval. Only a user who had a hand in asking for it may do so."""
    approval, by = _lock_waiting(approval_id), Actor.of(user)
    if not approvals.is_own(user, approval):
        raise PermissionDenied
    approvals.close(Approval.objects.filter(pk=approval_id), ApprovalStatus.WITHDRAWN, comment, by=by)
    if approval.source_import:
        with project_language():
            note = _("Withdrawn by {user}: {comment}") if comment else _("Withdrawn by {user}.")
        lifecycle.void(approval.source_import, note.format(user=user, comment=comment), by=by)


def _lock_to_decide(approval_id: int, user: Any, comment: str) -> Approval:
    approval = _lock_waiting(approval_id)
    if why := approvals.why_not(user, approval):
        raise ValidationError(why)
    if len(comment) > MESSAGE_LIMIT:
        refusal = ngettext(
            "A comment may have {count} character.", "A comment may have {count} characters.", MESSAGE_LIMIT
        )
        raise ValidationError(refusal.format(count=number(MESSAGE_LIMIT)))
    return approval


def _lock_waiting(approval_id: int) -> Approval:
    """Lock and return the approval, or raise ValidationError if it no longer waits.

    Its import or its kind is locked first. Withdrawing and replacing take the locks in that order too, which avoids a
    deadlock.
    """
    approval = Approval.objects.get(pk=approval_id)
    if approval.source_import_id:
        Import.objects.select_for_update(no_key=True).get(pk=approval.source_import_id)
    else:
        kind_named(approval.kind).lock_for_bulk_change()
    approval = Approval.objects.select_for_update(no_key=True).get(pk=approval_id)
    if approval.status == ApprovalStatus.LAPSED:
        raise ValidationError(_("This has lapsed. {reason}").format(reason=approval.comment))
    if approval.status != ApprovalStatus.WAITING:
        raise ValidationError(_decided_already(approval))
    return approval


def _decided_already(approval: Approval) -> str:
    # Only a person can approve or reject.
    if approval.status == ApprovalStatus.WITHDRAWN and not approval.decided_by:
        return _("This has been withdrawn already, by a program.")
    said: dict[str, str] = {
        ApprovalStatus.READING: _("{user} has said yes to this already, and the file is being read again."),
        ApprovalStatus.APPROVED: _("This has been approved already, by {user}."),
        ApprovalStatus.REJECTED: _("This has been rejected already, by {user}."),
        ApprovalStatus.WITHDRAWN: _("This has been withdrawn already, by {user}."),
    }
    return said[approval.status].format(user=approval.decided_by)
