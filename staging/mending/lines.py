"""Changing, adding and removing the lines of a document whose header the caller has locked."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit import db
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, values
from staging.readers import on_line


class LineEdit(NamedTuple):
    # With None, the edit adds a line.
    line_id: int | None
    # The new values by column. With None, the edit removes the line.
    new: Mapping[str, Any] | None


def edit_lines(kind: RegisteredDocumentKind, row: Any, edits: Sequence[LineEdit]) -> tuple[dict[str, list[str]], bool]:
    """Returns the changes for the history, and whether a value that could not be read has been vouched for."""
    ids = sorted({edit.line_id for edit in edits if edit.line_id})
    stored = {line.pk: line for line in db.with_ids(kind.lines_of(row.pk), ids)}
    if len(stored) < len(ids):
        raise ValidationError(_("A line is no longer one of row {row}. Look again.").format(row=row.pk))
    numbers, vouched = kind.line_numbers(ids), []
    changes: dict[str, list[str]] = {}
    entries = errorlog.open_entries(kind).filter(row_id=row.pk, line_id__isnull=False).exclude(wrong_field="")
    unread = {(entry.line_id, entry.wrong_field): entry for entry in entries}
    for place, (line_id, new) in enumerate(edits, start=1):
        line = stored[line_id] if line_id else kind.new_line(row.pk, {})
        before = _shown(kind, row, line) if line_id else dict.fromkeys(kind.line_fields, "")
        for name in kind.line_fields if new is None else new:
            if entry := unread.get((line_id, name)):
                before[name] = entry.cell or before[name]
                vouched.append(entry.pk)
        after = _apply(kind, row, line, new)
        # These keys are stored in English, and translated when they are shown.
        title = f"line {numbers[line_id]}" if line_id else f"new line {sum(not e.line_id for e in edits[:place])}"
        title += ", removed" if new is None else ""
        changes |= {f"{title}: {name}": [old, after[name]] for name, old in before.items() if old != after[name]}
    if edits and not kind.lines_of(row.pk).exists():
        raise ValidationError(_("A document needs a line. To drop it whole, discard it."))
    return changes, bool(entries.filter(pk__in=vouched).update(wrong_field=""))


def refuse_excess_decimals(kind: RegisteredDocumentKind, row: Any) -> None:
    """Raise ValidationError if an amount of a line has more decimals than the currency allows.

    Amounts that are marked as unreadable are skipped, because they already keep the document from being re-posted.
    """
    entries = errorlog.open_entries(kind).filter(row_id=row.pk).exclude(wrong_field="")
    unread = set(entries.values_list("line_id", "wrong_field"))
    for name, field in kind.money_fields.items():
        for pk, amount in kind.lines_of(row.pk).values_list("pk", field.name):
            for problem in values.too_precise({name: amount}, values.currency_of(kind, row)):
                if (pk, name) not in unread:
                    line = kind.line_numbers([pk])[pk]
                    raise ValidationError(on_line(line, problem.message))


def _apply(kind: RegisteredDocumentKind, row: Any, line: Any, new: Mapping[str, Any] | None) -> dict[str, str]:
    if new is None:
        kind.lines.filter(pk=line.pk).delete()
        return dict.fromkeys(kind.line_fields, "")
    before = _shown(kind, row, line)
    for name, value in new.items():
        setattr(line, kind.line_fields[name].name, value)
    if line.pk is None:
        line.save()
        line.refresh_from_db()
    elif _shown(kind, row, line) != before:
        kind.lines.filter(pk=line.pk).update(**{kind.line_fields[name].name: value for name, value in new.items()})
    return _shown(kind, row, line)


def _shown(kind: RegisteredDocumentKind, row: Any, line: Any) -> dict[str, str]:
    return {name: values.spelled(values.tidy_in_line(kind, row, line, name)) for name in kind.line_fields}
