"""Asking for a second person's approval, and recording the outcome. `decisions` carries the answer out."""

from dataclasses import asdict, replace
from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.extension import call_off, tell
from batchjobs.kit import audit, db, scopes
from batchjobs.kit.actors import PROGRAM, Actor, user_with_id
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import number, storable
from batchjobs.models import Alert
from staging import history
from staging.kinds import RegisteredKind, kinds, money
from staging.models import Approval, ApprovalStatus, Import, Reading

DECIDE, ALERT_KIND = "staging.decide_approval", "approval"
_UNDECIDED = (ApprovalStatus.WAITING, ApprovalStatus.READING)
_FACTS_SHOWN = ("mapping", "lines", "rows", "totals", "changes", "unlisted_changes", "largest")
_SUBJECTS = {
    # Translators: The title is that of a file, or a text such as "The change of 3 rows of staged invoices".
    ApprovalStatus.APPROVED: gettext_lazy("{user} has approved {title}"),
    ApprovalStatus.REJECTED: gettext_lazy("{user} has rejected {title}"),
    ApprovalStatus.WITHDRAWN: gettext_lazy("{user} has withdrawn {title}"),
    ApprovalStatus.LAPSED: gettext_lazy("{title} has lapsed"),
}


def waiting() -> QuerySet[Approval]:
    return Approval.objects.filter(status=ApprovalStatus.WAITING)


@project_language()
def ask(kind: RegisteredKind, title: str, shown: Reading, *, by: Actor, **proposal: Any) -> Approval:
    asked = {"asked_by": by.name, "asked_by_id": by.user_id, "also_from": sorted(by.helpers - {""})}
    approval = Approval.objects.create(
        kind=kind.name, title=storable(title, 300), shown=asdict(shown), **asked, **proposal
    )
    record(approval, "proposed", approval.reason, by=by)
    approvers = [user for user in ModelBackend().with_perm(DECIDE) if not why_not(user, approval)]
    # Translators: The title is that of a file, or a text such as "The change of 3 rows of staged invoices".
    subject = _("{title} waits for approval").format(title=approval)
    message = f"{origin_of(approval)}."
    _tell(approvers, approval, "asked", subject, message, by_mail=approval.source_import is not None)
    return approval


@project_language()
def ask_about_file(source: Import, *, by: Actor, then_post: bool) -> Approval:
    assert source.found
    earlier = (one.people for one in source.approvals.defer("shown"))
    return ask(
        kinds[source.kind],
        str(source),
        source.found,
        by=replace(by, helpers=by.helpers.union([source.created_by_id], *earlier)),
        source_import=source,
        companies=source.companies or [],
        then_post=then_post,
        row_ids=sorted({row_id for _line, row_id, *_change in source.found.changes}),
        last_event_id=audit.newest_id(),
    )


def being_read(source: Import) -> Approval | None:
    return source.approvals.filter(status=ApprovalStatus.READING).first()


def has_shown(approval: Approval, reading: Reading) -> bool:
    """Return whether the approver was shown what the file would do now."""
    seen = approval.found
    are_seen = (set(names) <= set(seen.new_names.get(heading, ())) for heading, names in reading.new_names.items())
    return all(getattr(seen, fact) == getattr(reading, fact) for fact in _FACTS_SHOWN) and all(are_seen)


def why_not(user: Any, approval: Approval) -> str:
    """Return the reason why the user may not decide this approval, or "" if they may."""
    kind, by = kinds.get(approval.kind), Actor.of(user)
    is_approver = user.is_active and by.may(DECIDE) and kind and kind.allows(by, "view")
    if not (is_approver and scopes.is_within_reach(approval, by)):
        return _("{user} does not have the permission to decide this.").format(user=user)
    if is_own(user, approval):
        return _("This comes from {user}, so someone else must decide it.").format(user=user)
    return ""


def is_own(user: Any, approval: Approval) -> bool:
    """Return whether the user asked for the approval, or had a hand in what it proposes."""
    source = approval.source_import
    is_known_by_name = source and not source.created_by_id and source.created_by == str(user)
    return str(user.pk) in approval.people or bool(is_known_by_name)


