"""How many rows to post at once."""

from math import inf

from batchjobs.kit import db
from staging.kinds import RegisteredKind

TARGET_SECONDS = 0.5
MOST_ROWS = 20_000
# A chunk's rows should take this many times as long as what any chunk costs.
_WORTH_ITS_COST = 3
# A chunk grows no further than could take this long, if all its time proved to be its rows'.
_RISKED_SECONDS = 8
_MOST_GROWTH = 32
# One slow chunk can make rows seem costly, and the smallest chunks cannot correct that. So a larger one is tried again.
_SMALLEST_IN_A_ROW = 8


class ChunkSize:
    """Goes by the cost of one more row. No smaller chunk saves the rest, such as round trips."""

    def __init__(self, kind: RegisteredKind, most: int = MOST_ROWS) -> None:
        # Row by row, a chunk that proves too slow is cut short, so the first can be larger.
        self.rows, self._most = (8, most) if kind.defines("post_many") else (16, db.MOST_SAVEPOINTS)
        if kind.rate:  # each row has a turn and a commit of its own, so a neighbour's failure repeats no call
            self.rows = self._most = 1
        self.per_row: float | None = None
        self.fixed = 0.0
        self._fewest_rows, self._least_seconds, self._smallest_in_a_row = inf, inf, 0

    def rows_in(self, seconds: float) -> int:
        return int(seconds / max(self.per_row or 0, 1e-7))

    def took(self, rows: int, seconds: float) -> None:
        self._fewest_rows, self._least_seconds = min(self._fewest_rows, rows), min(self._least_seconds, seconds)
        if rows > self._fewest_rows:
            self.per_row = (seconds - self._least_seconds) / (rows - self._fewest_rows)
            self.fixed = max(self._least_seconds - self.per_row * self._fewest_rows, 0)
        elif self.per_row is not None or seconds > _RISKED_SECONDS:
            self.per_row = max(seconds - self.fixed, 0) / rows
        fitting = self.rows_in(max(TARGET_SECONDS, _WORTH_ITS_COST * self.fixed))
        self._smallest_in_a_row = 0 if rows > self._fewest_rows else self._smallest_in_a_row + 1
        if self._smallest_in_a_row >= _SMALLEST_IN_A_ROW:
            fitting = max(fitting, 2 * rows)
        proven = int(rows * max(2, min(_RISKED_SECONDS / max(seconds, 1e-6), _MOST_GROWTH)))
        self.rows = max(1, min(fitting, max(proven, self.rows), self._most))
