"""Keeping many fetches in flight for one worker, and posting each row once its fetch is over.

No transaction is open while a fetch waits. So that two workers do not fetch for the same row, each *reserves* its rows
with advisory locks of its session, which end with the worker. That is only to save calls: a row is still posted under
its row lock, and so only once.
"""

import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Protocol

from django.db import Error

from batchjobs.extension import RateReached, SideConnection
from batchjobs.kit import db
from staging.kinds import RegisteredKind
from staging.kinds.fetches import Fetch
from staging.posting.chunk import Posted, post_chunk

_WAIT_SECONDS = 0.1
# A worker gives up its thread if it has nothing in flight, and its rate allows no call for this long.
_WORTH_WAITING_SECONDS = 1
_RESERVE = "SELECT key FROM unnest(:keys::bigint[]) key WHERE pg_try_advisory_lock(key)"
_RELEASE = "SELECT pg_advisory_unlock(key) FROM unnest(:keys::bigint[]) key"


class Supply(Protocol):
    """Where a fetcher gets its rows."""

    def next_to_fetch(self, number: int, besides: Collection[int]) -> dict[int, object]:
        """Return rows that could be posted now, each with the name of its reservation, which several may share."""

    def still_to_fetch(self, ids: list[int]) -> list[int]:
        """Return those that no other worker has posted or postponed meanwhile."""

    def lock_fetched(self, rows: Mapping[int, object]) -> list[int]:
        """Lock those of the rows that may be posted now, and return their ids in order."""


class Fetcher:
    def __init__(self, kind: RegisteredKind, supply: Supply, side: SideConnection, run_id: int | None) -> None:
        self._kind, self._supply, self._side, self._run_id = kind, supply, side, run_id
        # A row moves from `_unstarted` to `_in_flight` to `_over`, and has its reservation's name all the while.
        self._names: dict[int, object] = {}
        self._unstarted: deque[tuple[int, Fetch]] = deque()
        self._in_flight: dict[int, Fetch] = {}
        self._over: dict[int, Fetch] = {}
        # A fetch that returns starts the next one from its own thread, so these three are moved between under a lock.
        self._moving = threading.RLock()
        self._workers_thread = threading.get_ident()
        self._one_is_over = threading.Event()
        self._reserved: set[int] = set()
        self._next_look = self._rate_allows_at = 0.0
        self.takes_more = True
        self._was_all_reserved = False

    @property
    def row_ids(self) -> Collection[int]:
        return self._names.keys()

    @property
    def has_more_to_look_at(self) -> bool:
        """Whether the last rows that it saw were another worker's, while further rows may be free."""
        return self.takes_more and self._was_all_reserved

    def go_on(self) -> bool:
        """Start fetches, and wait a moment for one. Call it outside a transaction.

        Returns whether there is something to post. Raises RateReached if the thread is better used elsewhere.
        """
        if not self.takes_more:
            self._drop_unstarted()
        self._release_spent()
        self._time_out_and_start()
        if self.takes_more and len(self._unstarted) < self._kind.fetches and time.monotonic() >= self._next_look:
            self._take_rows()
            self._time_out_and_start()
        if self._names and not self._over:
            pause = (
                min(self._rate_allows_at - time.monotonic(), _WAIT_SECONDS) if self._rate_allows_at else _WAIT_SECONDS
            )
            self._one_is_over.wait(max(pause, 0))
            self._one_is_over.clear()
            self._time_out_and_start()
        return bool(self._over)

    def post_next(self, side: SideConnection) -> Posted | None:
        """Post rows whose fetch is over, in the caller's transaction. One that is not tried keeps what was fetched."""
        chosen = {row_id: self._names[row_id] for row_id in sorted(self._over.copy())[: db.MOST_SAVEPOINTS]}
        ids = self._supply.lock_fetched(chosen)
        done = post_chunk(self._kind, ids, side, self._run_id, fetches=self._over) if ids else None
        for row_id in chosen.keys() - ids[done.tried if done else 0 :]:
            del self._over[row_id], self._names[row_id]
        if self._kind.has_lanes:
            self._next_look = 0
        return done

    def close(self) -> None:
        self._drop_unstarted()
        for fetch in self._in_flight.copy().values():
            fetch.abandon()
        self._names.clear()
        # If the connection is lost, so are the reservations.
        with suppress(Error):
            self._release_spent()

    def _take_rows(self) -> None:
        found = self._supply.next_to_fetch(self._kind.fetches, self._names)
        keys = {row_id: self._key_of(name) for row_id, name in found.items()}
        self._reserved |= {key for (key,) in db.query(_RESERVE, keys=db.id_array(set(keys.values()) - self._reserved))}
        ours = [row_id for row_id, key in keys.items() if key in self._reserved]
        for row_id, fetch in self._kind.fetches_for(self._supply.still_to_fetch(ours) if ours else []).items():
            self._names[row_id] = found[row_id]
            self._unstarted.append((row_id, fetch))
        self._was_all_reserved = len(found) == self._kind.fetches and not (ours or self._kind.has_lanes)
        if self._names and (not found or self._kind.has_lanes):
            self._next_look = time.monotonic() + _WAIT_SECONDS

    def _drop_unstarted(self) -> None:
        with self._moving:
            while self._unstarted:
                del self._names[self._unstarted.pop()[0]]

    def _time_out_and_start(self) -> None:
        for fetch in self._in_flight.copy().values():
            fetch.abandon_if_late()
        with self._moving:
            while self._has_room() and self._rate_allows():
                self._start_next()

    def _has_room(self) -> bool:
        """If posting is the slower part, fetching waits for it."""
        return bool(self._unstarted) and max(len(self._in_flight), len(self._over) // 2) < self._kind.fetches

    def _start_next(self) -> None:
        row_id, fetch = self._unstarted.popleft()
        self._in_flight[row_id] = fetch
        fetch.start(self._kind.fetch_timeout)
        fetch.future.add_done_callback(lambda _: self._note_over(row_id))

    def _note_over(self, row_id: int) -> None:
        with self._moving:
            self._over[row_id] = self._in_flight.pop(row_id)
            # A turn of the rate needs the database, and is left to the worker's thread.
            if threading.get_ident() != self._workers_thread and not self._kind.rate and self._has_room():
                self._start_next()
        self._one_is_over.set()

    def _rate_allows(self) -> bool:
        # The test kit has no second connection, and heeds no rate.
        if not (self._kind.rate and self._side.token):
            return True
        if time.monotonic() < self._rate_allows_at and (self._in_flight or self._over):
            return False
        try:
            with self._kind.rate.turn(self._side.execute, patience=0):
                self._rate_allows_at = 0
        except RateReached as reached:
            if reached.seconds > _WORTH_WAITING_SECONDS and not (self._in_flight or self._over):
                raise
            self._rate_allows_at = time.monotonic() + reached.seconds
        return not self._rate_allows_at

    def _release_spent(self) -> None:
        if spent := self._reserved - {self._key_of(name) for name in set(self._names.values())}:
            db.query(_RELEASE, keys=db.id_array(spent))
            self._reserved -= spent

    def _key_of(self, name: object) -> int:
        return db.lock_key("staging fetch", self._kind.name, name)
