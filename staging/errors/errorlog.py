"""Writing and reading the reasons why rows are in Error.

A caller that writes must hold the rows' locks, or be the transaction that created the rows.
"""

import json
from itertools import islice

from django.db.models import Count, QuerySet
from django.utils.functional import Promise

from batchjobs.kit import db
from batchjobs.kit.language import Words, project_language, untranslated
from batchjobs.kit.text import TRACEBACK_LIMIT, storable
from staging.kinds import RegisteredKind, Rows
from staging.kinds.reasons import RowError, Verdicts
from staging.models import ErrorEntry, RowEvent
from staging.readers import on_line

_BATCH = 5000
# Inserts error entries from a JSON array, whose elements `log` builds in the order of the columns here. If the kind has
# subscribers, it also inserts a notice for them. This takes one round trip, where COPY would take three.
_LOG = """
WITH notice AS (
    INSERT INTO staging_errornotice (kind, rows) SELECT :kind::text, :rows::int
    WHERE :rows::int > 0 AND EXISTS (SELECT FROM staging_subscription WHERE kind = :kind::text))
INSERT INTO staging_errorentry
    (kind, run_id, row_id, code, message, cause, wrong_field, cell, traceback, line_id, line, company, english_cause)
SELECT :kind::text, :run::bigint, (e->>0)::bigint, e->>1, e->>2, e->>3, e->>4, e->>5, e->>6,
       (e->>7)::bigint, (e->>8)::int, e->>9, e->>10
FROM jsonb_array_elements(:entries::jsonb) e
"""

_REJECT = """
UPDATE :table SET status = 'error' WHERE id = ANY(:ids::bigint[]) AND status = 'to_be_processed' RETURNING id
"""


def open_entries(kind: RegisteredKind) -> QuerySet[ErrorEntry]:
    return ErrorEntry.objects.filter(kind=kind.name, resolved_at=None)


def for_sender(entry: ErrorEntry) -> dict[str, object]:
    return {"code": entry.code, "message": entry.message, **({"line": entry.line} if entry.line else {})}


def versions(kind: RegisteredKind, ids: list[int]) -> dict[int, str]:
    """Return a version text for each row, which changes whenever the row is corrected."""
    events = RowEvent.objects.filter(kind=kind.name, row_id__in=ids, action="corrected")
    corrections = dict(events.values_list("row_id").annotate(number=Count("*")))
    return {row_id: f"{kind} {corrections.get(row_id, 0)}" for row_id in ids}


def corrections_since(kind: RegisteredKind, row_id: int, version: str) -> QuerySet[RowEvent]:
    """Return the corrections of the row that were made after `versions` gave this text for it."""
    earlier = version.rpartition(" ")[2]
    events = RowEvent.objects.filter(kind=kind.name, row_id=row_id, action="corrected").order_by("pk")
    return events[int(earlier) if earlier.isdecimal() and len(earlier) < 10 else 0 :]


def log(kind: RegisteredKind, verdicts: Verdicts, run_id: int | None = None) -> None:
    numbers, companies = _line_numbers(kind, verdicts), kind.company_of_each(verdicts)
    reasons = ((row_id, error) for row_id, errors in verdicts.items() for error in errors)
    unreported = len(verdicts)
    while batch := list(islice(reasons, _BATCH)):
        entries = [
            [
                row_id,
                storable(str(error.code), 60),
                storable(message),
                storable(cause),
                error.wrong_field,
                storable(error.cell),
                storable(error.traceback, TRACEBACK_LIMIT),
                error.line_id,
                numbers.get(error.line_id or 0),
                companies.get(row_id),
                "" if english_cause == cause else storable(english_cause),
            ]
            for (row_id, error), message, cause, english_cause in zip(batch, *_texts(batch, numbers), strict=True)
        ]
        text = json.dumps(entries, ensure_ascii=False)
        db.query(_LOG, kind=kind.name, run=run_id, entries=text, rows=unreported)
        unreported = 0


def _texts(batch: list[tuple[int, RowError]], numbers: dict[int, int]) -> tuple[list[str], list[str], list[str]]:
    """Return the errors' messages and causes in the project's language, and their causes in English."""
    errors = [error for _row_id, error in batch]
    messages = [error.message for error in errors]
    # Asking whether a lazy text is empty would translate it.
    causes = [one.cause if isinstance(one.cause, Promise) or one.cause else one.message for one in errors]
    with project_language():
        said = _resolved([*messages, *causes])
        with_lines = [_with_line(one, said[id(text)], numbers) for one, text in zip(errors, messages, strict=True)]
    with untranslated():
        english = _resolved(causes)
    return with_lines, [said[id(cause)] for cause in causes], [english[id(cause)] for cause in causes]


def _resolved(texts: list[Words]) -> dict[int, str]:
    """Map each text's `id` to its words, so that a lazy text which many errors share is translated once."""
    return {key: str(text) for key, text in {id(text): text for text in texts}.items()}


def naming_lines(kind: RegisteredKind, verdicts: Verdicts) -> dict[int, list[RowError]]:
    """Return the reasons as the log would word them, with the line's number before a message about a line."""
    numbers = _line_numbers(kind, verdicts)
    return {
        pk: [RowError(each.code, _with_line(each, str(each.message), numbers)) for each in errors]
        for pk, errors in verdicts.items()
    }


def _line_numbers(kind: RegisteredKind, verdicts: Verdicts) -> dict[int, int]:
    ids = {error.line_id for errors in verdicts.values() for error in errors if error.line_id}
    return kind.line_numbers(ids) if ids else {}


def _with_line(error: RowError, message: str, numbers: dict[int, int]) -> str:
    return on_line(numbers[error.line_id], message) if error.line_id in numbers else message


def failing(rows: Rows, entries: QuerySet[ErrorEntry]) -> Rows:
    """Return those of the rows that these entries are about."""
    return rows.filter(db.among("pk", entries.values("row_id")))


def screen(kind: RegisteredKind, rows: Rows) -> int:
    """Run the kind's `screen` on one import's rows, and put the rejected rows in Error if they are To be processed.

    Return the number of rows that were put in Error.
    """
    if not (verdicts := kind.code.screen(rows)):
        return 0
    if rejected := db.fetch(_REJECT, table=kind.table, ids=db.id_array(sorted(verdicts))):
        log(kind, {row_id: verdicts[row_id] for (row_id,) in rejected})
    return len(rejected)
