"""Finding the row that kills or hangs its worker.

A chunk is recorded before it is posted, and its own transaction deletes the record. If a worker dies, the record stays,
and the rows of its chunk become suspects. They go in much smaller chunks, and at last alone. A row is blamed when it
has died alone `DEATHS_ALONE` times, or, if it posts on arrival, when it has been timed out or aborted alone. Fewer
deaths would not do, since on a bad day workers die by chance again and again.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from itertools import takewhile
from typing import Any, NamedTuple

from django.utils.functional import lazy
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.extension import SideConnection
from batchjobs.kit import db
from batchjobs.kit.language import Words
from batchjobs.kit.text import duration
from staging.conf import setting
from staging.kinds import RegisteredKind
from staging.kinds.reasons import ABORTED, TIMED_OUT, WORKER_CRASHED, RowError
from staging.models import ChunkInFlight, StopCause

# Suspects are posted in chunks this many times smaller than the chunk whose worker died.
SHRINK = 64
DEATHS_ALONE = 5
_lazy_duration = lazy(duration, str)
_OVERLAPPING_CHUNKS = """
SELECT id, first_id, last_id, row_ids, crashed, stop_cause, stop_message FROM staging_chunkinflight
WHERE kind = :kind AND last_id >= :first AND first_id <= :last
"""
_CHUNK_COLUMNS = ("id", "first_id", "last_id", "row_ids", "crashed", "stop_cause", "stop_message")
_RECORD = """
INSERT INTO staging_chunkinflight (worker, kind, first_id, last_id, row_ids, on_arrival)
VALUES (:token, :kind, :first, :last, :listed, :on_arrival) RETURNING id
"""
_FORGET = "DELETE FROM staging_chunkinflight WHERE id = ANY(:ids::bigint[])"


class Chunk(NamedTuple):
    ids: Sequence[int]
    # The ids of the ChunkInFlight records to delete when the chunk is done.
    records: list[int]
    # If this is set, the chunk has one row, which goes to Error with this reason and is not tried again.
    blame: RowError | None = None


def take(kind: RegisteredKind, ids: Sequence[int], side: SideConnection, *, on_arrival: bool) -> Chunk:
    """Choose how many of the locked rows may be posted together, and record that chunk over the second connection."""
    # The test kit has no second connection, and no worker that could die.
    if not side.token:
        return Chunk(ids, [])
    found = db.query(_OVERLAPPING_CHUNKS, kind=kind.name, first=ids[0], last=ids[-1])
    earlier = [ChunkInFlight(**dict(zip(_CHUNK_COLUMNS, record, strict=True))) for record in found]
    died_alone = [record for record in earlier if record.crashed and record.first_id == record.last_id == ids[0]]
    if blame := _blame(died_alone):
        return Chunk(ids[:1], [record.pk for record in died_alone], blame)
    for record in earlier:
        ids = _apart_from(record.ids, ids)
    listed = "" if db.is_range(ids) else ",".join(map(str, ids))
    [(record_id,)] = side.execute(
        _RECORD, token=side.token, kind=kind.name, first=ids[0], last=ids[-1], listed=listed, on_arrival=on_arrival
    )
    return Chunk(ids, [record_id])


def _apart_from(suspects: Collection[int], ids: Sequence[int]) -> Sequence[int]:
    """Return a small chunk if the first row is a suspect, and otherwise the rows before the first suspect."""
    if ids[0] in suspects:
        return ids[: max(len(suspects) // SHRINK, 1)]
    return list(takewhile(lambda row_id: row_id not in suspects, ids))


def _blame(died_alone: list[ChunkInFlight]) -> RowError | None:
    for record in died_alone:
        if record.stop_cause == StopCause.TIMEOUT:
            seconds = setting("ARRIVAL_TIMEOUT_SECONDS")
            return RowError(
                TIMED_OUT, record.stop_message, cause=too_long(timedelta(seconds=seconds)) if seconds else ""
            )
        if record.stop_cause:
            return RowError(ABORTED, record.stop_message, cause=_("Posting this row was aborted."))
    if len(died_alone) >= DEATHS_ALONE:
        return RowError(
            WORKER_CRASHED, _("Posting this row killed the worker each time it was tried. Tell its programmers.")
        )
    return None


def too_long(timeout: timedelta | None) -> Words:
    return format_lazy(
        _("Posting this row took longer than the timeout of {duration}."), duration=_lazy_duration(timeout)
    )


def clear(chunk: Chunk) -> None:
    """Delete the chunk's records. Call it in the chunk's transaction, so that they stay if that does not commit."""
    if chunk.records:
        db.query(_FORGET, ids=db.id_array(chunk.records))


def forget_unfinished(token: str) -> None:
    """Delete the records of a worker that is alive or was stopped on purpose. Its rows are not suspects."""
    ChunkInFlight.objects.filter(worker=token, crashed=False).delete()


def on_worker_lost(token: str, crashed: bool, **kwargs: Any) -> bool:
    """Make suspects of the rows that a crashed worker was posting.

    Return whether there were any, in which case the crash is not held against the worker's task.
    """
    if not crashed:
        forget_unfinished(token)
        return False
    return bool(ChunkInFlight.objects.filter(worker=token, crashed=False).update(crashed=True))


def forget_old() -> None:
    db.query("DELETE FROM staging_chunkinflight WHERE crashed AND at < now() - interval '1 day'")
