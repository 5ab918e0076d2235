"""Changing the values of rows in Error. The row's history keeps the old and the new values.

These functions ask for no approval. Their callers either have one, or check `needs_approval` first.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connection
from django.utils.translation import gettext as _

from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from staging import history
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, RegisteredKind, Rows, money, values
from staging.mending.lines import LineEdit, edit_lines, refuse_excess_decimals
from staging.models import ErrorEntry, Import, RowEvent, RowStatus

# Sets one column of the selected rows that are in Error, clears `wrong_field` in their open errors about that field,
# and returns each row's id with its old value, and the new value.
_CHANGE = """
WITH old AS (
    SELECT id, :column AS value FROM :table
    WHERE status || '' /* hide from index */ = 'error' AND id = ANY(ARRAY(:selection)) FOR NO KEY UPDATE
), changed AS (
    UPDATE :table SET :column = :value
    WHERE id = ANY(ARRAY(SELECT id FROM old)) AND status || '' /* hide from index */ = 'error'
    RETURNING :column AS value
), mended AS (
    UPDATE staging_errorentry SET wrong_field = ''
    WHERE kind = :kind AND num_nulls(resolved_at) /* hide from index */ = 1
      AND wrong_field = :field
      AND row_id = ANY(ARRAY(SELECT id FROM old))
)
SELECT id, value::text, (SELECT value::text FROM changed LIMIT 1) FROM old ORDER BY id
"""


@db.operation
def correct_row(
    kind: RegisteredKind,
    row_id: int,
    new: Mapping[str, Any],
    *,
    lines: Sequence[LineEdit] = (),
    by: Actor,
    reason: str = "",
    seen: str = "",
    source: Import | None = None,
) -> RowEvent | None:
    """Give a row in Error these values. Return what its history now says of that, or None if there was nothing to do.

    Giving a value *vouches* for it: the field no longer counts as unreadable, even if its value stays the same.

    `seen` is the version of the row that the user saw, so that a colleague's later correction is not silently undone.
    """
    kind.require(by, "change")
    failed = scopes.within_reach(kind.rows, by).filter(status=RowStatus.ERROR)
    row = failed.select_for_update(no_key=True).filter(pk=row_id).first()
    if row is None:
        raise ValidationError(_("Row {row} is no longer in Error, so it cannot be corrected.").format(row=row_id))
    refuse_move_out_of_reach(kind, new, by)
    amount_before = _amount_of(kind, row)
    changes, has_vouched = _edit_fields(kind, row, new)
    if isinstance(kind, RegisteredDocumentKind):
        of_lines, has_vouched_for_lines = edit_lines(kind, row, lines)
        changes, has_vouched = changes | of_lines, has_vouched or has_vouched_for_lines
        if lines or "currency" in changes:
            refuse_excess_decimals(kind, row)
    if not has_vouched and not changes:
        return None
    if seen and seen != errorlog.versions(kind, [row_id])[row_id]:
        raise ValidationError(
            _("Row {row} has been corrected since you saw it, or is of another kind. Look again.").format(row=row_id)
        )
    if set(changes) != {"posting_date"}:
        new = {**kind.code.reset_on_correction, **new}
    lane_key = kind.lane_key(row) if kind.has_lanes else ""
    kind.rows.filter(pk=row_id, status=RowStatus.ERROR).update(**new, lane_key=lane_key)
    history.of_rows(
        kind,
        [row_id],
        "corrected",
        by=by,
        reason=reason,
        changes={row_id: changes},
        export_id=source.pk if source else None,
    )
    if row.source_import_id and (amount := _amount_of(kind, row)) != amount_before:
        _add_to_corrections(row.source_import_id, money.add(amount, money.negated(amount_before)))
    if kind.scope_field in changes:
        _follow_to_company(kind, row, getattr(row, kind.scope_field) or scopes.UNKNOWN)
    # The row may have left the lane that it held up.
    kind.wake_lanes({row.lane_key})
    return RowEvent(kind=kind.name, row_id=row_id, action="corrected", changes=changes)


def _edit_fields(kind: RegisteredKind, row: Any, new: Mapping[str, Any]) -> tuple[dict[str, list[str]], bool]:
    """Set the values on the row without saving it.

    Return the changes for the history, and whether a value that could not be read has been vouched for.
    """
    before = {name: values.shown(kind, row, name) for name in new}
    for name, value in new.items():
        setattr(row, name, value)
    if {"amount", "currency"} & set(new) and (problems := list(values.currency_problems(kind, vars(row)))):
        raise ValidationError({problem.field: problem.message for problem in problems})
    unread = errorlog.open_entries(kind).filter(row_id=row.pk, wrong_field__in=list(new))
    before |= dict(unread.exclude(cell="").values_list("wrong_field", "cell"))
    changes = {name: [old, now] for name, old in before.items() if old != (now := values.shown(kind, row, name))}
    return changes, bool(unread.update(wrong_field=""))


def _amount_of(kind: RegisteredKind, row: Any) -> money.Totals:
    if not kind.has_amount:
        return kind.totals(kind.rows.filter(pk=row.pk))
    return {} if row.amount is None else {values.currency_of(kind, row): row.amount}


def refuse_move_out_of_reach(kind: RegisteredKind, new: Mapping[str, Any], by: Actor) -> None:
    if kind.scope_field in new and not by.may_see([new[kind.scope_field] or scopes.UNKNOWN]):
        raise ValidationError(_("A row cannot be moved to a company that you may not see."))


def set_field(kind: RegisteredKind, rows: Rows, name: str, value: Any, by: Actor, reason: str) -> int:
    """Set one field in those of the rows that are in Error, and return their number."""
    field = kind.model._meta.get_field(name)
    if field.editable:
        value = field.clean(value, None)
    # A row's lane, and its import's totals and companies, depend on the whole row. So these changes go row by row.
    if kind.has_lanes or name in ("amount", "currency", kind.scope_field):
        ids = list(rows.filter(status=RowStatus.ERROR).order_by("pk").values_list("pk", flat=True))
        return sum(bool(correct_row(kind, row_id, {name: value}, by=by, reason=reason)) for row_id in ids)
    selection = rows.order_by().values("pk")
    if (reset := kind.code.reset_on_correction) and field.editable and name != "posting_date":
        kind.rows.filter(db.among("pk", selection), status=RowStatus.ERROR).exclude(**reset).update(**reset)
    changed = db.fetch(
        _CHANGE,
        table=kind.table,
        selection=selection,
        column=db.column(field),
        value=field.get_db_prep_save(value, connection),
        kind=kind.name,
        field=name,
    )
    changes = {row_id: {name: [old, new]} for row_id, old, new in changed}
    history.of_rows(kind, list(changes), "corrected", by=by, reason=reason, changes=changes)
    return len(changes)


def _follow_to_company(kind: RegisteredKind, row: Any, company: str) -> None:
    """Move the row's errors to its new company, and add that company to the row's import.

    The import needs the company because its page adds up all its rows, whichever company they belong to now.
    """
    ErrorEntry.objects.filter(kind=kind.name, row_id=row.pk).update(company=company)
    source = Import.objects.select_for_update(no_key=True).filter(pk=row.source_import_id).first()
    if source and source.companies is not None:
        source.companies = sorted({*source.companies, company})
        source.save(update_fields=["companies"])


def _add_to_corrections(import_id: int, difference: money.Totals) -> None:
    """Record by how much a correction changed the import's totals, so that the import still balances."""
    source = Import.objects.select_for_update(no_key=True).get(pk=import_id)
    source.corrections = money.as_text(money.add(money.from_text(source.corrections), difference))
    source.save(update_fields=["corrections"])
