"""A limit on starts that holds for all servers together."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from math import inf
from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured

from batchjobs.kit.db import Params

# It runs one statement and commits it, on a connection apart from the work's own, which may be rolled back.
Execute = Callable[[str, Params], list[Any]]

MOMENT_SECONDS = 0.1  # a wait this short is not worth giving up the thread
_UNITS = {"s": ("second", 1), "m": ("minute", 60), "h": ("hour", 3600)}
# A service counts calls as they reach it, which is not quite as they start.
_MARGIN, _MOST_DELAY = 0.02, 0.25
_TAKE = """
WITH reused AS (
    UPDATE batchjobs_rateslot SET free_at = clock_timestamp() + %(window)s WHERE id = (
        SELECT id FROM batchjobs_rateslot
        WHERE name = %(name)s AND number <= %(starts)s AND free_at <= statement_timestamp()
        ORDER BY free_at LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, free_at
), next AS (
    SELECT coalesce(max(number), 0) + 1 AS number FROM batchjobs_rateslot WHERE name = %(name)s
), added AS (
    INSERT INTO batchjobs_rateslot (name, number, free_at)
    SELECT %(name)s, number, clock_timestamp() + %(window)s FROM next
    WHERE number <= %(starts)s AND NOT EXISTS (SELECT FROM reused) ON CONFLICT DO NOTHING RETURNING id, free_at
)
SELECT id, free_at, CASE WHEN number <= %(starts)s THEN 0 ELSE extract(epoch FROM (
    SELECT min(free_at) FROM batchjobs_rateslot WHERE name = %(name)s AND number <= %(starts)s
) - clock_timestamp()) END::float8
FROM next LEFT JOIN (TABLE reused UNION ALL TABLE added) taken ON true
"""
_DELAY = "UPDATE batchjobs_rateslot SET free_at = free_at + %s WHERE id = %s AND free_at = %s"


class RateReached(Exception):
    def __init__(self, rate: "Rate", seconds: float) -> None:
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
        finally:
            # Work that took longer than it can may have made its call late, so its slot is free as much later.
            took = time.monotonic() - started
            late = min(took - (0 if self._quickest == inf else self._quickest), _MOST_DELAY)
            self._quickest = min(self._quickest, took)
            if late > _MARGIN / 4:
                with suppress(psycopg.Error):
                    execute(_DELAY, [timedelta(seconds=late), slot, free_at])

    def _take(self, execute: Execute, until: float) -> tuple[int, Any]:
        while True:
            [(slot, free_at, wait)] = execute(_TAKE, {"name": self._name, "starts": self.starts, "window": self.window})
            if slot:
                return slot, free_at
            if time.monotonic() + (wait := max(wait, 0.001)) > until:
                raise RateReached(self, wait)
            time.sleep(wait)
