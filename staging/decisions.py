"""Approving, rejecting and withdrawing a file or a correction."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError

from batchjobs.kit import db
from batchjobs.kit.effects import Effect
from batchjobs.kit.text import MESSAGE_LIMIT
from staging import approvals, mending
from staging.imports import lifecycle
from staging.kinds import kind_named
from staging.models import Approval, ApprovalStatus, Import


@db.bulk_operation
def approve(approval_id: int, user: Any, comment: str = "", *, in_a_job: bool = True) -> Effect | None:
    """Approve a file or a correction, and carry it out.

    A file is staged, and None is returned. With `in_a_job`, a large file is staged by a job. A correction is made, and
    the returned Effect says how many rows it changed.
    """
    approval = _decide(approval_id, user, ApprovalStatus.APPROVED, comment)
    if approval.source_import_id:
        lifecycle.stage_approved(approval, in_a_job=in_a_job)
        return None
    return mending.apply_approved(approval)


@db.bulk_operation
def reject(approval_id: int, user: Any, comment: str = "") -> None:
    if source := _decide(approval_id, user, ApprovalStatus.REJECTED, comment).source_import:
        lifecycle.void(source, f"Rejected by {user}" + (f": {comment}" if comment else "."))


@db.bulk_operation
def withdraw(approval_id: int, user: Any, comment: str = "") -> None:
    """Withdraw a waiting approval. Only a user who had a part in asking for it may do so."""
    approval = _lock_waiting(approval_id)
    if not approvals.is_own(user, approval):
        raise PermissionDenied
    approvals.close(Approval.objects.filter(pk=approval_id), ApprovalStatus.WITHDRAWN, comment, by=user)
    if approval.source_import:
        lifecycle.void(approval.source_import, f"Withdrawn by {user}" + (f": {comment}" if comment else "."))


def _decide(approval_id: int, user: Any, status: ApprovalStatus, comment: str) -> Approval:
    approval = _lock_waiting(approval_id)
    if why := approvals.why_not(user, approval):
        raise ValidationError(why)
    if len(comment) > MESSAGE_LIMIT:
        raise ValidationError(f"A comment may have {MESSAGE_LIMIT:,} characters.")
    approvals.close(Approval.objects.filter(pk=approval_id), status, comment, by=user)
    approval.refresh_from_db()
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
    if approval.status != ApprovalStatus.WAITING:
        raise ValidationError(f"This has been {approval.status} already, by {approval.decided_by or 'a program'}.")
    return approval
