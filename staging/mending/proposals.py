"""Corrections that wait for a second person: storing one, and making it once it is approved."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.kit import audit, db, scopes
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.kit.effects import ROWS, Effect
from batchjobs.kit.language import project_language
from batchjobs.kit.text import number, storable
from staging import approvals, history
from staging.kinds import RegisteredKind, Rows, money, values
from staging.mending.corrections import correct_row, refuse_move_out_of_reach, set_field
from staging.mending.lines import LineEdit
from staging.models import Approval, ApprovalStatus, Reading, RowEvent, RowStatus

# An approver is shown every row, and a proposal holds what is shown.
MOST_ROWS = 25_000


class Proposed(NamedTuple):
    """The correction of one row that waits for approval."""

    approval: Approval
    new: dict[str, Any]
    lines: list[LineEdit]


def for_row(kind: RegisteredKind, row_id: int) -> Proposed | None:
    approval = _of_row_alone(kind, row_id).first() if kind.needs_approval else None
    return Proposed(approval, _new_values(kind, approval), _line_edits(kind, approval)) if approval else None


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
    by: Actor,
    reason: str,
    seen: str,
    then_post: bool,
) -> Approval | None:
    """Ask for approval of one row's correction. It replaces any earlier proposal for that row alone.

    The correction is made and rolled back, so that the approver sees exactly what it does. Return None if it does
    nothing.
    """
    kind.lock_for_bulk_change()
    rows = kind.rows.filter(pk=row_id)
    before, facts = kind.companies_of(rows), history.facts_of(kind, rows)
    with transaction.atomic():
        event = correct_row(kind, row_id, new, lines=lines, by=by, seen=seen)
        companies, totals = sorted({*before, *kind.companies_of(rows)}), kind.totals(rows)
        transaction.set_rollback(True)
    earlier = _of_row_alone(kind, row_id)
    # The new proposal began with the earlier one's values, so whoever proposed those cannot approve it either.
    by = replace(by, helpers=by.helpers.union(*(approval.people for approval in earlier)))
    if event:
        why = gettext_lazy("A later correction replaces it.")
    else:
        why = gettext_lazy("Its changes were taken back on the row's page.")
    approvals.close(earlier, ApprovalStatus.WITHDRAWN, why, by=by)
    if event is None:
        return None
    with project_language():
        changes = [[None, row_id, *change] for change in values.changes_in_words(kind, event)]
        # Translators: An example is "The correction of staged invoice 7". The name and number may follow a colon.
        title = _("The correction of {name} {row}").format(name=kind.model._meta.verbose_name, row=row_id)
    edits = [[edit.line_id, None if edit.new is None else _stored(edit.new)] for edit in lines]
    return _ask(
        kind,
        title,
        _reading(changes, facts, totals),
        {"row_ids": [row_id], "correction": {"new": _stored(new), "lines": edits}, "companies": companies},
        by=by,
        reason=reason,
        then_post=then_post,
    )


def of_many_rows(
    kind: RegisteredKind, rows: Rows, new: Mapping[str, Any], *, by: Actor, reason: str, then_post: bool
) -> Effect:
    fields = {name: kind.model._meta.get_field(name) for name in new}
    new = {name: fields[name].clean(value, None) if fields[name].editable else value for name, value in new.items()}
    refuse_move_out_of_reach(kind, new, by)
    ids = list(rows.filter(status=RowStatus.ERROR).order_by("pk").values_list("pk", flat=True))
    left, chosen = {_("not in Error"): rows.count() - len(ids)}, db.with_ids(kind.rows, ids)
    if not ids:
        return Effect(ROWS, 0, left)
    if len(ids) > MOST_ROWS:
        refusal = _("An approver is shown {most} rows at most, and this has {count}. Choose fewer.")
        raise ValidationError(refusal.format(most=number(MOST_ROWS), count=number(len(ids))))
    shown = _reading_of_many(kind, chosen, new)
    moved_to = [new[kind.scope_field] or scopes.UNKNOWN] if kind.scope_field in new else []
    title = _title_of_many(kind, len(ids))
    about = {
        "row_ids": ids,
        "correction": {"new": _stored(new)},
        "companies": sorted({*kind.companies_of(chosen), *moved_to}),
    }
    return Effect(
        ROWS, len(ids), left, started=_ask(kind, title, shown, about, by=by, reason=reason, then_post=then_post)
    )


@project_language()
def show_rows(reading: Reading, before: Mapping[int, history.Facts], totals_after: money.Totals) -> None:
    """Add what an approver needs to judge a correction: each row's name and amount, and the totals before and after."""
    reading.changed_rows = {str(pk): [facts.name, money.in_words(facts.amounts)] for pk, facts in before.items()}
    reading.totals_before = money.as_text(money.add(*(facts.amounts for facts in before.values())))
    reading.totals_after = money.as_text(totals_after)


def _reading(changes: list[Any], before: Mapping[int, history.Facts], totals_after: money.Totals) -> Reading:
    reading = Reading(mended=len(before), totals=money.as_text(totals_after), changes=changes)
    show_rows(reading, before, totals_after)
    return reading


