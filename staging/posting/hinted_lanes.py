"""Finding the lanes that have had an arrival, without stepping over all those that are held.

Whatever may let a lane move adds a hint in the same transaction. A hint is read before its lane is, and deleted only
when that has nothing to post, so no row is missed however commits are ordered.
"""

import time
from math import inf

from batchjobs.kit import db
from staging.kinds import RegisteredKind
from staging.kinds.registered import ANY_LANE
from staging.posting.lanes import LaneRounds

# Plain SQL leaves no hint, so all lanes are looked at now and then: this often, or for a thousandth of the time.
SWEEP_SECONDS = 4
_HINTS = (
    "SELECT lane_key, array_agg(id ORDER BY id) FROM staging_lanehint WHERE kind = :kind GROUP BY 1 ORDER BY min(id)"
)

_FORGET = """
DELETE FROM staging_lanehint WHERE id = ANY(ARRAY(
    SELECT id FROM staging_lanehint WHERE id = ANY(:ids::bigint[]) FOR UPDATE SKIP LOCKED))
"""


class HintedLanes(LaneRounds):
    def __init__(self, kind: RegisteredKind) -> None:
        super().__init__(kind, None)
        self._hints: dict[str, list[int]] = {}
        self._next_sweep = 0.0
        self.next_due = inf  # by the monotonic clock: when a lane that waits can go on

    def may_have_rows(self) -> bool:
        """Outside the transaction that posts, so that other workers see the hints that this adds."""
        if self._round:
            return True
        started = time.monotonic()
        self._round.extend(self._next_round())
        general = self._hints.pop(ANY_LANE, [])
        if general or started >= min(self._next_sweep, self.next_due):
            self.next_due = inf
            if lanes := [lane for lane in self.takeable() if general or lane not in self._hints]:
                self._kind.wake_lanes(lanes)
            self._forget(general)
            self._next_sweep = started + max(SWEEP_SECONDS, min(1000 * (time.monotonic() - started), 60))
            return bool(lanes or self._round)
        return bool(self._round)

    def _next_round(self) -> list[str]:
        self._hints = dict(db.query(_HINTS, kind=self._kind.name))
        return [lane for lane in self._hints if lane != ANY_LANE]

    def _looked_at(self, lane: str, *, has_rows: bool) -> None:
        hints = self._hints.pop(lane, [])
        self._forget(hints[:-1] if has_rows else hints)

    def _come_back_in(self, seconds: float) -> None:
        self.next_due = min(self.next_due, time.monotonic() + seconds)

    def _forget(self, hints: list[int]) -> None:
        if hints:
            db.query(_FORGET, ids=db.id_array(hints))
