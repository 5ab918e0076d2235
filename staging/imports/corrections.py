"""Mending rows in place from an export that was corrected in a spreadsheet."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from unicodedata import normalize

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.text import number, storable
from staging import history
from staging.imports import companies
from staging.imports.documents import with_sides
from staging.imports.files import MOST_LISTED, check_total, reading_of
from staging.imports.load import given_defaults, judged_records
from staging.imports.options import ImportOptions, flag_for
from staging.imports.spreadsheet_damage import is_damaged_form
from staging.kinds import RegisteredDocumentKind, RegisteredKind, money, values
from staging.kinds.columns import Fields
from staging.mapping.reading import read_table
from staging.mending import proposals
from staging.mending.corrections import correct_row
from staging.mending.export import LINE_ID_COLUMN, REMOVE_COLUMN, ROW_ID_COLUMN, VERSION_COLUMN
from staging.mending.lines import LineEdit
from staging.models import Import, Reading, RowEvent
from staging.models.row import is_text
from staging.readers import Problem, Table
from staging.readers.messages import on_line

MOST_CHANGES_LISTED = 5000


@dataclass
class SheetLine:
    number: int
    cells: dict[str, Any]  # The keys are column names.
    problems: list[Problem]
    version: str
    line_id: int | None = None
    removes: bool = False


def mend(
    kind: RegisteredKind, source: Import, path: Path, options: ImportOptions, deadline: float, *, by: Actor
) -> Reading:
    """Correct the rows that the export names.

    A line that cannot be applied is named in the warnings. If no line can be applied, the file is refused.
    """
    if unfit := "group_lines" if options.group_lines else next(iter(options.flags), ""):
        raise Refusal(
            _("This file is an export, which mends rows. {option} does not apply.").format(option=flag_for(unfit))
        )
    line_columns = [LINE_ID_COLUMN, REMOVE_COLUMN] if isinstance(kind, RegisteredDocumentKind) else []
    columns = [*kind.file_columns, *line_columns, VERSION_COLUMN, ROW_ID_COLUMN]
    table = read_table(path, columns, options.for_reader(kind, deadline, by))
    lines_per_row = Counter(record[-1] for _line, record, _problems in table.records())
    kind.lock_for_bulk_change()
    if kind.scope_field:
        companies.note(source, _companies(kind, table), by)
    reading, refused, tried = reading_of(table), [], 0
    totals: money.Totals = {}
    corrector = _Corrector(kind, table, options)
    named = db.with_ids(kind.rows, sorted(filter(None, lines_per_row)))
    before = history.facts_of(kind, named) if kind.needs_approval else {}
    reason = _("From import {id}").format(id=source.pk)
    for row_id, lines in _by_row(kind, table, options, lines_per_row):
        totals = money.add(totals, corrector.totals(lines))
        tried += 1
        try:
            if row_id is None or (lines_per_row[row_id] > 1 and not line_columns):
                raise ValidationError(
                    # Translators: "It" is a row or a document in a corrected export.
                    _("Its {column} is missing, or stands on another line too.").format(column=ROW_ID_COLUMN.name)
                )
            new, edits = corrector.changes(row_id, lines)
            seen = next(filter(None, (line.version for line in lines)), "")
            if event := correct_row(kind, row_id, new, lines=edits, by=by, reason=reason, seen=seen, source=source):
                _list_changes(reading, kind, lines[0].number, event)
        except ValidationError as error:
            if line_columns:
                refused.append(
                    _("The document from line {line} is refused: {reason}").format(
                        line=lines[0].number, reason=message_of(error)
                    )
                )
            else:
                refused.append(
                    _("Line {line} is refused: {reason}").format(line=lines[0].number, reason=message_of(error))
                )
    check_total(totals, options)
    if len(refused) == tried:
        raise Refusal(_("This export mends no row. {reasons}").format(reasons=" ".join(refused[:5])))
    if kind.needs_approval and reading.unlisted_changes:
        raise Refusal(
            _("An approver is shown {limit} changes at most, and this file has more. Split it.").format(
                limit=number(MOST_CHANGES_LISTED)
            )
        )
    if kind.needs_approval:
        changed = {row_id: before[row_id] for _line, row_id, *_change in reading.changes}
        proposals.show_rows(reading, changed, kind.totals(db.with_ids(kind.rows, sorted(changed))))
    reading.errors = len(refused)
    reading.warnings += map(storable, [*refused[:MOST_LISTED], *corrector.damage_warnings[:MOST_LISTED]])
    return reading


def _companies(kind: RegisteredKind, table: Table) -> list[tuple[str | None, int]]:
    """Return the companies that the export's lines state and those that its rows have now, each with a line number."""
    names = [column.name for column in kind.file_columns]
    lines: dict[int, int] = {}
    given: dict[str, int] = {}
    for line, record, _problems in table.records():
        lines.setdefault(record[-1] or 0, line)
        if kind.scope_field in names and (company := record[names.index(kind.scope_field)]):
            given.setdefault(company, line)
    stored = db.with_ids(kind.rows, sorted(lines)).values_list(kind.scope_field, "pk")
    return [*given.items(), *((company, lines[row_id]) for company, row_id in stored)]


