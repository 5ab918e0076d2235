"""Sharing a worker among the queues that have work, in proportion to their priorities."""

from datetime import datetime
from typing import NamedTuple


class Queue(NamedTuple):
    """The ready tasks of one group and priority, with the oldest of them."""

    group_id: int
    priority: int
    limit: int | None
    ready_at: datetime
    task_id: int

    @property
    def key(self) -> tuple[int, int]:
        return self.group_id, self.priority


class FairShare:
    """Smooth weighted round robin.

    At each claim every queue earns its priority as credit. The queue that is served then pays what all have earned.
    """

    def __init__(self) -> None:
        self._credit: dict[tuple[int, int], int] = {}

    def in_turn(self, queues: list[Queue]) -> list[Queue]:
        """Sort the queues by credit, highest first. Among equals, the one that has waited longest comes first."""
        return sorted(queues, key=lambda queue: (-self._credit_with_earnings(queue), queue.ready_at))

    def charge(self, winner: Queue, queues: list[Queue]) -> None:
        self._credit = {queue.key: self._credit_with_earnings(queue) for queue in queues}
        self._credit[winner.key] -= sum(queue.priority for queue in queues)

    def _credit_with_earnings(self, queue: Queue) -> int:
        return self._credit.get(queue.key, 0) + queue.priority
