"""Staging rows that a client sent: all of them, or none."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from hashlib import blake2b
from typing import Any, NamedTuple

from django.db.models import QuerySet

from batchjobs.kit import db, scopes
from batchjobs.kit.language import Words
from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import storable
from batchjobs.models import Client
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, RegisteredKind, values
from staging.kinds.reasons import RowError, invalid_value
from staging.models import Receipt, RowStatus
from staging.posting import senders
from staging.readers import Problem

# Inserts a receipt for each row, and returns the ids of the rows whose idempotency key is new. It inserts in key order,
# because two requests that inserted the same keys in different orders would deadlock.
_TAKE_KEYS = """
INSERT INTO staging_receipt (client_id, kind, key, digest, row_id)
SELECT :client_id, :kind, *
FROM unnest(:keys::text[], :digests::text[], :ids::bigint[]) AS sent(key, digest, row_id)
ORDER BY key, row_id
ON CONFLICT (client_id, kind, key) DO NOTHING RETURNING row_id
"""


class Message(NamedTuple):
    key: str | None
    values: Mapping[str, Any]


class Answer(NamedTuple):
    id: int
    status: str
    replayed: bool


def fault(row: int, field: str, message: Words, line: int | None = None) -> dict[str, Any]:
    """Return one item for the `errors` of a refusal."""
    about = {"row": row} | ({"line": line} if line else {})
    return about | {"field": storable(field, 100), "message": storable(str(message).removeprefix("Value error, "))}


def build_row(kind: RegisteredKind, sent: Mapping[str, Any]) -> tuple[Any, list[Problem]]:
    """Return an unsaved row and the problems with its values. A row with any problem is staged in Error."""
    stored, problems = values.judged(kind.fields, sent)
    if kind.has_currency:
        stored["currency"] = (stored["currency"] or kind.default_currency).upper()
    problems += values.currency_problems(kind, stored)
    return kind.model(**stored), problems


@db.operation
def receive(kind: RegisteredKind, client: Client, messages: Sequence[Message]) -> list[Answer]:
    """Stage the rows and return an answer for each.

    A row whose key was used before is answered with the earlier row.
    """
    built = [build_row(kind, message.values) for message in messages]
    rows = [row for row, _ in built]
    _refuse_other_companies(kind, client, rows)
    kind.admit(rows)
    ids, digests = db.reserve_ids(kind.model, len(rows)), [_digest(message.values) for message in messages]
    keys = [message.key for message in messages]
    # If another request is inserting the same keys, this one waits here until that commits, and then finds its
    # receipts.
    new = {
        row_id
        for (row_id,) in db.query(_TAKE_KEYS, client_id=client.pk, kind=kind.name, keys=keys, digests=digests, ids=ids)
    }
    reasons = {
        pk: [invalid_value(*p) for p in problems] for pk, (_, problems) in zip(ids, built, strict=True) if pk in new
    }
    if isinstance(kind, RegisteredDocumentKind):
        _store_lines(
            kind, {pk: each.values["lines"] for pk, each in zip(ids, messages, strict=True) if pk in new}, reasons
        )
    for row, row_id in zip(rows, ids, strict=True):
        row.pk, row.status = row_id, RowStatus.ERROR if reasons.get(row_id) else RowStatus.TO_BE_PROCESSED
    # A plain QuerySet is used because the model's own `bulk_create` would call `admit` a second time.
    QuerySet(kind.model).bulk_create([row for row in rows if row.pk in new])
    if failed := {row_id: errors for row_id, errors in reasons.items() if errors}:
        errorlog.log(kind, failed)
        senders.tell(kind, RowStatus.ERROR, failed)
    answers = [Answer(row.pk, row.status, replayed=False) for row in rows]
    if repeats := [index for index, row_id in enumerate(ids) if row_id not in new]:
        receipts = {
            r.key: r for r in Receipt.objects.filter(client=client, kind=kind.name, key__in=[keys[i] for i in repeats])
        }
        statuses = dict(kind.rows.filter(pk__in=[r.row_id for r in receipts.values()]).values_list("pk", "status"))
        for index in repeats:
            first = receipts[keys[index]]
            if first.digest != digests[index]:
                message = f"The key “{keys[index]}” has been used for a row with other content."
                raise Refusal(message, code="conflict", faults=[fault(index, "idempotency_key", message)])
            answers[index] = Answer(first.row_id, statuses[first.row_id], replayed=True)
    return answers


def _refuse_other_companies(kind: RegisteredKind, client: Client, rows: list[Any]) -> None:
    for index, row in enumerate(rows if kind.scope_field else ()):
        if not client.actor.may_see([getattr(row, kind.scope_field) or scopes.UNKNOWN]):
            message = "This token may not be used for that company."
            raise Refusal(f"Row {index}: {message}", code="forbidden", faults=[fault(index, kind.scope_field, message)])


def _store_lines(kind: RegisteredDocumentKind, sent: dict[int, Any], reasons: dict[int, list[RowError]]) -> None:
    """Insert the documents' lines, and add the lines' problems to `reasons`.

    The lines go in before their headers, whose status depends on them. Django checks foreign keys only at the commit.
    """
    built = []
    for row_id, lines in sent.items():
        for number, line in enumerate(lines, start=1):
            by_column = {name: line.get(field.name) for name, field in kind.line_fields.items()}
            stored, problems = values.judged(kind.line_fields, by_column)
            built.append((row_id, kind.new_line(row_id, stored, number), problems))
    kind.lines.bulk_create([line for _, line, _ in built], batch_size=1000)
    for row_id, line, problems in built:
        reasons[row_id] += (invalid_value(*problem, line.pk) for problem in problems)


def _digest(sent: Mapping[str, Any]) -> str:
    """Return a digest of a row's content.

    It treats 5 as 5.0 and a null as an omitted key, and ignores the keys' order.
    """
    content = sorted((name, _spelling(value)) for name, value in sent.items() if value is not None and value != "")
    return blake2b(ascii(content).encode(), digest_size=16).hexdigest()


def _spelling(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_digest, value))
    return str(value.normalize() + 0 if isinstance(value, Decimal) else value)