@project_language()
def _reading_of_many(kind: RegisteredKind, rows: Rows, new: Mapping[str, Any]) -> Reading:
    changes = [
        [
            None,
            row.pk,
            str(kind.model._meta.get_field(name).verbose_name),
            values.shown(kind, row, name),
            values.spelled(value),
        ]
        for row in rows.order_by("pk")
        for name, value in new.items()
    ]
    return _reading(changes, history.facts_of(kind, rows), _totals_after(kind, rows, new))


@project_language()
def _title_of_many(kind: RegisteredKind, rows: int) -> str:
    # Translators: The kind is a plural such as "vendor invoices", and may stand in brackets.
    title = ngettext("The change of {count} row of {kind}", "The change of {count} rows of {kind}", rows)
    return title.format(count=number(rows), kind=kind.plural)


def _totals_after(kind: RegisteredKind, rows: Rows, new: Mapping[str, Any]) -> dict[str, Any]:
    with transaction.atomic():
        if of_money := {name: new[name] for name in ("amount", "currency") if name in new}:
            rows.update(**of_money)
        totals = kind.totals(rows)
        transaction.set_rollback(True)
    return totals


@project_language()
def catch_up(kind: RegisteredKind) -> None:
    """Bring the waiting proposals up to date, after rows have been corrected or discarded.

    A bulk change drops those rows, and any other proposal lapses. One that is locked is being decided, and is brought
    up to date there. The caller has locked the kind.
    """
    waiting = approvals.waiting().filter(kind=kind.name).exclude(row_ids=[]).order_by("pk")
    for approval in waiting.select_for_update(no_key=True, skip_locked=True):
        since = RowEvent.objects.filter(kind=kind.name, action="corrected", pk__gt=approval.last_event_id)
        corrected = db.with_ids(since, approval.row_ids, "row_id").values_list("row_id", flat=True)
        failed = db.with_ids(kind.rows, approval.row_ids).filter(status=RowStatus.ERROR).values_list("pk", flat=True)
        if (ids := sorted(set(failed) - set(corrected))) == approval.row_ids:
            continue
        if not ids or approval.source_import_id:
            why = _("Its rows have been corrected or discarded since.")
            approvals.lapse(Approval.objects.filter(pk=approval.pk), why)
            continue
        shown = _reading_of_many(kind, db.with_ids(kind.rows, ids), _new_values(kind, approval))
        gone = len(approval.row_ids) - len(ids)
        detail = ngettext(
            "Left out: {count} row corrected or discarded since.",
            "Left out: {count} rows corrected or discarded since.",
            gone,
        ).format(count=number(gone))
        approval.row_ids, approval.shown, approval.title = ids, asdict(shown), _title_of_many(kind, len(ids))
        approval.save(update_fields=["row_ids", "shown", "title"])
        approvals.record(approval, "narrowed", detail, by=PROGRAM)


@project_language()
def make(kind: RegisteredKind, approval: Approval) -> Rows:
    """Make an approved correction and return the rows that it changed.

    A refusal is in the project's language too, because it is stored as the reason why the approval has lapsed.
    """
    rows, asker, new = (
        db.with_ids(kind.rows, approval.row_ids),
        approvals.asker_of(approval),
        _new_values(kind, approval),
    )
    reason = _("{reason} (approved by {user})").format(reason=approval.reason, user=approval.decided_by).strip()
    if "lines" in (approval.correction or ()):
        correct_row(kind, approval.row_ids[0], new, lines=_line_edits(kind, approval), by=asker, reason=reason)
    else:
        for name, value in new.items():
            set_field(kind, rows, name, value, asker, reason)
    catch_up(kind)
    return rows


def _of_row_alone(kind: RegisteredKind, row_id: int) -> QuerySet[Approval]:
    """Return the waiting corrections that were made on this row's page."""
    return approvals.waiting().filter(kind=kind.name, row_ids=[row_id], correction__has_key="lines").order_by("-pk")


def _new_values(kind: RegisteredKind, approval: Approval) -> dict[str, Any]:
    stored = (approval.correction or {})["new"]
    return {name: kind.model._meta.get_field(name).to_python(value) for name, value in stored.items()}


def _line_edits(kind: RegisteredKind, approval: Approval) -> list[LineEdit]:
    return [LineEdit(line_id, _of_line(kind, stored)) for line_id, stored in (approval.correction or {})["lines"]]


def _ask(
    kind: RegisteredKind, title: str, shown: Reading, about: dict[str, Any], *, by: Actor, reason: str, then_post: bool
) -> Approval:
    last_event_id = audit.newest_id()
    return approvals.ask(
        kind, title, shown, by=by, reason=storable(reason), then_post=then_post, last_event_id=last_event_id, **about
    )


def _stored(new: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value if isinstance(value, int | None) else str(value) for name, value in new.items()}


def _of_line(kind: Any, stored: dict[str, Any] | None) -> dict[str, Any] | None:
    return stored and {name: kind.line_fields[name].to_python(value) for name, value in stored.items()}
