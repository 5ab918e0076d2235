"""A dry run of posting: which rows would fail, and why."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from itertools import takewhile
from math import inf
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy

from batchjobs.extension import Rate, RateReached
from batchjobs.kit import db
from staging.errors import errorlog
from staging.kinds import RegisteredKind, Rows
from staging.kinds.reasons import RowError
from staging.models import PENDING, Import, RowStatus
from staging.posting.attempt import CHECK_CONSTRAINTS, Results, attempt
from staging.posting.chunk_size import MOST_ROWS
from staging.posting.waits import is_postponed, pause_asked_for

# A dry run for a page waits at most about this long for a kind's rate.
PAGE_SECONDS = 10


class Trial(NamedTuple):
    tried: int
    failures: dict[int, list[RowError]]


def unposted_among(rows: Rows) -> Rows:
    return rows.filter(status__in=[*PENDING, RowStatus.ERROR])


@db.bulk_operation
def dry_run(kind: RegisteredKind, rows: Rows, seconds: float = inf) -> Trial:
    """Post the unposted rows among these for real, in one transaction that is rolled back.

    A kind with a rate waits for its rate, and stops after about `seconds` even if rows are left.
    """
    unposted = unposted_among(rows).order_by("pk")
    failures: dict[int, Sequence[RowError]] = {}
    tried = set(unposted.values_list("pk", flat=True))
    for entry in errorlog.open_entries(kind).exclude(wrong_field="").filter(db.among("row_id", unposted.values("pk"))):
        failures[entry.row_id] = [*failures.get(entry.row_id, ()), RowError(entry.code, entry.message)]
    for source in Import.objects.filter(db.among("pk", unposted.values("source_import_id").distinct())):
        for row_id, errors in kind.code.screen(kind.rows_of(source)).items():
            if row_id in tried:
                failures.setdefault(row_id, list(errors))
    ids, done = sorted(tried - failures.keys()), 0
    for results in _at_its_rate(kind, kind.rate, ids, seconds) if kind.rate else _in_chunks(kind, ids):
        failures |= {pk: _as_reported(errors) for pk, errors in results.items() if errors}
        done += len(results)
    trial = Trial(len(tried) - len(ids) + done, errorlog.naming_lines(kind, dict(sorted(failures.items()))))
    transaction.set_rollback(True)
    return trial


def _in_chunks(kind: RegisteredKind, ids: Sequence[int]) -> Iterator[Results]:
    size = MOST_ROWS if kind.defines("post_many") else min(db.MOST_SAVEPOINTS, kind.fetches or MOST_ROWS)
    done = 0
    while done < len(ids):
        # The rows that `post_many` gets must be of one lane, so a kind with lanes is tried row by row.
        chunk = kind.one_chunk_of(ids[done : done + (1 if kind.has_lanes else size)])
        yield _try(kind, chunk)
        done += len(chunk)


def _at_its_rate(kind: RegisteredKind, rate: Rate, ids: Sequence[int], seconds: float) -> Iterator[Results]:
    """Try the rows one by one, and roll each back at once, so that no lock is held while waiting for the rate."""
    until = time.monotonic() + seconds
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as second, suppress(RateReached):

        def execute(sql: str, /, **params: Any) -> list[Any]:
            second.ensure_connection()
            return db.query_over(second.connection, sql, **params)

        for row_id in takewhile(lambda _: time.monotonic() < until, ids):
            with rate.turn(execute, patience=until - time.monotonic()), transaction.atomic():
                results = _try(kind, [row_id])
                transaction.set_rollback(True)
            rate.pause(execute, pause_asked_for(results))
            yield results


def _try(kind: RegisteredKind, ids: Sequence[int]) -> Results:
    fetches = kind.fetches_for(ids) if kind.fetches else {}
    for fetch in fetches.values():
        fetch.start(kind.fetch_timeout)
    for future in wait([fetch.future for fetch in fetches.values()], kind.fetch_timeout).not_done:
        future.cancel()
    return attempt(kind, ids, mark=_only_check, fetches=fetches)


def _only_check(results: Results) -> None:
    db.execute(CHECK_CONSTRAINTS)


def _as_reported(errors: Sequence[RowError]) -> Sequence[RowError]:
    if not is_postponed(errors):
        return errors
    message = format_lazy(gettext_lazy("It would be tried again later: {reason}"), reason=errors[0].message)
    return [RowError("RETRY", message)]
