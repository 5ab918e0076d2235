"""Corrections that wait for a second person: storing one, and making it once it is approved."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max

from batchjobs.kit import db, scopes
from batchjobs.kit.effects import Effect
from batchjobs.kit.text import counted, storable
from staging import approvals
from staging.kinds import RegisteredKind, Rows, money, values
from staging.mending.corrections import correct_row, refuse_move_out_of_reach, set_field
from staging.mending.lines import LineEdit
from staging.models import Approval, ApprovalStatus, Reading, RowEvent, RowStatus

MOST_ROWS_SHOWN = 1000


def waiting_ids(kind: RegisteredKind) -> dict[int, int]:
    """Return the id of the waiting approval for each row that has a proposed correction."""
    if not kind.needs_approval:
        return {}
    found = approvals.waiting().filter(kind=kind.name).values_list("pk", "row_ids")
    return {row_id: approval_id for approval_id, row_ids in found for row_id in row_ids}


def of_one_row(
    kind: RegisteredKind,
    row_id: int,
    new: Mapping[str, Any],
    lines: Sequence[LineEdit],
    *,
    by: object,
    reason: str,
    seen: str,
    then_post: bool,
) -> Approval | None:
    """Ask for approval of one row's correction, and withdraw any earlier proposal for that row alone.

    The correction is made and rolled back, so that the approver sees exactly what it does. Return None if it does
    nothing.
    """
    kind.lock_for_bulk_change()
    rows = kind.rows.filter(pk=row_id)
    before = kind.companies_of(rows)
    with transaction.atomic():
        event = correct_row(kind, row_id, new, lines=lines, by=by, seen=seen)
        companies, totals = sorted({*before, *kind.companies_of(rows)}), kind.totals(rows)
        transaction.set_rollback(True)
    if event is None:
        return None
    earlier = approvals.waiting().filter(kind=kind.name, source_import=None, row_ids=[row_id])
    approvals.close(earlier, ApprovalStatus.WITHDRAWN, "A later correction replaces it.", by=by)
    changes = [[None, row_id, *change] for change in values.changes_in_words(kind, event)]
    edits = [[edit.line_id, None if edit.new is None else _stored(edit.new)] for edit in lines]
    return _ask(
        kind,
        f"The correction of {str(rows.get()).lower()}",
        Reading(mended=1, totals=money.as_text(totals), changes=changes),
        {"row_ids": [row_id], "correction": {"new": _stored(new), "lines": edits}, "companies": companies},
        by=by,
        reason=reason,
        then_post=then_post,
    )


def of_many_rows(
    kind: RegisteredKind, rows: Rows, new: Mapping[str, Any], *, by: object, reason: str, then_post: bool
) -> Effect:
    fields = {name: kind.model._meta.get_field(name) for name in new}
    new = {name: fields[name].clean(value, None) if fields[name].editable else value for name, value in new.items()}
    refuse_move_out_of_reach(kind, new, by)
    ids = list(rows.filter(status=RowStatus.ERROR).order_by("pk").values_list("pk", flat=True))
    left, chosen = {"not in Error": rows.count() - len(ids)}, db.with_ids(kind.rows, ids)
    if not ids:
        return Effect("row", 0, left)
    changes = [
        [None, row.pk, str(fields[name].verbose_name), values.shown(kind, row, name), values.spelled(value)]
        for row in chosen.order_by("pk")[:MOST_ROWS_SHOWN]
        for name, value in new.items()
    ]
    shown = Reading(mended=len(ids), totals=money.as_text(_totals_after(kind, chosen, new)), changes=changes)
    shown.unlisted_changes = len(ids) * len(new) - len(changes)
    moved_to = [new[kind.scope_field] or scopes.UNKNOWN] if kind.scope_field in new else []
    title = f"The change of {counted(len(ids), 'row')} of {kind.plural}"
    about = {
        "row_ids": ids,
        "correction": {"new": _stored(new)},
        "companies": sorted({*kind.companies_of(chosen), *moved_to}),
    }
    return Effect(
        "row", len(ids), left, started=_ask(kind, title, shown, about, by=by, reason=reason, then_post=then_post)
    )


def _totals_after(kind: RegisteredKind, rows: Rows, new: Mapping[str, Any]) -> dict[str, Any]:
    with transaction.atomic():
        if of_money := {name: new[name] for name in ("amount", "currency") if name in new}:
            rows.update(**of_money)
        totals = kind.totals(rows)
        transaction.set_rollback(True)
    return totals


def make(kind: RegisteredKind, approval: Approval) -> Rows:
    """Make an approved correction and return the rows that it changed.

    Rows that have been corrected since the proposal, or that are no longer in Error, are left alone.
    """
    since = RowEvent.objects.filter(kind=kind.name, action="corrected", pk__gt=approval.last_event_id)
    failed = db.with_ids(kind.rows, approval.row_ids).filter(status=RowStatus.ERROR).values_list("pk", flat=True)
    if not (ids := sorted(set(failed) - set(since.values_list("row_id", flat=True)))):
        raise ValidationError("Its rows have been corrected or discarded since, so it cannot be made. Reject it.")
    rows, asker, correction = db.with_ids(kind.rows, ids), approvals.asker_of(approval), approval.correction or {}
    reason = f"{approval.reason} (approved by {approval.decided_by})".strip()
    new = {name: kind.model._meta.get_field(name).to_python(value) for name, value in correction["new"].items()}
    if "lines" in correction:
        edits = [LineEdit(line_id, _of_line(kind, stored)) for line_id, stored in correction["lines"]]
        correct_row(kind, ids[0], new, lines=edits, by=asker, reason=reason)
    else:
        for name, value in new.items():
            set_field(kind, rows, name, value, asker, reason)
    return rows


def _ask(
    kind: RegisteredKind, title: str, shown: Reading, about: dict[str, Any], *, by: object, reason: str, then_post: bool
) -> Approval:
    last_event_id = RowEvent.objects.aggregate(last=Max("pk", default=0))["last"]
    return approvals.ask(
        kind, title, shown, by=by, reason=storable(reason), then_post=then_post, last_event_id=last_event_id, **about
    )


def _stored(new: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value if isinstance(value, int | None) else str(value) for name, value in new.items()}


def _of_line(kind: Any, stored: dict[str, Any] | None) -> dict[str, Any] | None:
    return stored and {name: kind.line_fields[name].to_python(value) for name, value in stored.items()}
