"""A limit on starts that holds for all servers together."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from math import inf
from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured

from batchjobs.kit.text import moment
from batchjobs.tasks.retry import Retry

# It runs one statement and commits it, on a connection apart from the work's own, which may be rolled back.
Execute = Callable[..., list[Any]]  # It runs a statement over a connection that commits at once.

MOMENT_SECONDS = 0.1  # a wait this short is not worth giving up the thread
_UNITS = {"s": ("second", 1), "m": ("minute", 60), "h": ("hour", 3600)}
# A service counts calls as they reach it, which is not quite as they start.
_MARGIN, _MOST_DELAY = 0.02, 0.25
# The slot with the number 0 is never taken. Its time is the end of the pause that a service has asked for.
_TAKE = """
WITH pause AS (
    SELECT max(free_at) AS until FROM batchjobs_rateslot
    WHERE name = :name AND number = 0 AND free_at > statement_timestamp()
), reused AS (
    UPDATE batchjobs_rateslot SET free_at = clock_timestamp() + :window WHERE id = (
        SELECT id FROM batchjobs_rateslot
        WHERE name = :name AND number BETWEEN 1 AND :starts AND free_at <= statement_timestamp()
          AND (SELECT until FROM pause) IS NULL
        ORDER BY free_at LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, free_at
), next AS (
    SELECT coalesce(max(number), 0) + 1 AS number FROM batchjobs_rateslot WHERE name = :name
), added AS (
    INSERT INTO batchjobs_rateslot (name, number, free_at)
    SELECT :name, number, clock_timestamp() + :window FROM next
    WHERE number <= :starts AND NOT EXISTS (SELECT FROM reused) AND (SELECT until FROM pause) IS NULL
    ON CONFLICT DO NOTHING RETURNING id, free_at
)
SELECT id, free_at, until, extract(epoch FROM coalesce(until, CASE WHEN number > :starts THEN (
    SELECT min(free_at) FROM batchjobs_rateslot WHERE name = :name AND number BETWEEN 1 AND :starts
) END, clock_timestamp()) - clock_timestamp())::float8
FROM pause, next LEFT JOIN (TABLE reused UNION ALL TABLE added) taken ON true
"""
_PAUSE = """
INSERT INTO batchjobs_rateslot AS slot (name, number, free_at) VALUES (:name, 0, clock_timestamp() + :seconds)
ON CONFLICT (name, number) DO UPDATE SET free_at = greatest(slot.free_at, excluded.free_at)
"""
_DELAY = "UPDATE batchjobs_rateslot SET free_at = free_at + :late WHERE id = :slot AND free_at = :free_at"


class RateReached(Exception):
    def __init__(self, rate: "Rate", seconds: float, paused_until: datetime | None = None) -> None:
        if paused_until:
            super().__init__(f"It waits until {moment(paused_until)}, because the service has asked for a pause.")
        else:
            super().__init__(f"It waits for its rate of {rate}.")
        self.rate, self.seconds = rate, seconds


class Rate:
    def __init__(self, name: str, text: str) -> None:
        if not (found := re.fullmatch(r"([1-9][0-9]{0,5}) ?/ ?([smh])", str(text))):
            raise ImproperlyConfigured(f'The rate of {name} is {text!r}. Give one such as "20/s", "100/m" or "500/h".')
        self._name, self.starts, (self._unit, self._seconds) = name, int(found[1]), _UNITS[found[2]]
        self.window = timedelta(seconds=self._seconds + min(self._seconds * _MARGIN, 1))
        self._quickest = inf

    def __str__(self) -> str:
        return f"{self.starts:,} {'an' if self._unit == 'hour' else 'a'} {self._unit}"

    @contextmanager
    def turn(self, execute: Execute, patience: float = MOMENT_SECONDS) -> Iterator[None]:
        """One start, or RateReached if there is none within so many seconds."""
        slot, free_at = self._take(execute, time.monotonic() + patience)
        started = time.monotonic()
        try:
            yield
        except Retry as retry:
            self.pause(execute, retry.after)
            raise
        finally:
            # Work that took longer than it can may have made its call late, so its slot is free as much later.
            took = time.monotonic() - started
            late = min(took - (0 if self._quickest == inf else self._quickest), _MOST_DELAY)
            self._quickest = min(self._quickest, took)
            if late > _MARGIN / 4:
                with suppress(psycopg.Error):
                    execute(_DELAY, late=timedelta(seconds=late), slot=slot, free_at=free_at)

    def pause(self, execute: Execute, seconds: float | None) -> None:
        """No work at this rate starts for so long. A service that says when to come back means all of its callers."""
        if seconds:
            execute(_PAUSE, name=self._name, seconds=timedelta(seconds=seconds))

    def _take(self, execute: Execute, until: float) -> tuple[int, Any]:
        while True:
            of_rate = {"name": self._name, "starts": self.starts, "window": self.window}
            [(slot, free_at, paused_until, wait)] = execute(_TAKE, **of_rate)
            if slot:
                return slot, free_at
            if time.monotonic() + (wait := max(wait, 0.001)) > until:
                raise RateReached(self, wait, paused_until)
            time.sleep(wait)
