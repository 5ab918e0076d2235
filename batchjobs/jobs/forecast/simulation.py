"""Playing the night through: runs start when they may, and their tasks take turns on the threads that there are.

What nobody can know, such as when a person will sign, is taken to happen at once. Work that depends on it gets no
estimate, but its end is still the earliest that is possible, and that is enough to know that a deadline is lost.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

from batchjobs.jobs.forecast.obstacles import Obstacle


@dataclass(eq=False)
class Step:
    """A task that has yet to finish, with the run-time tasks that it will add."""

    seconds: float
    threads: int = 1
    after: list["Step"] = field(default_factory=list)
    is_running: bool = False
    not_before: datetime | None = None


@dataclass(eq=False)
class Work:
    """A job's present or next run."""

    job: Any
    day: date
    steps: list[Step]
    run_id: int | None = None
    # The occurrence that it stands for, if it is dated.
    occurrence: datetime | None = None
    not_before: datetime | None = None
    after: list["Work"] = field(default_factory=list)
    serial_key: str = ""
    # Given the time at which the run could start, this returns the time at which it may.
    allowed_start: Callable[[datetime], datetime] = lambda moment: moment
    is_active: bool = False
    # What it waits for that has no known time, such as an event.
    obstacle: Obstacle | None = None
    # Such work may not start tonight at all, so it takes no thread or serial key from other work.
    is_blocked: bool = False
    deadline: datetime | None = None

    # `play` fills in the rest.
    start: datetime | None = None
    earliest_end: datetime | None = None
    # The work whose end lets this start.
    decided_by: "Work | None" = None
    # The work, this one or an earlier one, whose obstacle leaves this without an estimate.
    blocker: "Work | None" = None

    @property
    def expected_end(self) -> datetime | None:
        return None if self.blocker else self.earliest_end

    @property
    def is_at_risk(self) -> bool:
        return bool(self.deadline and self.earliest_end and self.earliest_end > self.deadline)

    @property
    def chain(self) -> list["Work"]:
        """This work and all that decides its end, the earliest first."""
        chain = [self]
        while chain[0].decided_by:
            chain.insert(0, chain[0].decided_by)
        return chain


def play(night: list[Work], threads: int, now: datetime) -> None:
    _Simulation(night, threads, now).run()


class _Simulation:
    def __init__(self, night: list[Work], threads: int, now: datetime) -> None:
        self._night, self._free, self._now = night, threads, now
        self._events: list[tuple[datetime, int, Callable[[], None]]] = []
        self._order = count()
        self._ready: deque[tuple[Work, Step]] = deque()
        # For each serial key, the work that holds it, and behind that the work that waits for it.
        self._lines: dict[str, deque[Work]] = defaultdict(deque)
        # These two go by works and by steps alike: what follows each, and how many things each still waits for.
        self._dependants: dict[Any, list[Any]] = defaultdict(list)
        self._awaited: dict[Any, int] = {}
        everything: list[Work | Step] = [*night, *(step for work in night for step in work.steps)]
        for one in everything:
            self._awaited[one] = len(one.after)
            for earlier in one.after:
                self._dependants[earlier].append(one)
        self._steps_left = {work: len(work.steps) for work in night}

    def run(self) -> None:
        for work in sorted(self._night, key=lambda work: not work.is_active):
            work.blocker = work if work.obstacle else None
            if not work.after:
                self._release(work)
        while self._events:
            self._now = self._events[0][0]
            while self._events and self._events[0][0] <= self._now:
                heapq.heappop(self._events)[2]()
            while self._ready and self._free > 0:
                self._begin(*self._ready.popleft())

    def _at(self, moment: datetime | None, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(moment or self._now, self._now), next(self._order), event))

    def _release(self, work: Work) -> None:
        self._at(work.allowed_start(max(work.not_before or self._now, self._now)), partial(self._line_up, work))

    def _line_up(self, work: Work) -> None:
        if self._takes_key(work):
            self._lines[work.serial_key].append(work)
        if not self._takes_key(work) or len(self._lines[work.serial_key]) == 1:
            self._open(work)

    def _open(self, work: Work) -> None:
        work.start = work.start or self._now
        for step in work.steps:
            if step.is_running:
                self._begin(work, step)
            elif not step.after:
                self._make_ready(work, step)
        if not work.steps:
            self._at(None, partial(self._close, work))

    def _make_ready(self, work: Work, step: Step) -> None:
        if work.is_blocked or not step.threads:
            self._at(self._now + timedelta(seconds=step.seconds), partial(self._finish, work, step, 0))
        else:
            self._at(step.not_before, partial(self._ready.append, (work, step)))

    def _begin(self, work: Work, step: Step) -> None:
        taken = step.threads if step.is_running else min(step.threads, self._free)
        self._free -= taken
        takes = timedelta(seconds=step.seconds * step.threads / taken if taken else step.seconds)
        self._at(self._now + takes, partial(self._finish, work, step, taken))

    def _finish(self, work: Work, step: Step, threads: int) -> None:
        self._free += threads
        for later in self._now_free_after(step):
            self._make_ready(work, later)
        self._steps_left[work] -= 1
        if not self._steps_left[work]:
            self._close(work)

    def _close(self, work: Work) -> None:
        work.earliest_end = self._now
        if self._takes_key(work):
            (line := self._lines[work.serial_key]).popleft()
            if line:
                self._hand_over(work, line[0])
                self._open(line[0])
        for later in self._dependants[work]:
            self._hand_over(work, later)
        for later in self._now_free_after(work):
            self._release(later)

    def _hand_over(self, work: Work, later: Work) -> None:
        later.decided_by = work
        if work.blocker and later.blocker in (None, later):
            later.blocker, later.is_blocked = (
                work.blocker,
                later.is_blocked or (work.is_blocked and not later.serial_key),
            )

    def _now_free_after(self, done: Any) -> list[Any]:
        for later in self._dependants[done]:
            self._awaited[later] -= 1
        return [later for later in self._dependants[done] if not self._awaited[later]]

    def _takes_key(self, work: Work) -> bool:
        return bool(work.serial_key) and not work.is_blocked
