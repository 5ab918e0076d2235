"""Mending rows in place from an export that was corrected in a spreadsheet."""

from collections import Counter
from pathlib import Path

from django.core.exceptions import ValidationError

from staging import money
from staging.intake.files import MOST_LISTED, ROW_ID_COLUMN, VERSION_COLUMN, FileRefused, Reading, check_total
from staging.intake.load import judged_records
from staging.intake.options import ImportOptions
from staging.kinds import RegisteredKind
from staging.operations.rows import correct
from staging.posting.backlog import take_turns
from staging.readers import Refusal, read_table


def mend(kind: RegisteredKind, path: Path, options: ImportOptions, *, by: object, reason: str) -> Reading:
    """Lines that cannot be applied are named in the warnings. If none can, the file is refused."""
    if unfit := [*options.flags, *["group_lines"] * options.group_lines]:
        raise FileRefused(f"This file is an export, which mends rows. --{unfit[0].replace('_', '-')} does not apply.")
    try:
        table = read_table(path, [*kind.columns, VERSION_COLUMN, ROW_ID_COLUMN], options.for_reader(kind))
        ids = Counter(record[-1] for _, record, _ in table.records())
    except Refusal as refusal:
        raise FileRefused(str(refusal), refusal.headers) from None
    take_turns(kind)
    reading, refused = Reading.of(table), []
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
            reading.mended += correct(kind, row_id, new, by=by, reason=reason, seen=version or "")
        except ValidationError as error:
            refused.append(f"Line {line} is refused: {' '.join(error.messages)}")
    check_total(totals, options, table)
    if len(refused) == table.lines:
        raise FileRefused(f"This export mends no row. {' '.join(refused[:5])}", table.headers)
    reading.errors, reading.warnings = len(refused), [*table.warnings, *refused[:MOST_LISTED]]
    return reading
