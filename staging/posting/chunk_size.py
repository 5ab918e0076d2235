"""How many rows to post at once."""

from math import inf

from batchjobs.kit import db
from staging.kinds import RegisteredKind

TARGET_SECONDS = 0.5
MOST_ROWS = 20_000
# A chunk's rows should take this many times as long as the fixed cost that every chunk has.
_WORTH_ITS_COST = 3
# A chunk grows only so far that it would take this long if its time rose in proportion to its rows.
_RISKED_SECONDS = 8
_MOST_GROWTH = 32
# One slow chunk can make rows seem costly, and chunks of the smallest size cannot correct that estimate. So after this
# many of them in succession, a larger chunk is tried.
_SMALLEST_IN_A_ROW = 8


class ChunkSize:
    """Chooses the size of the next chunk, `rows`, from the times that earlier chunks took.

    A chunk's time is taken to be `fixed` seconds, for round trips and the like, plus `per_row` seconds for each row.
    Only the rows' part is held to TARGET_SECONDS, because a smaller chunk would not save any of the fixed part.
    """

    def __init__(self, kind: RegisteredKind, most: int = MOST_ROWS) -> None:
        # A kind that posts row by row can begin with a larger chunk, because a slow one is cut short.
        self.rows, self._most = (8, most) if kind.defines("post_many") else (16, db.MOST_SAVEPOINTS)
        # Under a rate each row commits alone, so that one row's failure never repeats another row's outside call.
        # A kind that fetches has sizes of its own, and asks here only for the first row of a lane.
        if kind.rate or kind.fetches:
            self.rows = self._most = 1
        self.per_row: float | None = None
        self.fixed = 0.0
        self._fewest_rows, self._least_seconds = inf, inf
        self._smallest_in_a_row = 0

    def rows_in(self, seconds: float) -> int:
        return int(seconds / max(self.per_row or 0, 1e-7))

    def took(self, rows: int, seconds: float) -> None:
        """Record how long a chunk took, update the estimates, and choose the next size."""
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
        safe_growth = max(2, min(_RISKED_SECONDS / max(seconds, 1e-6), _MOST_GROWTH))
        safe_rows = int(rows * safe_growth)
        self.rows = max(1, min(fitting, max(safe_rows, self.rows), self._most))
