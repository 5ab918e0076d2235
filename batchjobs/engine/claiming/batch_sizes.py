"""How many quick tasks of one name a worker claims at once."""

import json
import time

# A batch's tasks should take this long together, since more urgent work may have to wait for the whole batch.
TARGET_SECONDS = 0.05
# Where the database is far away, they may take three times as long as completing them does, up to this limit.
LONGEST_TARGET_SECONDS = 0.2
MOST = 250
GROWTH = 4
# After lock trouble a task is not batched for this long, or batches that need the same rows would keep blocking each
# other.
SINGLY_SECONDS = 2


class BatchSizes:
    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._singly_until: dict[str, float] = {}

    def of(self, task_name: str) -> int:
        """Return the size of the next batch, which is 1 until the task has been timed."""
        return self._sizes.get(task_name, 1)

    def as_json(self) -> str:
        return json.dumps(self._sizes)

    def learn(self, task_name: str, tasks: int, seconds: float, *, most: int = MOST, overhead: float = 0) -> None:
        """The tasks themselves took `seconds`, and completing them took `overhead`."""
        if time.monotonic() >= self._singly_until.get(task_name, 0):
            target = max(TARGET_SECONDS, min(3 * overhead, LONGEST_TARGET_SECONDS))
            fitting = int(target * tasks / max(seconds, 1e-6))
            self._sizes[task_name] = max(1, min(fitting, GROWTH * self.of(task_name), most))

    def met_lock_trouble(self, task_name: str) -> None:
        self._sizes[task_name], self._singly_until[task_name] = 1, time.monotonic() + SINGLY_SECONDS
