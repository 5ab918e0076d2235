"""Erasing the personal fields of rows, and of all that is kept under those rows' ids."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Case, CharField, F, Q, QuerySet, Value, When
from django.db.models.functions import Cast, Concat, Left

from batchjobs.kit import db
from staging.erasing.scrubber import is_distinctive
from staging.kinds import RegisteredDocumentKind, RegisteredKind
from staging.models import ERASED, Approval, ErrorEntry, RowEvent, SourceLine
from staging.models.row import is_text

_ERASED_MESSAGE = "Its text has been erased."


def erase(kind: RegisteredKind, ids: list[int]) -> set[str]:
    """Return the values that were erased, with those that the rows had or were to have before a correction."""
    # A row that was grouped from several lines, or corrected, has had values that it no longer shows.
    found = [*_of_rows(kind, ids), *_of_history(kind, ids), *_of_source_lines(kind, ids), *_of_proposals(kind, ids)]
    errors = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), ids, "row_id")
    found += errors.filter(wrong_field__in=_names(kind)).values_list("cell", flat=True)
    # A message may quote a value in part, and no search would find that.
    errors.update(message=_ERASED_MESSAGE, cause=_ERASED_MESSAGE, cell="", traceback="")
    return {str(value) for value in found if value not in (None, "") and not isinstance(value, bool)}


def messages_of(kind: RegisteredKind, ids: list[int]) -> set[str]:
    """Return the texts of the rows' errors, which alerts and webhooks quote. Call it before `erase`."""
    errors = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), ids, "row_id")
    return {text for texts in errors.values_list("message", "cause").distinct() for text in texts}


def held_by_other_rows(kind: RegisteredKind, values: set[str]) -> set[str]:
    """Return those of the values that rows still have. Call it after `erase`."""
    wanted, held = sorted(filter(is_distinctive, values)), set()
    for field in kind.personal_fields.values() if wanted else ():
        texts = field.model._base_manager.order_by().annotate(as_text=Cast(field.attname, CharField()))
        held.update(texts.filter(as_text__in=wanted).values_list("as_text", flat=True).distinct())
    return held


def _names(kind: RegisteredKind) -> set[str]:
    return {name for column, field in kind.personal_fields.items() for name in (column, field.name, field.attname)}


def _of_rows(kind: RegisteredKind, ids: list[int]) -> Iterator[Any]:
    tables = [db.with_ids(kind.rows, ids)]
    tables += [kind.lines_of_rows(ids)] if isinstance(kind, RegisteredDocumentKind) else []
    for records in tables:
        if fields := [field for field in kind.personal_fields.values() if issubclass(records.model, field.model)]:
            yield from (value for values in records.values_list(*(one.attname for one in fields)) for value in values)
            records.update(**{field.attname: _replacement(field, records) for field in fields})


def _replacement(field: Any, records: QuerySet[Any]) -> Any:
    if not is_text(field):
        return None
    meta = records.model._meta
    together = [*meta.unique_together, *(getattr(constraint, "fields", ()) for constraint in meta.constraints)]
    is_unique = field.unique or any(field.name in names for names in together)
    text = Concat(Cast("pk", CharField()), Value(f" {ERASED}")) if is_unique else Value(ERASED)
    is_empty = Q(**{field.name: ""}) | Q(**{f"{field.name}__isnull": True})
    return Case(When(is_empty, then=F(field.name)), default=Left(text, field.max_length or 100), output_field=field)


def _of_history(kind: RegisteredKind, ids: list[int]) -> Iterator[Any]:
    names = _names(kind)
    for event in db.with_ids(RowEvent.objects.filter(kind=kind.name, changes__isnull=False), ids, "row_id"):
        changes = event.changes or {}
        if personal := [key for key in changes if key.rpartition(": ")[2] in names]:
            yield from (value for key in personal for value in changes[key])
            event.changes = changes | {key: [value and ERASED for value in changes[key]] for key in personal}
            event.save(update_fields=["changes"])


def _of_source_lines(kind: RegisteredKind, ids: list[int]) -> Iterator[Any]:
    lines = list(db.with_ids(SourceLine.objects.filter(kind=kind.name), ids, "row_id"))
    for line in lines:
        yield from _take_from(line.values, _names(kind))
    SourceLine.objects.bulk_update(lines, ["values"], batch_size=500)


def _of_proposals(kind: RegisteredKind, ids: list[int]) -> Iterator[Any]:
    """What is proposed for other rows as well is left for the search, which knows whether those hold the value."""
    for approval in Approval.objects.filter(kind=kind.name, correction__isnull=False, row_ids__contained_by=ids):
        assert approval.correction
        for new in (approval.correction["new"], *(new for _, new in approval.correction.get("lines", ()) if new)):
            yield from _take_from(new, _names(kind))
        approval.save(update_fields=["correction"])


def _take_from(values: dict[str, Any], names: set[str]) -> list[Any]:
    taken = {name: values[name] for name in values.keys() & names}
    values.update({name: value and ERASED for name, value in taken.items()})
    return list(taken.values())