def _by_row(
    kind: RegisteredKind, table: Table, options: ImportOptions, lines_per_row: Counter[int | None]
) -> Iterator[tuple[int | None, list[SheetLine]]]:
    """Yield each row's id with its lines in the sheet. A document is yielded once its last line has been read."""
    names = list(kind.stored_columns)
    if not isinstance(kind, RegisteredDocumentKind):
        records = judged_records(kind.fields, table.records(), given_defaults(options.posting_date))
        for line, (*cells, version, row_id), problems in records:
            yield row_id, [SheetLine(line, dict(zip(names, cells, strict=True)), list(problems), version)]
        return
    # Such a line would be left out, and its document would be re-posted without it.
    if lines_per_row[None]:
        raise Refusal(
            _("A line has no {column}. Give an added line that of its document.").format(column=ROW_ID_COLUMN.name)
        )
    waiting: dict[int, list[SheetLine]] = defaultdict(list)
    records = judged_records(kind.line_fields, with_sides(kind, table.records()), {}, start=len(kind.fields))
    for line, (*cells, line_id, removes, version, row_id), problems in records:
        by_column = dict(zip(names, cells, strict=True))
        waiting[row_id].append(SheetLine(line, by_column, list(problems), version, line_id, bool(removes)))
        if len(waiting[row_id]) == lines_per_row[row_id]:
            yield row_id, waiting.pop(row_id)


class _Corrector:
    def __init__(self, kind: RegisteredKind, table: Table, options: ImportOptions) -> None:
        self._kind, self._mapped_fields, self._options = kind, table.mapping, options
        # These warnings name the codes that a spreadsheet has damaged, and whose stored values were kept.
        self.damage_warnings: list[str] = []

    def totals(self, lines: list[SheetLine]) -> money.Totals:
        kind = self._kind
        name = kind.money if isinstance(kind, RegisteredDocumentKind) and kind.money else "amount"
        amounts = [
            line.cells[name]
            for line in (lines[:1] if kind.has_amount else lines)
            if kind.has_money and not line.removes
        ]
        return {lines[0].cells.get("currency") or "": sum(filter(None, amounts), Decimal(0))} if amounts else {}

    def changes(self, row_id: int, lines: list[SheetLine]) -> tuple[dict[str, Any], list[LineEdit]]:
        kind, staying = self._kind, [line for line in lines if not line.removes]
        is_document = isinstance(kind, RegisteredDocumentKind)
        if problems := [(line.number, problem.message) for line in staying for problem in line.problems]:
            raise ValidationError([on_line(line, text) if is_document else text for line, text in problems[:10]])
        header = self._header(staying or lines) if is_document else lines[0].cells
        stored = kind.rows.filter(pk=row_id).first()
        new = self._new_values(kind.fields, header, stored, lines[0].number)
        return new, self._edits(kind, row_id, lines) if isinstance(kind, RegisteredDocumentKind) and stored else []

    def _header(self, lines: list[SheetLine]) -> dict[str, Any]:
        record: list[Any] = []
        for column in self._kind.columns:
            found = {line.cells[column.name] for line in lines} - {None, ""}
            if len(found) > 1 or (column.required and not found):
                raise ValidationError(
                    # Translators: "It" is a row or a document in a corrected export.
                    _("It needs one value for “{field}”, the same on each of its lines.").format(
                        field=self._kind.label_of(column.name)
                    )
                )
            record.append(found.pop() if found else None)
        [(_line, record, problems)] = judged_records(self._kind.fields, [(0, record, ())], {})
        if problems:
            raise ValidationError([problem.message for problem in problems])
        return dict(zip(self._kind.fields, record, strict=True))

    def _edits(self, kind: RegisteredDocumentKind, row_id: int, lines: list[SheetLine]) -> list[LineEdit]:
        stored = {line.pk: line for line in kind.lines_of(row_id)}
        ids = [line.line_id for line in lines if line.line_id]
        if len(set(ids)) < len(ids) or not stored.keys() >= set(ids):
            raise ValidationError(
                # Translators: "It" is a row or a document in a corrected export.
                _("A {column} is there twice, or is not its own. Leave it empty on a new line.").format(
                    column=LINE_ID_COLUMN.name
                )
            )
        # A missing line may have been filtered away by accident, so it does not count as removed.
        if lacking := len(stored) - len(ids):
            raise ValidationError(
                # Translators: "It" is a row or a document in a corrected export.
                _("It lacks {count} of its lines. To remove one, keep it and write yes under {column}.").format(
                    count=number(lacking), column=REMOVE_COLUMN.name
                )
            )
        return [
            LineEdit(line.line_id, None)
            if line.removes
            else LineEdit(
                line.line_id, self._new_values(kind.line_fields, line.cells, stored.get(line.line_id), line.number)
            )
            for line in lines
            if line.line_id or not line.removes
        ]

    def _new_values(self, fields: Fields, cells: dict[str, Any], stored: Any, line: int) -> dict[str, Any]:
        """Return the values that the sheet gives the fields.

        A text keeps its stored value if it differs only in spacing or Unicode form, or if a spreadsheet has damaged it.
        """
        new = {name: cells[name] for name in fields if name in self._mapped_fields}
        for name in (name for name in new if stored and is_text(fields[name])):
            old, sent = getattr(stored, fields[name].name) or "", new[name] or ""
            if old and normalize("NFC", old).split() == sent.split():
                new[name] = old
            elif is_damaged_form(old, sent) and not self._options.accept_lost_zeros:
                new[name] = old
                self.damage_warnings.append(
                    _(
                        "Line {line}, {field}: “{old}” came back as “{new}”, as a spreadsheet would make it. "
                        "It stays “{old}”. If the change is meant, use --accept-lost-zeros."
                    ).format(line=line, field=fields[name].verbose_name, old=old, new=sent)
                )
        return new


def _list_changes(reading: Reading, kind: RegisteredKind, line: int, event: RowEvent) -> None:
    reading.mended += 1
    for label, old, new in values.changes_in_words(kind, event):
        if len(reading.changes) < MOST_CHANGES_LISTED:
            reading.changes.append([line, event.row_id, str(label), old, new])
        else:
            reading.unlisted_changes += 1
