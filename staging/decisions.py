"""Approving, rejecting and withdrawing a file or a correction."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.effects import Effect
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import MESSAGE_LIMIT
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
        raise ValidationError(f"It is not approved. {approval.comment}")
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
        raise ValidationError("Some of its rows have been corrected or discarded since you looked. Look again.")
    its_row = Approval.objects.filter(pk=approval_id)
    try:
        with transaction.atomic():
            approvals.close(its_row, ApprovalStatus.APPROVED, comment, by=by)
            return mending.apply_approved(its_row.get())
    except ValidationError as refusal:
        approvals.lapse(its_row, f"It can no longer be made. {message_of(refusal)}")
        return None


@db.bulk_operation
def reject(approval_id: int, user: Any, comment: str) -> None:
    approval, by = _lock_to_decide(approval_id, user, comment), Actor.of(user)
    if not comment.strip():
        raise ValidationError("Say in a comment why you reject it.")
    approvals.close(Approval.objects.filter(pk=approval_id), ApprovalStatus.REJECTED, comment, by=by)
    if approval.source_import:
        lifecycle.void(approval.source_import, f"Rejected by {user}: {comment}", by=by, status=ImportStatus.REJECTED)


@db.bulk_operation
def withdraw(approval_id: int, user: Any, comment: str = "") -> None:
    """Withdraw a waiting approval. Only a user who had a hand in asking for it may do so."""
    approval, by = _lock_waiting(approval_id), Actor.of(user)
    if not approvals.is_own(user, approval):
        raise PermissionDenied
    approvals.close(Approval.objects.filter(pk=approval_id), ApprovalStatus.WITHDRAWN, comment, by=by)
    if approval.source_import:
        lifecycle.void(approval.source_import, f"Withdrawn by {user}" + (f": {comment}" if comment else "."), by=by)


def _lock_to_decide(approval_id: int, user: Any, comment: str) -> Approval:
    approval = _lock_waiting(approval_id)
    if why := approvals.why_not(user, approval):
        raise ValidationError(why)
    if len(comment) > MESSAGE_LIMIT:
        raise ValidationError(f"A comment may have {MESSAGE_LIMIT:,} characters.")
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
        raise ValidationError(f"This has lapsed. {approval.comment}")
    if approval.status == ApprovalStatus.READING:
        raise ValidationError(f"{approval.decided_by} has said yes to this already, and the file is being read again.")
    if approval.status != ApprovalStatus.WAITING:
        raise ValidationError(f"This has been {approval.status} already, by {approval.decided_by or 'a program'}.")
    return approval
