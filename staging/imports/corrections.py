"""Mending rows in place from an export that was corrected in a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any
from unicodedata import normalize

from django.core.exceptions import ValidationError

from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.text import storable
from staging import mending
from staging.imports.files import MOST_LISTED, check_total, reading_of
from staging.imports.load import judged_records
from staging.imports.options import ImportOptions, flag_for
from staging.kinds import RegisteredKind, money
from staging.mending.export import ROW_ID_COLUMN, VERSION_COLUMN
from staging.models import Import, Reading, RowEvent
from staging.models.row import is_text
from staging.readers import read_table

MOST_CHANGES_LISTED = 5000


def mend(
    kind: RegisteredKind, source: Import, path: Path, options: ImportOptions, deadline: float, *, by: object
) -> Reading:
    """Lines that cannot be applied are named in the warnings. If none can, the file is refused."""
    if unfit := "group_lines" if options.group_lines else next(iter(options.flags), ""):
        raise Refusal(f"This file is an export, which mends rows. {flag_for(unfit)} does not apply.")
    table = read_table(path, [*kind.columns, VERSION_COLUMN, ROW_ID_COLUMN], options.for_reader(kind, deadline))
    ids = Counter(record[-1] for _, record, _ in table.records())
    kind.take_turns()
    reading, refused = reading_of(table), []
    kept: list[str] = []
    totals: money.Totals = {}
    for line, (*cells, version, row_id), problems in judged_records(kind, table, options.posting_date):
        read = dict(zip(kind.fields, cells, strict=True))
        if kind.has_money and read["amount"] is not None:
            totals = money.add(totals, {read.get("currency") or "": read["amount"]})
        try:
            if row_id is None or ids[row_id] > 1:
                raise ValidationError(f"Its {ROW_ID_COLUMN.name} is missing, or stands on another line too.")
            if problems:
                raise ValidationError([problem.message for problem in problems])
            new = {name: value for name, value in read.items() if name in table.mapping}
            kept += (f"Line {line}: {note}" for note in _keep_what_was_not_changed(kind, row_id, new, options))
            if event := mending.correct(
                kind, row_id, new, by=by, reason=f"From {source}", seen=version or "", source=source
            ):
                _note(reading, kind, line, event)
        except ValidationError as error:
            refused.append(f"Line {line} is refused: {message_of(error)}")
    check_total(totals, options)
    if len(refused) == table.lines:
        raise Refusal(f"This export mends no row. {' '.join(refused[:5])}")
    reading.errors, reading.warnings = len(refused), [*table.warnings, *refused[:MOST_LISTED], *kept[:MOST_LISTED]]
    return reading


def _keep_what_was_not_changed(
    kind: RegisteredKind, row_id: int, new: dict[str, Any], options: ImportOptions
) -> Iterator[str]:
    """Puts the stored text back where only the way through a file has altered it. Yields a warning for lost zeros."""
    texts = [name for name in new if is_text(kind.fields[name])]
    stored = kind.rows.filter(pk=row_id).values("pk", *texts).first() or {}
    for name in texts:
        old, sent = stored.get(name) or "", new[name] or ""
        if old and normalize("NFC", old).split() == sent.split():
            new[name] = old
        elif _has_lost_zeros(old, sent) and not options.accept_lost_zeros:
            new[name] = old
            yield (
                f"the {kind.fields[name].verbose_name} “{old}” came back as “{sent}”, as a spreadsheet would make it. "
                f"It stays “{old}”. If the change is meant, use --accept-lost-zeros."
            )


def _has_lost_zeros(old: str, new: str) -> bool:
    """Such as 00042 and 42, or 7.10 and 7.1."""
    are_numbers = all(re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", text) for text in (old, new))
    return are_numbers and len(new) < len(old) and Decimal(old.replace(",", ".")) == Decimal(new.replace(",", "."))


def _note(reading: Reading, kind: RegisteredKind, line: int, event: RowEvent) -> None:
    reading.mended += 1
    for name, old, new in event.listed_changes:
        if len(reading.changes) < MOST_CHANGES_LISTED:
            label = str(kind.fields[name].verbose_name)
            reading.changes.append([line, event.row_id, label, storable(old, 200), storable(new, 200)])
        else:
            reading.unlisted_changes += 1
