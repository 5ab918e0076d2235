"""A dry run of posting: which rows would fail, and why."""

from typing import NamedTuple

from django.db import transaction

from batchjobs.kit import db
from staging.errors import errorlog
from staging.kinds import RegisteredKind, Rows
from staging.kinds.reasons import RowError
from staging.models import PENDING, Import, RowStatus
from staging.posting.attempt import MOST_SAVEPOINTS, attempt
from staging.posting.chunk_size import MOST_ROWS


class Trial(NamedTuple):
    tried: int
    failures: dict[int, list[RowError]]


def unposted_among(rows: Rows) -> Rows:
    return rows.filter(status__in=[*PENDING, RowStatus.ERROR])


@db.bulk_operation
def dry_run(kind: RegisteredKind, rows: Rows) -> Trial:
    """Posts the unposted rows among these for real, in one transaction that is rolled back."""
    unposted = unposted_among(rows).order_by("pk")
    failures: dict[int, list[RowError]] = {}
    tried = set(unposted.values_list("pk", flat=True))
    for entry in errorlog.open_entries(kind).exclude(wrong_field="").filter(db.among("row_id", unposted.values("pk"))):
        failures.setdefault(entry.row_id, []).append(RowError(entry.code, entry.message))
    for source in Import.objects.filter(db.among("pk", unposted.values("source_import_id").distinct())):
        for row_id, errors in kind.code.screen(kind.rows_of(source)).items():
            if row_id in tried:
                failures.setdefault(row_id, list(errors))
    size = MOST_ROWS if kind.defines("post_many") else MOST_SAVEPOINTS
    if kind.has_lanes:  # a set must be of one lane
        size = 1
    ids = sorted(tried - failures.keys())
    done = 0
    while done < len(ids):
        chunk = kind.one_chunk_of(ids[done : done + size])
        results = attempt(kind, chunk, mark=lambda results: None)
        failures |= {pk: list(errors) for pk, errors in results.items() if errors}
        done += len(chunk)
    trial = Trial(len(tried), errorlog.naming_lines(kind, dict(sorted(failures.items()))))
    transaction.set_rollback(True)
    return trial
