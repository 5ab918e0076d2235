"""How a run's worker finds its next chunk."""

import math
import time
from collections.abc import Collection, Mapping

from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.extension import HandBack, SideConnection
from batchjobs.kit import db
from batchjobs.models import TaskRun
from staging.kinds import RegisteredKind, Rows
from staging.posting import waits
from staging.posting.backlog import WORKER_TASK, Slice, give_back, rows_of_run
from staging.posting.chunk import Posted, post_chunk
from staging.posting.chunk_size import ChunkSize
from staging.posting.lanes import LaneRounds, lanes_of

# Near the end the remaining rows are shared among the threads, but not in chunks that take less time than this.
_SHORTEST_SECONDS = 0.06
# So many neighbouring rows share one reservation for fetching, because PostgreSQL's table of locks is small.
_RESERVED_TOGETHER = 16
_SECONDS_PER_WORKER_AHEAD, _LONGEST_DELAY_SECONDS = 0.15, 30


class TopPicker:
    """Takes the next unlocked rows of a slice, until none is left."""

    def __init__(
        self, kind: RegisteredKind, run_id: int, part: Slice, threads: int, most_rows: int, *, heeds_waits: bool
    ) -> None:
        self._kind, self._run_id, self._last_id, self._heeds_waits = kind, run_id, part.last_id, heeds_waits
        self._left = rows_of_run(kind, run_id).filter(pk__lte=part.last_id).order_by("pk").values("pk")
        self._rows = self._left.filter(waits.is_due(kind)) if heeds_waits else self._left
        # No row is left below the floor. The search for a chunk starts at the cursor, which steps over the dead index
        # entries of the rows that are done.
        self._floor = self._cursor = part.first_id
        self._share_per_id = part.rows / (part.last_id - part.first_id + 1) / threads
        self._size = ChunkSize(kind, most_rows)

    def post_next(self, side: SideConnection) -> Posted | None:
        started = time.monotonic()
        # Near the end, move the cursor past what the other threads have taken, so that the share is accurate.
        if self._size.per_row is not None and self._share() < 2 * self._size.rows:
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
        """Return whether the slice has rows In processing, and move the cursor to the first.

        Locked rows count too, because their worker may yet roll back, and they must not be left behind.
        """
        first = db.fetch_by_index(":rows LIMIT 1", rows=self._left.filter(pk__gte=self._floor))
        self._floor = self._cursor = first[0][0] if first else self._floor
        return bool(first)

    def hand_back_if_all_wait(self) -> None:
        """Raise HandBack, which frees the thread, if every remaining row waits for a later try."""
        if self._heeds_waits and not db.fetch_by_index(":rows LIMIT 1", rows=self._rows.filter(pk__gte=self._floor)):
            _hand_back_until_due(self._kind, self._left.filter(pk__gte=self._floor))

    def next_to_fetch(self, number: int, besides: Collection[int]) -> dict[int, object]:
        if self._cursor > self._last_id:
            # Rows that were postponed, or that a lost worker had, lie behind the cursor.
            self.has_rows_left()
        ahead = self._rows.filter(pk__gte=self._cursor).exclude(pk__in=[pk for pk in besides if pk >= self._cursor])
        ids = _ids_of(ahead[:number])
        self._cursor = ids[-1] + 1 if ids else self._last_id + 1
        return {row_id: row_id // _RESERVED_TOGETHER for row_id in ids}

    def still_to_fetch(self, ids: list[int]) -> list[int]:
        return _ids_of(db.with_ids(self._rows, ids))

    def lock_fetched(self, rows: Mapping[int, object]) -> list[int]:
        return _ids_of(db.with_ids(self._left, list(rows)).select_for_update(no_key=True))

    def _lock(self, number: int) -> list[int]:
        if self._cursor > self._last_id:
            return []
        unlocked = self._rows.filter(pk__gte=self._cursor).select_for_update(skip_locked=True, no_key=True)
        return _ids_of(unlocked[:number])

    def _share(self) -> int:
        """Return one thread's share of the remaining rows, or half of that until it is known how long a row takes."""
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
            # Rows that arrived later may have been waiting behind the rows that were just posted.
            self._kind.wake_lanes()
        return done

    def lock_fetched(self, rows: Mapping[int, object]) -> list[int]:
        self._kind.wake_lanes()
        return super().lock_fetched(rows)

    @transaction.atomic
    def has_rows_left(self) -> bool:
        """Give back the rows that this run cannot post, and return whether it has any others.

        It cannot post the rows of a held lane, nor those behind a row that no run has taken.
        """
        if stuck := [lane.key for lane in lanes_of(self._kind) if lane.is_held or lane.run_id is None]:
            self._kind.lock_for_bulk_change()
            if (behind := self._rows.filter(db.among("lane_key", stuck))).exists():
                give_back(self._kind, behind)
        return self._rows.exists()

    def hand_back_if_all_wait(self) -> None:
        """Raise HandBack, which frees the thread, if all of this run's lanes wait for a later try or for another run.

        The other run may be waiting for this very thread.
        """
        lanes = [lane for lane in lanes_of(self._kind) if lane.run_id and not lane.is_held]
        runs_at_heads = {lane.run_id or 0 for lane in lanes}
        ours = [lane for lane in lanes if lane.run_id == self._run_id]
        if self._heeds_waits and ours and all(lane.waits for lane in ours):
            _hand_back_until_due(self._kind, self._rows.filter(pk__in=[lane.head_id for lane in ours]).values("pk"))
        # Another worker may have posted this run's last row just now, so check that there still are rows.
        if self._run_id not in runs_at_heads and self._rows.exists():
            raise HandBack(
                _("Its rows wait in their lanes behind those of another run."), delay=self._delay_behind(runs_at_heads)
            )

    def _delay_behind(self, runs_at_heads: set[int]) -> float:
        """Return the seconds to wait before looking again, which grow with the number of worker tasks ahead.

        If all waiting runs looked equally often, they would take the threads from the run whose turn it is.
        """
        earlier = TaskRun.objects.filter(run_id__gte=min(runs_at_heads, default=self._run_id), run_id__lt=self._run_id)
        ahead = earlier.filter(family_status="", name=WORKER_TASK, params__kind=self._kind.name).count()
        return min(max(ahead, 2) * _SECONDS_PER_WORKER_AHEAD, _LONGEST_DELAY_SECONDS)


def _ids_of(rows: Rows) -> list[int]:
    return [pk for (pk,) in db.fetch_by_index(":rows", rows=rows)]


def _hand_back_until_due(kind: RegisteredKind, ids: Rows) -> None:
    with transaction.atomic(), db.indexes_preferred():
        first = waits.of(kind).filter(db.among("row_id", ids)).order_by("until").first()
    if first and (seconds := (first.until - db.now()).total_seconds()) > 0:
        words = {
            "row": _("Its rows wait for another try. The next failed with: {cause}"),
            "document": _("Its documents wait for another try. The next failed with: {cause}"),
            "record": _("Its records wait for another try. The next failed with: {cause}"),
        }
        raise HandBack(words[kind.noun].format(cause=first.cause), delay=seconds)
