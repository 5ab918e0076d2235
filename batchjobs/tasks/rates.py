"""Rates: limits on how often work may start, which hold for all servers together."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from math import inf
from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.text import moment, number
from batchjobs.tasks.retry import Retry

# Such a function runs one statement and commits it at once. It must not use the connection of the work itself, because
# the work may be rolled back.
Execute = Callable[..., list[Any]]

# A wait this short is not worth giving up the thread.
MOMENT_SECONDS = 0.1
_UNITS = {
    # Translators: This is a rate: so many starts in each second.
    "s": (gettext_lazy("{count} a second"), 1),
    "m": (gettext_lazy("{count} a minute"), 60),
    "h": (gettext_lazy("{count} an hour"), 3600),
}
# A service counts calls when they reach it, which is a little after they start. So a rate's window is made longer by
# this share of its length, and a slot is freed up to so many seconds later if its work was slow.
_MARGIN = 0.02
_MOST_DELAY_SECONDS = 0.25
# Takes a slot for one start: the slot that has been free longest, or else a new slot if the rate allows another.
# It returns the slot's id and `free_at`, which are null if no slot was taken, then the end of any pause, and then the
# seconds to wait before trying again.
#
# The slot with the number 0 is never taken. Its `free_at` is the end of the pause that a service has asked for, and no
# slot is taken before then.
_TAKE_SLOT = """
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
_FREE_SLOT_LATER = "UPDATE batchjobs_rateslot SET free_at = free_at + :late WHERE id = :slot AND free_at = :free_at"


class RateReached(Exception):
    def __init__(self, rate: "Rate", seconds: float, paused_until: datetime | None = None) -> None:
        super().__init__(rate, seconds, paused_until)
        self.rate, self.seconds, self._paused_until = rate, seconds, paused_until

    def __str__(self) -> str:
        if self._paused_until:
            words = _("It waits until {time}, because the service has asked for a pause.")
            return words.format(time=moment(self._paused_until))
        # Translators: The rate is a text such as "20 a second".
        return _("It waits for its rate of {rate}.").format(rate=self.rate)


class Rate:
    def __init__(self, name: str, text: str) -> None:
        if not (found := re.fullmatch(r"([1-9][0-9]{0,5}) ?/ ?([smh])", str(text))):
            raise ImproperlyConfigured(f'The rate of {name} is {text!r}. Give one such as "20/s", "100/m" or "500/h".')
        self._name, self.starts, (self._words, self._seconds) = name, int(found[1]), _UNITS[found[2]]
        self.window = timedelta(seconds=self._seconds + min(self._seconds * _MARGIN, 1))
        self._quickest = inf

    def __str__(self) -> str:
        return self._words.format(count=number(self.starts))

    @contextmanager
    def turn(self, execute: Execute, patience: float = MOMENT_SECONDS) -> Iterator[None]:
        """Take a slot for the work in the block, or raise RateReached if none is free within `patience` seconds."""
        slot, free_at = self._take(execute, time.monotonic() + patience)
        started = time.monotonic()
        try:
            yield
        except Retry as retry:
            self.pause(execute, retry.after)
            raise
        finally:
            # Work that took longer than the quickest so far may have made its call late. Its slot is therefore freed
            # later by the same amount.
            took = time.monotonic() - started
            late = min(took - (0 if self._quickest == inf else self._quickest), _MOST_DELAY_SECONDS)
            self._quickest = min(self._quickest, took)
            if late > _MARGIN / 4:
                with suppress(psycopg.Error):
                    execute(_FREE_SLOT_LATER, late=timedelta(seconds=late), slot=slot, free_at=free_at)

    def pause(self, execute: Execute, seconds: float | None) -> None:
        """Let no work at this rate start for so many seconds. A service that asks for a wait means every caller."""
        if seconds:
            execute(_PAUSE, name=self._name, seconds=timedelta(seconds=seconds))

    def _take(self, execute: Execute, until: float) -> tuple[int, Any]:
        while True:
            params = {"name": self._name, "starts": self.starts, "window": self.window}
            [(slot, free_at, paused_until, wait)] = execute(_TAKE_SLOT, **params)
            if slot:
                return slot, free_at
            if time.monotonic() + (wait := max(wait, 0.001)) > until:
                raise RateReached(self, wait, paused_until)
            time.sleep(wait)
