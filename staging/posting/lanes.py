"""Posting rows lane by lane.

A worker claims a whole lane with an advisory lock, and posts its rows in the order they arrived. A lane's *head* is its
first pending row. A lane is *held* if the kind has `errors_hold_lane` and a row before the head is in Error.
"""

import random
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction

from batchjobs.extension import SideConnection
from batchjobs.kit import db
from staging.kinds import RegisteredKind, Rows
from staging.kinds.registered import NO_LANE
from staging.models import RowStatus
from staging.posting import waits
from staging.posting.chunk import Posted, post_chunk
from staging.posting.chunk_size import ChunkSize

MOST_ROWS = 500

# The next two statements repeat the conditions of the partial indexes, so that the planner can use those indexes.
#
# Returns the fields of a `Lane` for every lane with pending rows. It jumps from one lane's head to the next along the
# index, so a long lane costs no more than a short one.
_HEADS = """
WITH RECURSIVE heads AS (
    (SELECT lane_key, id, status, run_id FROM :table
     WHERE lane_key <> '' AND status IN ('to_be_processed', 'in_processing') ORDER BY lane_key, id LIMIT 1)
    UNION ALL
    SELECT following.* FROM heads, LATERAL (
        SELECT lane_key, id, status, run_id FROM :table
        WHERE lane_key <> '' AND status IN ('to_be_processed', 'in_processing') AND lane_key > heads.lane_key
        ORDER BY lane_key, id LIMIT 1) following
)
SELECT lane_key, id, CASE WHEN status = 'in_processing' THEN run_id END, coalesce(id > (
    SELECT id FROM :table WHERE lane_key = heads.lane_key AND lane_key <> '' AND status = 'error' AND :errors_hold_lane
    ORDER BY lane_key, id LIMIT 1), false), greatest(0, (
    SELECT extract(epoch FROM until - statement_timestamp()) FROM staging_rowwait
    WHERE kind = :kind AND row_id = heads.id))::float8
FROM heads
"""
# Locks the first pending rows of one lane, up to any row in Error that holds the lane. It is one statement, so that a
# row that is re-posted or arrives in Error meanwhile is seen either as pending or as in Error, and is never missed.
_FRONT = """
SELECT id, CASE WHEN status = 'in_processing' THEN run_id END FROM :table
WHERE lane_key = :lane AND lane_key <> '' AND status IN ('to_be_processed', 'in_processing') AND id < coalesce((
    SELECT id FROM :table WHERE lane_key = :lane AND lane_key <> '' AND status = 'error' AND :errors_hold_lane
    ORDER BY lane_key, id LIMIT 1), 9223372036854775807)
ORDER BY lane_key, id LIMIT :size FOR NO KEY UPDATE
"""


class Lane(NamedTuple):
    key: str
    head_id: int
    # The run that has taken the head row. It is None if no run has, as with rows that post on arrival.
    run_id: int | None
    is_held: bool
    # The seconds until the head row may be tried again, or 0.
    waits: float


def lanes_of(kind: RegisteredKind) -> list[Lane]:
    """Return the lanes that have rows to post, the lane with the oldest head first."""
    found = db.fetch_by_index(
        _HEADS, table=kind.table, kind=kind.name, errors_hold_lane=bool(kind.code.errors_hold_lane)
    )
    return sorted(map(Lane._make, found), key=lambda lane: lane.head_id)


def holder_of(kind: RegisteredKind, lane_key: str, row_id: int) -> int | None:
    """Return the id of the row in Error that holds up this row's lane, or None."""
    if not (kind.code.errors_hold_lane and lane_key):
        return None
    ahead = kind.rows.exclude(lane_key="").filter(lane_key=lane_key, status=RowStatus.ERROR, pk__lt=row_id)
    return ahead.order_by("pk").values_list("pk", flat=True).first()


def strays(kind: RegisteredKind) -> Rows:
    """Return the rows that have no lane yet.

    They were inserted by plain SQL, through another model manager, or before the kind had lanes.
    """
    return kind.rows.filter(status=RowStatus.TO_BE_PROCESSED, lane_key="")


