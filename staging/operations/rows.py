"""Posting, re-posting, correcting and discarding. Selections stay in the database, however large they are."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from batchjobs import db
from batchjobs.api import BatchHeader
from batchjobs.models import BatchJob
from batchjobs.text import counted, storable
from staging import errorlog, money, values
from staging.kinds import RegisteredKind, Rows
from staging.models import Import, RowEvent, RowStatus
from staging.posting.backlog import take_turns
from staging.posting.tasks import coordinate

# The row's status is tested in the update's own WHERE: in the selection alone it would not be checked again.
_MOVE = """
WITH moved AS (
    UPDATE {table} SET status = %(to)s WHERE status = ANY(%(from)s) AND id IN ({selection}) RETURNING id
), resolved AS (
    UPDATE staging_errorentry SET resolution = %(action)s, resolved_at = statement_timestamp(), resolved_by = %(by)s
    WHERE kind = %(kind)s AND resolved_at IS NULL AND row_id IN (SELECT id FROM moved)
)
INSERT INTO staging_rowevent (kind, row_id, action, actor, reason, job_id)
SELECT %(kind)s, id, %(action)s, %(by)s, %(reason)s, %(job)s FROM moved
"""
_CHANGE = """
WITH old AS (
    SELECT id, {column} AS value FROM {table} WHERE status = 'error' AND id IN ({selection}) FOR NO KEY UPDATE
), changed AS (
    UPDATE {table} r SET {column} = %(value)s FROM old WHERE r.id = old.id AND r.status = 'error'
    RETURNING r.id, old.value::text AS before, r.{column}::text AS after
), mended AS (
    UPDATE staging_errorentry SET wrong_field = ''
    WHERE kind = %(kind)s AND resolved_at IS NULL AND wrong_field = %(field)s AND row_id IN (SELECT id FROM changed)
)
INSERT INTO staging_rowevent (kind, row_id, action, actor, reason, changes)
SELECT %(kind)s, id, 'corrected', %(by)s, %(reason)s, jsonb_build_object(%(field)s, jsonb_build_array(before, after))
FROM changed
"""


class Outcome(NamedTuple):
    done: int
    left: Mapping[str, int]  # how many rows were left alone, by the reason
    job: BatchJob | None = None

    def in_words(self, verb: str) -> str:
        left = [f"Left alone: {counted(number, 'row')} {why}." for why, number in self.left.items() if number]
        return " ".join([f"{verb} {counted(self.done, 'row')}.", *left])


def start_posting(kind: RegisteredKind, *, by: object = None, caption: str = "", **params: Any) -> BatchJob:
    """Save a coordinator job. `params` are those of its form."""
    user = by if isinstance(by, AbstractBaseUser) else None
    header = BatchHeader(caption or f"Post {kind}", group=kind.code.group, run_by=user)
    header.add_task(coordinate, params={"kind": kind.name, **params}, caption="Coordinator")
    return header.save()


@db.operation
def post(kind: RegisteredKind, rows: Rows, *, by: object = None) -> Outcome:
    """Post the chosen rows that are To be processed, and no others."""
    take_turns(kind)
    selected, job = rows.count(), start_posting(kind, by=by, caption=f"Post chosen {kind}", chosen=True)
    done = _choose(kind, rows, RowStatus.TO_BE_PROCESSED, job)
    transaction.set_rollback(not done)
    return Outcome(done, {"not To be processed": selected - done}, job if done else None)


@db.operation
def repost(
    kind: RegisteredKind,
    rows: Rows,
    *,
    by: object = None,
    changes: Mapping[str, Any] | None = None,
    reason: str = "",
    always_start: bool = False,
    threads: int = 4,
) -> Outcome:
    """Post the chosen rows that are in Error again, and no others, after any changes to their fields."""
    take_turns(kind)
    selected, job = rows.count(), start_posting(kind, by=by, caption=f"Re-post {kind}", chosen=True, threads=threads)
    in_error = _choose(kind, rows, RowStatus.ERROR, job)
    # From here on they go by the job's mark, since a change may take them out of the filter that chose them.
    chosen = kind.rows.filter(chosen_for_job=job.pk, status=RowStatus.ERROR)
    for name, value in (changes or {}).items():
        _change(kind, chosen, name, value, by, reason)
    sources = list(Import.objects.filter(pk__in=chosen.values("source_import_id"))) if kind.defines("screen") else []
    uncorrected = Exists(errorlog.open_entries(kind).exclude(wrong_field="").filter(row_id=OuterRef("pk")))
    moved = _move(
        kind, chosen.filter(~uncorrected), [RowStatus.ERROR], RowStatus.TO_BE_PROCESSED, "re-posted", by, job=job.pk
    )
    done = moved
    if sum(errorlog.screen(kind, kind.rows_of(source)) for source in sources):
        done = kind.rows.filter(chosen_for_job=job.pk, status=RowStatus.TO_BE_PROCESSED).count()
    left = {
        "not in Error": selected - in_error,
        "with a value that must be corrected first": in_error - moved,
        "still at odds with other lines of the file": moved - done,
    }
    if moved or always_start:
        return Outcome(done, left, job)
    job.delete()
    return Outcome(0, left)


@db.operation
def change(kind: RegisteredKind, rows: Rows, name: str, value: Any, *, by: object = None, reason: str = "") -> Outcome:
    """Set one field of the chosen rows that are in Error. They stay in Error until they are re-posted."""
    take_turns(kind)
    selected = rows.count()
    done = _change(kind, rows, name, value, by, reason)
    return Outcome(done, {"not in Error": selected - done})


@db.operation
def discard(kind: RegisteredKind, rows: Rows, reason: str, *, by: object = None) -> Outcome:
    if not reason.strip():
        raise ValidationError("Give a reason for discarding.")
    take_turns(kind)
    selected = rows.count()
    done = _move(kind, rows, [RowStatus.ERROR, RowStatus.TO_BE_PROCESSED], RowStatus.DISCARDED, "discarded", by, reason)
    kind.wake_lanes()
    return Outcome(done, {"being posted, posted or discarded already": selected - done})


@db.operation
def correct(
    kind: RegisteredKind, row_id: int, new: Mapping[str, Any], *, by: object = None, reason: str = "", seen: str = ""
) -> bool:
    """Give a row in Error these values, which vouches for each of them. Returns whether anything changed.

    `seen` is the version that the user saw, so that a colleague's correction since is not undone in silence.
    """
    row = kind.rows.select_for_update(no_key=True).filter(pk=row_id, status=RowStatus.ERROR).first()
    if row is None:
        raise ValidationError(f"Row {row_id} is no longer in Error, so it cannot be corrected.")
    before, amounts_before = {name: values.shown(kind, row, name) for name in new}, _amount_of(kind, row)
    for name, value in new.items():
        setattr(row, name, value)
    if problems := [p for p in values.currency_problems(kind, vars(row)) if {"amount", "currency"} & set(new)]:
        raise ValidationError({problem.field: problem.message for problem in problems})
    mended = errorlog.open_entries(kind).filter(row_id=row_id, wrong_field__in=list(new))
    before |= dict(mended.exclude(cell="").values_list("wrong_field", "cell"))
    changes = {name: [old, now] for name, old in before.items() if old != (now := values.shown(kind, row, name))}
    if not mended.update(wrong_field="") and not changes:
        return False
    if seen and seen != errorlog.versions(kind, [row_id])[row_id]:
        raise ValidationError(f"Row {row_id} has been corrected since you saw it, or is of another kind. Look again.")
    if set(changes) != {"posting_date"}:
        new = {**kind.code.reset_on_correction, **new}
    kind.rows.filter(pk=row_id, status=RowStatus.ERROR).update(
        **new, lane_key=kind.lane_key(row) if kind.has_lanes else ""
    )
    RowEvent.objects.create(
        kind=kind.name, row_id=row_id, action="corrected", actor=_name(by), changes=changes, reason=storable(reason)
    )
    if row.source_import_id and (amounts := _amount_of(kind, row)) != amounts_before:
        source = Import.objects.select_for_update(no_key=True).get(pk=row.source_import_id)
        source.corrections = money.as_text(
            money.add(money.from_text(source.corrections), amounts, money.negated(amounts_before))
        )
        source.save(update_fields=["corrections"])
    kind.wake_lanes()  # the row may have left the lane that it held up
    return True


def _choose(kind: RegisteredKind, rows: Rows, status: str, job: BatchJob) -> int:
    return kind.rows.filter(status=status, pk__in=rows.order_by().values("pk")).update(chosen_for_job=job.pk)


def _move(
    kind: RegisteredKind,
    rows: Rows,
    sources: Sequence[str],
    to: str,
    action: str,
    by: object,
    reason: str = "",
    job: int | None = None,
) -> int:
    params = {"to": str(to), "from": list(map(str, sources)), "action": action, "job": job}
    statement = _MOVE.format(table=kind.table, selection=db.literal_sql(rows.order_by().values("pk")))
    return db.execute(statement, params | {"kind": kind.name, "by": _name(by), "reason": storable(reason)})


def _change(kind: RegisteredKind, rows: Rows, name: str, value: Any, by: object, reason: str) -> int:
    field = kind.model._meta.get_field(name)
    if field.editable:
        value = field.clean(value, None)
    if kind.has_lanes or name in ("amount", "currency"):  # lanes and totals follow from the whole row
        ids = list(rows.filter(status=RowStatus.ERROR).order_by("pk").values_list("pk", flat=True))
        return sum(correct(kind, row_id, {name: value}, by=by, reason=reason) for row_id in ids)
    selection = db.literal_sql(rows.order_by().values("pk"))
    if (reset := kind.code.reset_on_correction) and field.editable and name != "posting_date":
        kind.rows.filter(status=RowStatus.ERROR, pk__in=rows.order_by().values("pk")).exclude(**reset).update(**reset)
    params = {"value": field.get_db_prep_save(value, connection), "field": name, "kind": kind.name}
    statement = _CHANGE.format(table=kind.table, column=db.quoted(field.column), selection=selection)
    return db.execute(statement, params | {"by": _name(by), "reason": storable(reason)})


def _amount_of(kind: RegisteredKind, row: Any) -> money.Totals:
    if not kind.has_money or row.amount is None:
        return {}
    return {(row.currency or "") if kind.has_currency else "": row.amount}


def _name(by: object) -> str:
    return storable(str(by or ""), 200)
