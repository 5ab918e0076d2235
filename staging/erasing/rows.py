"""Erasing the personal fields of rows, and of all that is kept under those rows' ids."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Case, CharField, F, Q, QuerySet, Value, When
from django.db.models.functions import Cast, Concat, Left
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.models import Delivery
from staging.erasing import copies
from staging.erasing.scrubber import Scrubber
from staging.kinds import RegisteredDocumentKind, RegisteredKind, kinds
from staging.kinds.columns import Fields
from staging.models import ERASED, Approval, ErrorEntry, Import, ImportStatus, RowEvent, SourceLine
from staging.models.row import is_text

_ERASED_MESSAGE = gettext_noop("Its text has been erased.")


def erase(kind: RegisteredKind, ids: list[int]) -> set[str]:
    """Return the values that were erased, with those that the rows had or were to have before a correction."""
    # A row that was grouped from several lines, or corrected, has had values that it no longer shows.
    found = [*_of_rows(kind, ids), *_of_history(kind, ids), *_of_source_lines(kind, ids), *_of_proposals(kind, ids)]
    errors = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), ids, "row_id")
    found += errors.filter(wrong_field__in=_names(kind)).values_list("cell", flat=True)
    # A message may quote a value in part, and no search would find that.
    message = _erased_message()
    english = "" if message == _ERASED_MESSAGE else _ERASED_MESSAGE
    errors.update(message=message, cause=message, english_cause=english, cell="", traceback="")
    return {str(value) for value in found if value not in (None, "") and not isinstance(value, bool)}


def messages_of(kind: RegisteredKind, ids: list[int]) -> set[str]:
    """Return the texts of the rows' errors, which alerts and webhooks quote. Call it before `erase`."""
    errors = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), ids, "row_id")
    return {text for texts in errors.values_list("message", "cause").distinct() for text in texts}


def still_said(kind: RegisteredKind, messages: set[str]) -> set[str]:
    """Return those of the messages that the errors of other rows have too. Call it after `erase`."""
    others = ErrorEntry.objects.filter(Q(message__in=messages) | Q(cause__in=messages), kind=kind.name)
    return (
        {text for texts in others.values_list("message", "cause").distinct() for text in texts} if messages else set()
    )


def held_elsewhere(kind: RegisteredKind, ids: list[int], values: set[str]) -> set[str]:
    """Return those of the values that stand in a text of any other row, or in the header of a file that was staged."""
    scrubber = Scrubber(values)
    if not scrubber:
        return set()
    sources: list[tuple[QuerySet[Any], list[str]]] = [
        (Import.objects.filter(status=ImportStatus.STAGED), ["reading__mapping"])
    ]
    for other in kinds.values():
        ours = ids if other is kind else []
        sources.append((other.rows.exclude(pk__in=ours), _texts_among(other.fields)))
        if isinstance(other, RegisteredDocumentKind):
            sources.append(
                (other.lines.exclude(**{f"{other.link.attname}__in": ours}), _texts_among(other.line_fields))
            )
    texts = (
        text
        for records, columns in sources
        if columns
        for text in copies.texts_that_may_hold(records, columns, scrubber)
    )
    return {value for text in texts for value in scrubber.values_in(text)}


def erase_from_webhooks(links: copies.Links, scrubber: Scrubber) -> int:
    """One webhook tells a client of many rows. Only what it says of the erased ones changes."""
    ids, changed, message = set(links.rows), 0, _erased_message()
    for delivery in Delivery.objects.filter(data__kind=links.kind, created_at__range=links.span).order_by("pk"):
        if ours := [row for row in delivery.data["rows"] if row["id"] in ids]:
            for row in ours:
                row["errors"] = [error | {"message": message} for error in row["errors"]]
                row.update(scrubber.scrubbed({"result": row["result"]}, keys_too=True) if "result" in row else {})
            # The lines after the first are the errors of some of the rows.
            changed += Delivery.objects.filter(pk=delivery.pk).update(
                data=delivery.data, text=delivery.text.partition("\n")[0]
            )
    return changed


@project_language()
def _erased_message() -> str:
    return _(_ERASED_MESSAGE)


def _texts_among(fields: Fields) -> list[str]:
    return [field.name for field in fields.values() if is_text(field)]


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
        for new in (
            approval.correction["new"],
            *(new for _line_id, new in approval.correction.get("lines", ()) if new),
        ):
            yield from _take_from(new, _names(kind))
        approval.save(update_fields=["correction"])


def _take_from(values: dict[str, Any], names: set[str]) -> list[Any]:
    taken = {name: values[name] for name in values.keys() & names}
    values.update({name: value and ERASED for name, value in taken.items()})
    return list(taken.values())
