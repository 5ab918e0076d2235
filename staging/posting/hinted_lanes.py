"""Finding the lanes that have had an arrival, without stepping over all those that are held.

Any change that may let a lane go on adds a hint (a LaneHint) in the same transaction. A worker reads a lane's hints
before it reads the lane, and deletes the last of them only when the lane has nothing to post. So no row is missed, in
whatever order the transactions commit.
"""

import time
from math import inf

from batchjobs.kit import db
from staging.kinds import RegisteredKind
from staging.kinds.registered import ANY_LANE
from staging.posting.lanes import LaneRounds

# A change by plain SQL leaves no hint, so a sweep looks at all lanes this often. If sweeps are slow, they are spaced
# out to take a thousandth of the time, but are at most a minute apart.
SWEEP_SECONDS = 4
_HINTS = """
SELECT lane_key, array_agg(id ORDER BY id) FROM staging_lanehint WHERE kind = :kind GROUP BY 1 ORDER BY min(id)
"""
_FORGET = """
DELETE FROM staging_lanehint WHERE id = ANY(ARRAY(
    SELECT id FROM staging_lanehint WHERE id = ANY(:ids::bigint[]) FOR UPDATE SKIP LOCKED))
"""


class HintedLanes(LaneRounds):
    def __init__(self, kind: RegisteredKind) -> None:
        super().__init__(kind, None)
        self._hints: dict[str, list[int]] = {}
        self._next_sweep = 0.0
        # The time on the monotonic clock at which the first lane that waits for another try can go on.
        self.next_due = inf

    def may_have_rows(self) -> bool:
        """Read the hints, sweep all lanes if that is due, and return whether any lane may have rows to post.

        Call it outside the transaction that posts, so that other workers see the hints that a sweep adds.
        """
        if self._round:
            return True
        started = time.monotonic()
        self._round.extend(self._next_round())
        any_lane_hints = self._hints.pop(ANY_LANE, [])
        if any_lane_hints or started >= min(self._next_sweep, self.next_due):
            self.next_due = inf
            if lanes := [lane for lane in self.takeable() if any_lane_hints or lane not in self._hints]:
                self._kind.wake_lanes(lanes)
            self._forget(any_lane_hints)
            self._next_sweep = started + max(SWEEP_SECONDS, min(1000 * (time.monotonic() - started), 60))
            return bool(lanes or self._round)
        return bool(self._round)

    def forget_hints(self) -> None:
        """For a caller that is about to look at every lane."""
        self._forget([hint for hints in self._hints.values() for hint in hints])
        self._hints.clear()
        self._round.clear()

    def _next_round(self) -> list[str]:
        self._hints = dict(db.query(_HINTS, kind=self._kind.name))
        return [lane for lane in self._hints if lane != ANY_LANE]

    def _looked_at(self, lane: str, *, has_rows: bool) -> None:
        hints = self._hints.pop(lane, [])
        # A lane that had rows keeps one hint, so that it is looked at again.
        self._forget(hints[:-1] if has_rows else hints)

    def _come_back_in(self, seconds: float) -> None:
        self.next_due = min(self.next_due, time.monotonic() + seconds)

    def _forget(self, hints: list[int]) -> None:
        if hints:
            db.query(_FORGET, ids=db.id_array(hints))
