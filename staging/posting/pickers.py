"""How a run's worker finds its next chunk."""

import math
import time

from django.db import transaction

from batchjobs.extension import HandBack, SideConnection
from batchjobs.kit import db
from batchjobs.models import TaskRun
from staging.kinds import RegisteredKind, Rows
from staging.posting import waits
from staging.posting.backlog import WORKER_TASK, Slice, give_back, rows_of_run
from staging.posting.chunk import Posted, post_chunk
from staging.posting.chunk_size import ChunkSize
from staging.posting.lanes import LaneRounds, lanes_of

# Near the end the rest is shared out, but not in pieces that take less than this.
_SHORTEST_SECONDS = 0.06
_SECONDS_PER_WORKER_AHEAD, _LONGEST_PATIENCE = 0.15, 30


class TopPicker:
    """Takes the next unlocked rows of a slice, until none is left."""

    def __init__(
        self, kind: RegisteredKind, run_id: int, part: Slice, threads: int, most_rows: int, *, heeds_waits: bool
    ) -> None:
        self._kind, self._run_id, self._last_id, self._heeds_waits = kind, run_id, part.last_id, heeds_waits
        self._left = rows_of_run(kind, run_id).filter(pk__lte=part.last_id).order_by("pk").values("pk")
        self._rows = self._left.filter(waits.is_due(kind)) if heeds_waits else self._left
        self._floor = self._cursor = part.first_id  # the cursor steps over the dead index entries of what is done
        self._share_per_id = part.rows / (part.last_id - part.first_id + 1) / threads
        self._size = ChunkSize(kind, most_rows)

    def post_next(self, side: SideConnection) -> Posted | None:
        started = time.monotonic()
        if self._size.per_row is not None and self._share() < 2 * self._size.rows:  # see how far the others have come
            self._cursor = next(iter(self._lock(1)), self._last_id + 1)
        ids = self._lock(min(self._size.rows, self._share()))
        if ids and self._heeds_waits and (waiting := waits.among(self._kind, ids)):
            ids = [row_id for row_id in ids if row_id not in waiting]
        if not ids:
            return None
        done = post_chunk(self._kind, ids, side, self._run_id)
        self._cursor = done.last_id + 1
        self._size.took(done.tried, time.monotonic() - started)
        return done

    def has_rows_left(self) -> bool:
        """Read without locks: a locked row may yet be rolled back, and must not be left behind."""
        first = db.fetch_by_index(":rows LIMIT 1", rows=self._left.filter(pk__gte=self._floor))
        self._floor = self._cursor = first[0][0] if first else self._floor
        return bool(first)

    def hand_back_if_all_wait(self) -> None:
        if self._heeds_waits and not db.fetch_by_index(":rows LIMIT 1", rows=self._rows.filter(pk__gte=self._floor)):
            _hand_back_until_due(self._kind, self._left.filter(pk__gte=self._floor))

    def _lock(self, number: int) -> list[int]:
        if self._cursor > self._last_id:
            return []
        unlocked = self._rows.filter(pk__gte=self._cursor).select_for_update(skip_locked=True, no_key=True)
        return [pk for (pk,) in db.fetch_by_index(":rows", rows=unlocked[:number])]

    def _share(self) -> int:
        """One thread's part of the rest. Until it is known how long a row takes, half of that."""
        share = (self._last_id - self._cursor + 1) * self._share_per_id
        if self._size.per_row is None:
            return max(int(share / 2), 1)
        return max(math.ceil(share), self._size.rows_in(max(_SHORTEST_SECONDS, self._size.fixed)), 1)


class LanePicker(LaneRounds):
    """Takes the run's rows lane by lane."""

    def __init__(self, kind: RegisteredKind, run_id: int, *, heeds_waits: bool) -> None:
        super().__init__(kind, run_id, heeds_waits=heeds_waits)
        self._rows = rows_of_run(kind, run_id)

    def post_next(self, side: SideConnection) -> Posted | None:
        if done := super().post_next(side):
            self._kind.wake_lanes()  # later arrivals may have been waiting behind these
        return done

    @transaction.atomic
    def has_rows_left(self) -> bool:
        """Rows behind one in Error, or one that no run has taken, wait for it outside this run."""
        if stuck := [lane.key for lane in lanes_of(self._kind) if lane.is_held or lane.run_id is None]:
            self._kind.take_turns()
            if (behind := self._rows.filter(db.among("lane_key", stuck))).exists():
                give_back(self._kind, behind)
        return self._rows.exists()

    def hand_back_if_all_wait(self) -> None:
        """If our rows all wait behind another run's, that run may be waiting for this very thread."""
        lanes = [lane for lane in lanes_of(self._kind) if lane.run_id and not lane.is_held]
        turns, ours = {lane.run_id or 0 for lane in lanes}, [lane for lane in lanes if lane.run_id == self._run_id]
        if self._heeds_waits and ours and all(lane.waits for lane in ours):
            _hand_back_until_due(self._kind, self._rows.filter(pk__in=[lane.head_id for lane in ours]).values("pk"))
        if self._run_id not in turns and self._rows.exists():  # the last may have been posted just now
            raise HandBack("Its rows wait in their lanes behind those of another run.", delay=self._patience(turns))

    def _patience(self, turns: set[int]) -> float:
        """The further back in the line, the longer. If all looked equally often, they would crowd out the first."""
        earlier = TaskRun.objects.filter(run_id__gte=min(turns, default=self._run_id), run_id__lt=self._run_id)
        ahead = earlier.filter(family_status="", name=WORKER_TASK, params__kind=self._kind.name).count()
        return min(max(ahead, 2) * _SECONDS_PER_WORKER_AHEAD, _LONGEST_PATIENCE)


def _hand_back_until_due(kind: RegisteredKind, ids: Rows) -> None:
    with transaction.atomic(), db.indexes_preferred():
        first = waits.of(kind).filter(db.among("row_id", ids)).order_by("until").first()
    if first and (seconds := (first.until - db.now()).total_seconds()) > 0:
        raise HandBack(f"Its {kind.noun}s wait for another try. The next failed with: {first.cause}", delay=seconds)
