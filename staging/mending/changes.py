"""Changing rows in Error: at once, or by way of an approval if their kind needs one."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import ngettext_lazy

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.effects import ROWS, Effect
from batchjobs.kit.scopes import within_reach
from staging import approvals
from staging.kinds import RegisteredKind, Rows, kind_named
from staging.mending import proposals
from staging.mending.corrections import correct_row, set_field
from staging.mending.lines import LineEdit
from staging.mending.moves import repost
from staging.models import Approval, RowEvent


@db.operation
def correct(
    kind: RegisteredKind,
    row_id: int,
    new: Mapping[str, Any],
    *,
    lines: Sequence[LineEdit] = (),
    by: Actor,
    reason: str = "",
    seen: str = "",
    then_post: bool = False,
) -> RowEvent | Approval | None:
    """Correct one row, or ask for approval if its kind needs that. Return None if nothing would change.

    `then_post` has the row re-posted once the correction is approved. Without an approval, the caller re-posts the row.
    """
    if kind.needs_approval:
        return proposals.of_one_row(kind, row_id, new, lines, by=by, reason=reason, seen=seen, then_post=then_post)
    return correct_row(kind, row_id, new, lines=lines, by=by, reason=reason, seen=seen)


@db.bulk_operation
def change(kind: RegisteredKind, rows: Rows, name: str, value: Any, *, by: Actor, reason: str = "") -> Effect:
    """Set one field of the chosen rows that are in Error. They stay in Error until they are re-posted."""
    kind.require(by, "change")
    kind.lock_for_bulk_change()
    rows = within_reach(rows, by)
    if kind.needs_approval:
        return proposals.of_many_rows(kind, rows, {name: value}, by=by, reason=reason, then_post=False)
    selected = rows.count()
    done = set_field(kind, rows, name, value, by, reason)
    return Effect(ROWS, done, {_("not in Error"): selected - done})


def apply_approved(approval: Approval) -> Effect:
    kind = kind_named(approval.kind)
    done = (rows := proposals.make(kind, approval)).count()
    if not approval.then_post:
        return Effect(ROWS, done, {})
    reposted = repost(kind, rows, by=approvals.asker_of(approval))
    said = ngettext_lazy("Re-posting {count} row.", "Re-posting {count} rows.")
    remark = "" if reposted.is_whole else reposted.in_words(said)
    return Effect(ROWS, done, {}, started=reposted.started, remark=remark)
