"""Telling a client by webhook what became of its rows. One webhook covers many rows, so that a burst is no flood."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.extension import webhooks
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.kit.text import number
from staging.errors import errorlog
from staging.kinds import RegisteredKind
from staging.models import ErrorEntry, Receipt, RowResult, RowStatus

EVENTS = {RowStatus.PROCESSED: "row.processed", RowStatus.ERROR: "row.error"}
ROWS_IN_A_WEBHOOK = 200
_MOST_REASONS_IN_TEXT = 10


def tell(kind: RegisteredKind, status: RowStatus, row_ids: Collection[int]) -> None:
    """Save webhooks for the clients that sent these rows. Call it in the transaction that gave the rows this status."""
    for receiver in webhooks.listening_to(EVENTS[status]) if row_ids else ():
        own = Receipt.objects.filter(client__name=receiver.client, kind=kind.name)
        sent = sorted(db.with_ids(own, sorted(row_ids), "row_id").values_list("row_id", "key"))
        for first in range(0, len(sent), ROWS_IN_A_WEBHOOK):
            for rows in _in_small_bodies(_described(kind, status, dict(sent[first : first + ROWS_IN_A_WEBHOOK]))):
                text, data = _in_words(kind, status, rows), {"kind": kind.name, "rows": rows}
                webhooks.save([receiver], EVENTS[status], text, data, about=_name_of_report(kind, rows))


def _in_small_bodies(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    body: list[dict[str, Any]] = []
    size = 0
    for row in rows:
        if body and size + webhooks.size_of([row]) > webhooks.MOST_DATA_BYTES:
            yield body
            body, size = [], 0
        body.append(row)
        size += webhooks.size_of([row])
    yield body


def _name_of_report(kind: RegisteredKind, rows: list[dict[str, Any]]) -> str:
    """A row that is re-posted and fails again is news, so the number of times that the rows have failed counts too."""
    entries = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), [row["id"] for row in rows], "row_id")
    return json.dumps([kind.name, rows, entries.count()])


def _described(kind: RegisteredKind, status: RowStatus, keys: dict[int, str | None]) -> Iterator[dict[str, Any]]:
    """Yield each row as the HTTP API describes it, together with its idempotency key."""
    reasons, results = defaultdict(list), {}
    if status == RowStatus.ERROR:
        for entry in db.with_ids(errorlog.open_entries(kind), list(keys), "row_id").order_by("pk"):
            reasons[entry.row_id].append(errorlog.for_sender(entry))
    elif kind.has_results:
        kept = db.with_ids(RowResult.objects.filter(kind=kind.name), list(keys), "row_id")
        results = dict(kept.order_by("pk").values_list("row_id", "value"))
    for row_id, key in keys.items():
        result = {"result": results.get(row_id)} if kind.has_results else {}
        yield {"id": row_id, "idempotency_key": key, "status": status.value, "errors": reasons[row_id], **result}


@project_language()
def _in_words(kind: RegisteredKind, status: RowStatus, rows: list[dict[str, Any]]) -> str:
    if status == RowStatus.ERROR:
        words = ngettext("{kind}: {count} row Error", "{kind}: {count} rows Error", len(rows))
    else:
        words = ngettext("{kind}: {count} row Processed", "{kind}: {count} rows Processed", len(rows))
    line = _("Row {row}: {message}")
    reasons = [line.format(row=row["id"], message=reason["message"]) for row in rows for reason in row["errors"]]
    return "\n".join([words.format(kind=kind.label, count=number(len(rows))), *reasons[:_MOST_REASONS_IN_TEXT]])