def asker_of(approval: Approval) -> Actor:
    """Return the user who asked, in whose name the approved work is done. Their permissions were checked on asking."""
    asker = Actor.program(approval.asked_by, user=user_with_id(approval.asked_by_id))
    return replace(asker, helpers=frozenset(approval.people))


def accept_for_reading(approval: Approval, comment: str, *, by: Actor) -> None:
    """Note who has said yes to a file. `conclude` makes an approval of that, once the file has been staged."""
    _store(approval, ApprovalStatus.READING, comment, by)


def conclude(approval: Approval) -> None:
    approver = Actor.program(approval.decided_by, user=user_with_id(approval.decided_by_id))
    close(Approval.objects.filter(pk=approval.pk), ApprovalStatus.APPROVED, approval.comment, by=approver)


def lapse(approvals: QuerySet[Approval], why: Words) -> None:
    close(approvals, ApprovalStatus.LAPSED, why, by=PROGRAM)


@project_language()
def close(approvals: QuerySet[Approval], status: ApprovalStatus, comment: Words, *, by: Actor) -> None:
    """Give those that are undecided their outcome, and tell everyone else who had a hand in them."""
    for approval in approvals.filter(status__in=_UNDECIDED).order_by("pk").select_for_update(no_key=True):
        to_tell = (approval.people | {approval.decided_by_id}) - {"", by.user_id}
        _store(approval, status, str(comment), by)
        record(approval, status, comment, by=by)
        subject = _SUBJECTS[status].format(user=by, title=approval)
        by_mail = approval.source_import_id is not None or status != ApprovalStatus.APPROVED
        _tell(filter(None, map(user_with_id, to_tell)), approval, status, subject, approval.comment, by_mail=by_mail)


@project_language()
def record(approval: Approval, action: str, detail: Words, *, by: Actor) -> None:
    audit.record(
        history.APPROVAL,
        action,
        # Translators: The number must stay before the title, because erasing finds these entries by it.
        _("Approval {number}: {title}").format(number=approval.pk, title=approval),
        by=by,
        detail=detail,
        kind=approval.kind,
        import_id=approval.source_import_id,
        row_id=approval.row_ids[0] if len(approval.row_ids) == 1 else None,
        amounts=approval.found.totals or approval.found.totals_after or None,
        companies=approval.companies,
    )


def size_of(approval: Approval) -> str:
    found = approval.found
    count = found.rows or found.mended
    if approval.kind in kinds and kinds[approval.kind].noun == "document":
        new = ngettext("{count} document", "{count} documents", count)
        changed = ngettext("changes to {count} document", "changes to {count} documents", count)
    else:
        new = ngettext("{count} row", "{count} rows", count)
        changed = ngettext("changes to {count} row", "changes to {count} rows", count)
    size = (new if found.rows else changed).format(count=number(count))
    return "; ".join(filter(None, [size, money.stored_in_words(found.totals)]))


def origin_of(approval: Approval) -> str:
    """Say who asks, and for how much."""
    # Translators: The size is a text such as "3 rows; 120.00 EUR".
    said = _("From {user}: {size}") if approval.asked_by else _("From a program: {size}")
    return said.format(user=approval.asked_by, size=size_of(approval))


def _store(approval: Approval, status: ApprovalStatus, comment: str, by: Actor) -> None:
    approval.status, approval.comment = status, storable(comment)
    approval.decided_at, approval.decided_by, approval.decided_by_id = db.now(), by.name, by.user_id
    approval.save(update_fields=["status", "comment", "decided_at", "decided_by", "decided_by_id"])
    call_off(Alert.objects.filter(page=_page_of(approval)))


def _tell(users: Any, approval: Approval, step: str, subject: str, message: str, *, by_mail: bool) -> None:
    about = {"kind": ALERT_KIND, "page": _page_of(approval), "companies": approval.companies}
    tell(users, f"approval {approval.pk} {step}", by_mail=by_mail, subject=subject, message=message, **about)


def _page_of(approval: Approval) -> str:
    return f"staging_approval_change {approval.pk}"
