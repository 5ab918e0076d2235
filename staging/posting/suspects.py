"""Finding the row that kills its worker.

A chunk is recorded before it is posted. If we hold rows that another record names, that chunk's worker is gone, and
the rows are suspects: they go in much smaller chunks, and at last alone. A row that has twice died alone is to blame.
Once would not do, since workers are also killed by chance.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from batchjobs import db
from batchjobs.engine.side import SideConnection
from staging.kinds import RegisteredKind
from staging.models import ChunkInFlight

SHRINK = 64
DEATHS_ALONE = 2

_EARLIER = """
SELECT id, first_id, last_id, row_ids, crashed FROM staging_chunkinflight
WHERE kind = %s AND last_id >= %s AND first_id <= %s
"""
_RECORD = """
INSERT INTO staging_chunkinflight (worker, kind, first_id, last_id, row_ids) VALUES (%s, %s, %s, %s, %s) RETURNING id
"""
_FORGET = "DELETE FROM staging_chunkinflight WHERE id = ANY(%s::bigint[])"


class Chunk(NamedTuple):
    ids: Sequence[int]
    is_killer: bool
    records: list[int]


def take(kind: RegisteredKind, ids: Sequence[int], side: SideConnection) -> Chunk:
    """Of the locked rows, the first so many that may be posted together."""
    if not side.token:  # the test kit has no second connection, and no worker to lose
        return Chunk(ids, False, [])
    size, deaths_alone = len(ids), []
    for record_id, first_id, last_id, listed, crashed in db.query(_EARLIER, [kind.name, ids[0], ids[-1]]):
        suspects = set(map(int, listed.split(","))) if listed else range(first_id, last_id + 1)
        if ids[0] in suspects:
            size = min(size, max(len(suspects) // SHRINK, 1))
            deaths_alone += [record_id] * (crashed and len(suspects) == 1)
        else:
            size = next((index for index, row_id in enumerate(ids[:size]) if row_id in suspects), size)
    ids = ids[:size]
    if len(deaths_alone) >= DEATHS_ALONE:
        return Chunk(ids, True, deaths_alone)
    listed = "" if ids[-1] - ids[0] + 1 == len(ids) else ",".join(map(str, ids))
    return Chunk(ids, False, [side.execute(_RECORD, [side.token, kind.name, ids[0], ids[-1], listed])[0][0]])


def clear(chunk: Chunk) -> None:
    """In the chunk's transaction."""
    if chunk.records:
        db.query(_FORGET, [db.id_array(chunk.records)])


def forget_unfinished(token: str) -> None:
    """The worker is alive or was stopped, so the chunks that it left are no sign of anything."""
    ChunkInFlight.objects.filter(worker=token, crashed=False).delete()


def on_worker_lost(token: str, crashed: bool, **kwargs: Any) -> bool:
    """A death during a chunk is laid to its rows, and not to the task."""
    if not crashed:
        forget_unfinished(token)
        return False
    return bool(ChunkInFlight.objects.filter(worker=token, crashed=False).update(crashed=True))


def forget_old() -> None:
    db.query("DELETE FROM staging_chunkinflight WHERE crashed AND at < now() - interval '1 day'")
