"""Lanes. A worker claims the lane, not its rows, and posts from its head in arrival order."""

import time
from collections import deque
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

# Both repeat the conditions of the partial indexes, so that those are used.
# This one steps from lane to lane along the index, so a long lane costs no more than a short one.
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
    SELECT id FROM :table WHERE lane_key = heads.lane_key AND lane_key <> '' AND status = 'error' AND :holds
    ORDER BY lane_key, id LIMIT 1), false), greatest(0, (
    SELECT extract(epoch FROM until - statement_timestamp()) FROM staging_rowwait
    WHERE kind = :kind AND row_id = heads.id))::float8
FROM heads
"""
# One statement, so that a row that is re-posted or arrives in Error meanwhile is seen on one side or the other.
_FRONT = """
SELECT id, CASE WHEN status = 'in_processing' THEN run_id END FROM :table
WHERE lane_key = :lane AND lane_key <> '' AND status IN ('to_be_processed', 'in_processing') AND id < coalesce((
    SELECT id FROM :table WHERE lane_key = :lane AND lane_key <> '' AND status = 'error' AND :holds
    ORDER BY lane_key, id LIMIT 1), 9223372036854775807)
ORDER BY lane_key, id LIMIT :size FOR NO KEY UPDATE
"""


class Lane(NamedTuple):
    key: str
    head_id: int
    run_id: int | None  # whose turn it is: a run's, or with None, that of rows that post on arrival
    is_held: bool
    waits: float  # seconds, for its head's next try


def lanes_of(kind: RegisteredKind) -> list[Lane]:
    """Those with rows to post, longest waiting first."""
    found = db.fetch_by_index(_HEADS, table=kind.table, kind=kind.name, holds=bool(kind.code.errors_hold_lane))
    return sorted(map(Lane._make, found), key=lambda lane: lane.head_id)


def holder_of(kind: RegisteredKind, lane_key: str, row_id: int) -> int | None:
    """The row in Error that this row waits for."""
    if not (kind.code.errors_hold_lane and lane_key):
        return None
    ahead = kind.rows.exclude(lane_key="").filter(lane_key=lane_key, status=RowStatus.ERROR, pk__lt=row_id)
    return ahead.order_by("pk").values_list("pk", flat=True).first()


def strays(kind: RegisteredKind) -> Rows:
    """Rows with no lane yet: from plain SQL, from another manager, or from before the kind had lanes."""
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
    """Takes the lanes in turn, a chunk from each, so that a busy one starves no other."""

    def __init__(self, kind: RegisteredKind, run_id: int | None, *, heeds_waits: bool = True) -> None:
        self._kind, self._run_id, self._heeds_waits = kind, run_id, heeds_waits
        self._round: deque[str] = deque()
        self._size = ChunkSize(kind, MOST_ROWS)

    def takeable(self) -> list[str]:
        ours = [lane for lane in lanes_of(self._kind) if lane.run_id == self._run_id and not lane.is_held]
        if self._heeds_waits and (pauses := [lane.waits for lane in ours if lane.waits]):
            self._come_back_in(min(pauses))
        return [lane.key for lane in ours if not (self._heeds_waits and lane.waits)]

    def post_next(self, side: SideConnection) -> Posted | None:
        """In the caller's transaction, which keeps the lane. None only after a fresh look has found nothing."""
        if done := self._go_round(side):
            return done
        self._round.extend(self._next_round())
        return self._go_round(side)

    def _next_round(self) -> list[str]:
        return self.takeable()

    def _looked_at(self, lane: str, *, has_rows: bool) -> None:
        """The lane's front has been read, under its lock."""

    def _come_back_in(self, seconds: float) -> None:
        """A lane waits that long."""

    def _go_round(self, side: SideConnection) -> Posted | None:
        while self._round:
            if ids := self._claim(self._round.popleft()):
                started = time.monotonic()
                done = post_chunk(self._kind, ids, side, self._run_id)
                self._size.took(done.tried, time.monotonic() - started)
                return done
        return None

    def _claim(self, lane: str) -> list[int]:
        ids: list[int] = []
        with transaction.atomic():
            if is_ours := db.try_lock("staging lane", self._kind.name, lane):
                params = {"lane": lane, "size": self._size.rows, "holds": bool(self._kind.code.errors_hold_lane)}
                front = db.fetch_by_index(_FRONT, table=self._kind.table, **params)
                ids = [row_id for row_id, _ in takewhile(lambda row: row[1] == self._run_id, front)]
            if ids and self._heeds_waits and (waiting := waits.among(self._kind, ids)):
                if ids[0] in waiting:
                    self._come_back_in(waiting[ids[0]])
                ids = list(takewhile(lambda row_id: row_id not in waiting, ids))
            transaction.set_rollback(not ids)  # gives back a lane that has nothing for us
        if is_ours:
            self._looked_at(lane, has_rows=bool(ids))
        return ids
