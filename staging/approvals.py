"""Asking for a second person's approval, and recording the answer. `decisions` carries the answer out."""

from dataclasses import asdict
from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.db.models import QuerySet

from batchjobs.extension import raise_alert
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor, id_of, may, name_of, user_with_id
from batchjobs.kit.text import counted, storable
from batchjobs.models import Alert, AlertRule
from staging.kinds import RegisteredKind, kinds, money
from staging.models import Approval, ApprovalStatus, Import, Reading

DECIDE, ALERT_KIND = "staging.decide_approval", "approval"


def waiting() -> QuerySet[Approval]:
    return Approval.objects.filter(status=ApprovalStatus.WAITING)


def ask(kind: RegisteredKind, title: str, shown: Reading, *, by: object, **proposal: Any) -> Approval:
    asked = {"asked_by": name_of(by), "asked_by_id": id_of(by)}
    approval = Approval.objects.create(
        kind=kind.name, title=storable(title, 300), shown=asdict(shown), **asked, **proposal
    )
    approvers = [user for user in ModelBackend().with_perm(DECIDE) if not why_not(user, approval)]
    _alert(
        approval,
        [_rule(user, with_mail=approval.source_import is not None) for user in approvers],
        f"{approval} waits for approval",
        f"From {approval.asked_by or 'a program'}: {size_of(approval)}.",
    )
    return approval


def ask_about_file(source: Import, *, by: object, then_post: bool) -> Approval:
    assert source.found
    earlier = (pk for one in source.approvals.defer("shown") for pk in (one.asked_by_id, *one.also_from))
    return ask(
        kinds[source.kind],
        str(source),
        source.found,
        by=by,
        source_import=source,
        companies=source.companies or [],
        then_post=then_post,
        row_ids=sorted({row_id for _, row_id, *_ in source.found.changes}),
        also_from=sorted({source.created_by_id, *getattr(by, "behind", ()), *earlier} - {""}),
    )


def has_approved(source: Import, reading: Reading) -> bool:
    """Return whether the import's last approval was given, and showed what the file would do now."""
    last = source.approvals.order_by("pk").last()
    if not (last and last.status == ApprovalStatus.APPROVED):
        return False
    seen, facts = last.found, ("mapping", "lines", "rows", "totals", "changes", "unlisted_changes", "largest")
    are_seen = (set(names) <= set(seen.new_names.get(heading, ())) for heading, names in reading.new_names.items())
    return all(getattr(seen, fact) == getattr(reading, fact) for fact in facts) and all(are_seen)


def why_not(user: Any, approval: Approval) -> str:
    """Return the reason why the user may not decide this approval, or "" if they may."""
    kind = kinds.get(approval.kind)
    is_approver = user.is_active and may(user, DECIDE) and kind and kind.allows(user, "view")
    if not (is_approver and scopes.is_within_reach(approval, user)):
        return f"{user} does not have the permission to decide this."
    if is_own(user, approval):
        return f"This comes from {user}, so someone else must decide it."
    return ""


def is_own(user: Any, approval: Approval) -> bool:
    """Return whether the user asked for the approval, or had a part in what it proposes."""
    source = approval.source_import
    is_known_by_name = source and not source.created_by_id and source.created_by == name_of(user)
    return id_of(user) in (approval.asked_by_id, *approval.also_from) or bool(is_known_by_name)


def asker_of(approval: Approval) -> Actor:
    """Return the user who asked, in whose name the approved work is done. Their permissions were checked on asking."""
    return Actor(approval.asked_by, user=user_with_id(approval.asked_by_id))


def close(approvals: QuerySet[Approval], status: ApprovalStatus, comment: str, *, by: object) -> None:
    decision = {"decided_at": db.now(), "decided_by": name_of(by), "decided_by_id": id_of(by)}
    for approval in approvals.filter(status=ApprovalStatus.WAITING).order_by("pk").select_for_update(no_key=True):
        Approval.objects.filter(pk=approval.pk).update(status=status, comment=storable(comment), **decision)
        Alert.objects.filter(read_at=None, page=_page_of(approval)).update(read_at=decision["decided_at"])
        if status == ApprovalStatus.REJECTED and (asker := user_with_id(approval.asked_by_id)):
            _alert(approval, [_rule(asker, with_mail=True)], f"{by} has rejected {approval}", storable(comment), status)


def size_of(approval: Approval) -> str:
    found, noun = approval.found, kinds[approval.kind].noun if approval.kind in kinds else "row"
    size = counted(found.rows, noun) if found.rows else f"changes to {counted(found.mended, noun)}"
    return "; ".join(filter(None, [size, money.stored_in_words(found.totals)]))


def _alert(approval: Approval, receivers: list[AlertRule], subject: str, message: str, step: str = "asked") -> None:
    about = {"kind": ALERT_KIND, "page": _page_of(approval), "companies": approval.companies}
    raise_alert(receivers, f"approval {approval.pk} {step}", subject=subject, message=message, **about)


def _rule(user: Any, *, with_mail: bool) -> AlertRule:
    return AlertRule(user=user, popup=True, email=with_mail and bool(getattr(user, user.get_email_field_name(), "")))


def _page_of(approval: Approval) -> str:
    return f"staging_approval_change {approval.pk}"