@transaction.atomic
def give_strays_lanes(kind: RegisteredKind) -> None:
    with db.indexes_preferred():
        rows = list(strays(kind).order_by("pk").select_for_update(no_key=True))
    for row in rows:
        row.lane_key = NO_LANE
        with suppress(ValidationError), transaction.atomic():
            row.lane_key = kind.lane_key(row)
    if rows:
        kind.rows.bulk_update(rows, ["lane_key"], batch_size=1000)
        kind.wake_lanes({row.lane_key for row in rows})


class LaneRounds:
    """Takes the lanes in turn and posts one chunk from each, so that a busy lane starves no other."""

    def __init__(self, kind: RegisteredKind, run_id: int | None, *, heeds_waits: bool = True) -> None:
        self._kind, self._run_id, self._heeds_waits = kind, run_id, heeds_waits
        self._round: deque[str] = deque()
        self._size = ChunkSize(kind, MOST_ROWS)

    def takeable(self) -> list[str]:
        return [lane.key for lane in self._takeable_lanes()]

    def _takeable_lanes(self) -> list[Lane]:
        ours = [lane for lane in lanes_of(self._kind) if lane.run_id == self._run_id and not lane.is_held]
        if self._heeds_waits and (pauses := [lane.waits for lane in ours if lane.waits]):
            self._come_back_in(min(pauses))
        return [lane for lane in ours if not (self._heeds_waits and lane.waits)]

    def post_next(self, side: SideConnection) -> Posted | None:
        """Post a chunk of the next lane that has one. Return None only if a fresh look at the lanes finds nothing.

        It runs in the caller's transaction, which holds the lane's lock until it ends.
        """
        if done := self._go_round(side):
            return done
        self._round.extend(self._next_round())
        return self._go_round(side)

    def next_to_fetch(self, number: int, besides: Collection[int]) -> dict[int, object]:
        """Only a lane's first row is fetched for, so that the calls of a lane keep its order too."""
        heads = [lane for lane in self._takeable_lanes() if lane.head_id not in besides]
        # Another worker may have reserved the oldest lanes, so each takes its own choice of them.
        return {lane.head_id: lane.key for lane in (random.sample(heads, number) if len(heads) > number else heads)}

    def still_to_fetch(self, ids: list[int]) -> list[int]:
        return sorted({lane.head_id for lane in self._takeable_lanes()}.intersection(ids))

    def lock_fetched(self, rows: Mapping[int, object]) -> list[int]:
        return [row_id for row_id, lane in rows.items() if self._claim(str(lane))[:1] == [row_id]]

    def _next_round(self) -> list[str]:
        return self.takeable()

    def _looked_at(self, lane: str, *, has_rows: bool) -> None:
        """Tell a subclass that the lane's first rows have been read under the lane's lock."""

    def _come_back_in(self, seconds: float) -> None:
        """Tell a subclass that a lane can go on after this many seconds."""

    def _go_round(self, side: SideConnection) -> Posted | None:
        while self._round:
            if ids := self._claim(self._round.popleft()):
                started = time.monotonic()
                done = post_chunk(self._kind, ids, side, self._run_id)
                self._size.took(done.tried, time.monotonic() - started)
                return done
        return None

    def _own_rows_at(self, front: list[tuple[int, int | None]]) -> list[int]:
        """Return the ids of a lane's first rows, up to the first row whose run differs from this object's."""
        ids = []
        for row_id, run_id in front:
            if run_id != self._run_id:
                break
            ids.append(row_id)
        return ids

    def _claim(self, lane: str) -> list[int]:
        """Lock the lane and its first rows, and return the ids of those that can be posted now."""
        ids: list[int] = []
        with transaction.atomic():
            if has_lock := db.try_lock("staging lane", self._kind.name, lane):
                params = {
                    "lane": lane,
                    "size": self._size.rows,
                    "errors_hold_lane": bool(self._kind.code.errors_hold_lane),
                }
                front = db.fetch_by_index(_FRONT, table=self._kind.table, **params)
                ids = self._own_rows_at(front)
            if ids and self._heeds_waits and (waiting := waits.among(self._kind, ids)):
                if ids[0] in waiting:
                    self._come_back_in(waiting[ids[0]])
                ids = list(takewhile(lambda row_id: row_id not in waiting, ids))
            # If the lane has nothing to post, rolling back to the savepoint releases its lock.
            transaction.set_rollback(not ids)
        if has_lock:
            self._looked_at(lane, has_rows=bool(ids))
        return ids
