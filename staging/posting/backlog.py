"""A run's share of a kind's rows: taking it, picking from it, and giving back what is left."""

import math
import time
from typing import Any

from batchjobs import db
from batchjobs.engine.context import HandBack
from batchjobs.engine.side import SideConnection
from batchjobs.models import Run
from staging.kinds import RegisteredKind, Rows, kinds
from staging.models import RowStatus
from staging.posting.chunk import ChunkSize, Posted, post_chunk
from staging.posting.lanes import LaneRounds, give_strays_lanes, lanes_of

WORKER_TASK = "staging.post_rows"
# Near the end the rest is shared out, but not in pieces that take less than this.
_SHORTEST_SECONDS = 0.06


def rows_of_run(kind: RegisteredKind, run_id: int) -> Rows:
    return kind.rows.filter(status=RowStatus.IN_PROCESSING, run_id=run_id)


def take_turns(kind: RegisteredKind) -> None:
    """Snapshots and other changes to many rows of a kind go one at a time, so they cannot deadlock."""
    db.lock("staging rows", kind.name)


def snapshot(kind: RegisteredKind, rows: Rows, run_id: int) -> tuple[int, int, int]:
    """Returns how many rows the run took, and bounds for their ids. `rows` must filter on its own columns only."""
    take_turns(kind)
    if kind.has_lanes:
        give_strays_lanes(kind)
        rows = rows.exclude(lane_key="")
    waiting = db.literal_sql(rows.filter(status=RowStatus.TO_BE_PROCESSED).values("pk"))
    # The status is tested in the update's own WHERE, which is checked again after a wait for a row's lock.
    statement = f"""
        WITH taken AS (
            UPDATE {kind.table} SET status = 'in_processing', run_id = %s
            WHERE {waiting.split(" WHERE ", 1)[1]} RETURNING id)
        SELECT count(*), min(id), max(id) FROM taken
    """
    with db.indexes_preferred():
        taken, first_id, last_id = db.fetch(statement, [run_id])[0]
    return taken, first_id, last_id


def give_back(kind: RegisteredKind, rows: Rows) -> int:
    with db.indexes_preferred():
        returned = rows.update(status=RowStatus.TO_BE_PROCESSED, run_id=None)
    kind.wake_lanes()
    return returned


def on_run_finishing(run: Run, **kwargs: Any) -> None:
    """However a run ends, it strands no row In processing."""
    for name in run.tasks.filter(name=WORKER_TASK).values_list("params__kind", flat=True).distinct():
        if name in kinds:
            give_back(kinds[name], rows_of_run(kinds[name], run.pk))


class TopPicker:
    """Takes the next unlocked rows of a slice, until none is left."""

    def __init__(self, kind: RegisteredKind, run_id: int, first_id: int, last_id: int, rows: int, threads: int) -> None:
        self._kind, self._run_id, self._last_id = kind, run_id, last_id
        self._rows = rows_of_run(kind, run_id).filter(pk__lte=last_id).order_by("pk").values_list("pk", flat=True)
        self._floor = self._cursor = first_id  # the cursor steps over the dead index entries of what is done
        self._share_per_id = rows / (last_id - first_id + 1) / threads
        self._size = ChunkSize(kind)

    def post_next(self, side: SideConnection) -> Posted | None:
        started = time.monotonic()
        with db.indexes_preferred():
            if self._size.rate and self._share() < 2 * self._size.rows:  # see how far the others have come
                self._cursor = next(iter(self._lock(1)), self._last_id + 1)
            ids = self._lock(min(self._size.rows, self._share()))
        if not ids:
            return None
        done = post_chunk(self._kind, ids, side, self._run_id)
        self._cursor = done.last_id + 1
        self._size.took(done.posted + done.failed, time.monotonic() - started)
        return done

    def _lock(self, number: int) -> list[int]:
        if self._cursor > self._last_id:
            return []
        return list(self._rows.filter(pk__gte=self._cursor).select_for_update(skip_locked=True, no_key=True)[:number])

    def _share(self) -> int:
        """One thread's part of the rest. Until it is known how long a row takes, half of that."""
        share = (self._last_id - self._cursor + 1) * self._share_per_id
        return math.ceil(max(share, self._size.rate * _SHORTEST_SECONDS) if self._size.rate else share // 2) or 1

    def has_rows_left(self) -> bool:
        """Read without locks: a locked row may yet be rolled back, and must not be left behind."""
        with db.indexes_preferred():
            first = self._rows.filter(pk__gte=self._floor).first()
        self._floor = self._cursor = first or self._floor
        return first is not None


class LanePicker(LaneRounds):
    """Takes the run's rows lane by lane."""

    def __init__(self, kind: RegisteredKind, run_id: int) -> None:
        super().__init__(kind, run_id)
        self._rows = rows_of_run(kind, run_id)

    def post_next(self, side: SideConnection) -> Posted | None:
        if done := super().post_next(side):
            self._kind.wake_lanes()  # later arrivals may have been waiting behind these
        return done

    def has_rows_left(self) -> bool:
        """Rows behind one in Error, or one that no run has taken, wait for it outside this run."""
        if stuck := [lane.key for lane in lanes_of(self._kind) if lane.is_held or lane.run_id is None]:
            take_turns(self._kind)
            if self._rows.filter(lane_key__in=stuck).exists():
                give_back(self._kind, self._rows.filter(lane_key__in=stuck))
        return self._rows.exists()

    def make_way_for_other_runs(self) -> None:
        """If our rows all wait behind another run's, that run may be waiting for this very thread."""
        if not self.takeable():
            raise HandBack("Its rows wait in their lanes behind those of another run.", delay=1)
