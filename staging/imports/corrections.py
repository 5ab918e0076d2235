"""Mending rows in place from an export that was corrected in a spreadsheet."""

from collections import Counter
from pathlib import Path

from django.core.exceptions import ValidationError

from batchjobs.kit.refusals import Refusal, message_of
from staging.imports.files import MOST_LISTED, check_total, reading_of
from staging.imports.load import judged_records
from staging.imports.options import ImportOptions, flag_for
from staging.kinds import RegisteredKind, money
from staging.mending import correct
from staging.mending.export import ROW_ID_COLUMN, VERSION_COLUMN
from staging.models import Reading
from staging.readers import read_table


def mend(kind: RegisteredKind, path: Path, options: ImportOptions, *, by: object, reason: str) -> Reading:
    """Lines that cannot be applied are named in the warnings. If none can, the file is refused."""
    if unfit := "group_lines" if options.group_lines else next(iter(options.flags), ""):
        raise Refusal(f"This file is an export, which mends rows. {flag_for(unfit)} does not apply.")
    table = read_table(path, [*kind.columns, VERSION_COLUMN, ROW_ID_COLUMN], options.for_reader(kind))
    ids = Counter(record[-1] for _, record, _ in table.records())
    kind.take_turns()
    reading, refused = reading_of(table), []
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
            refused.append(f"Line {line} is refused: {message_of(error)}")
    check_total(totals, options)
    if len(refused) == table.lines:
        raise Refusal(f"This export mends no row. {' '.join(refused[:5])}")
    reading.errors, reading.warnings = len(refused), [*table.warnings, *refused[:MOST_LISTED]]
    return reading
