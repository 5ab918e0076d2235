"""Posting rows as soon as they arrive, without a job.

There is no task to time out or abort, so both are done through the ChunkInFlight that records the chunk being posted.
"""

import time
from contextlib import closing
from datetime import timedelta
from math import inf

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils.translation import gettext as _

from batchjobs.extension import RateReached, SideConnection, StopWorker, waits_for_a_lock
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from staging.conf import setting
from staging.kinds import RegisteredKind
from staging.models import ChunkInFlight, StopCause
from staging.posting import suspects
from staging.posting.fetcher import Fetcher
from staging.posting.hinted_lanes import HintedLanes
from staging.posting.lanes import give_strays_lanes, lanes_of, strays

# A worker looks this often for strays, which are rows that have no lane yet.
_STRAY_CHECK_SECONDS = 15
# A chunk is meant to take a fraction of a second. After this long it is shown to users, who may abort it.
SLOW = timedelta(seconds=3)
_OVERDUE = """
SELECT id FROM staging_chunkinflight
WHERE on_arrival AND NOT crashed AND (stop_cause <> '' OR at < clock_timestamp() - :timeout::interval)
"""


class Arrivals:
    """Offers a batch server's workers the rows of one kind that posts on arrival. It is one of `hooks.sources`."""

    def __init__(self, kind: RegisteredKind) -> None:
        self._kind, self._rounds = kind, HintedLanes(kind)
        self.group = kind.code.group
        self._next_look_for_strays = self._rate_allows_at = 0.0

    def __str__(self) -> str:
        return f"the lanes of {self._kind}"

    def waiting(self) -> bool:
        is_open = any(lane.run_id is None and not lane.is_held for lane in lanes_of(self._kind))
        return is_open or strays(self._kind).exists()

    def due_in(self) -> float | None:
        """Return the seconds until the rate or a waiting lane lets posting go on, or None if nothing waits."""
        due = self._rate_allows_at or self._rounds.next_due
        return None if due == inf else max(due - time.monotonic(), 0)

    def work(self, side: SideConnection) -> bool:
        """Post one chunk if there is one, and return whether there was."""
        if time.monotonic() < self._rate_allows_at:
            return False
        self._rate_allows_at = 0
        if time.monotonic() >= self._next_look_for_strays:
            self._next_look_for_strays = time.monotonic() + _STRAY_CHECK_SECONDS
            if db.fetch_by_index(":strays LIMIT 1", strays=strays(self._kind).values("pk")):
                give_strays_lanes(self._kind)
        if not self._rounds.may_have_rows():
            return False
        try:
            if self._kind.fetches:
                return self._fetch_and_post(side)
            with transaction.atomic():
                return self._rounds.post_next(side) is not None
        except RateReached as reached:
            self._rate_allows_at = time.monotonic() + reached.seconds
            return False
        except Exception:
            suspects.forget_unfinished(side.token)
            raise

    def _fetch_and_post(self, side: SideConnection) -> bool:
        """Keep fetching until the rows that were there at first have been posted, and then finish what is in flight.

        Nothing may stay in flight, because the worker may turn to a long task next.
        """
        self._rounds.forget_hints()
        with closing(Fetcher(self._kind, self._rounds, side, None)) as fetcher:
            is_ready, first_rows = fetcher.go_on(), set(fetcher.row_ids)
            try:
                while fetcher.row_ids:
                    if is_ready:
                        with transaction.atomic():
                            fetcher.post_next(side)
                    fetcher.takes_more &= not first_rows.isdisjoint(fetcher.row_ids)
                    is_ready = fetcher.go_on()
            finally:
                if first_rows:
                    self._kind.wake_lanes()
        return bool(first_rows)


def slow_chunks(kind: RegisteredKind, by: Actor) -> list[ChunkInFlight]:
    slow = _in_flight().filter(kind=kind.name, stop_cause="", at__lt=Now() - SLOW).order_by("pk")
    return [chunk for chunk in slow if _is_within_reach(kind, chunk, by)]


@db.operation
def abort(kind: RegisteredKind, chunk_id: int, *, by: Actor) -> None:
    """Ask for a chunk that is being posted on arrival to be stopped. `stop_overdue` then kills its worker."""
    kind.require(by, "change")
    with project_language():
        words = (
            _("Posting this row was aborted by {user}.") if by.name else _("Posting this row was aborted by a program.")
        )
        message = words.format(user=by.name)
    chunk = _in_flight().filter(pk=chunk_id, kind=kind.name, stop_cause="")
    is_theirs = all(_is_within_reach(kind, found, by) for found in chunk)
    if not (is_theirs and chunk.update(stop_cause=StopCause.ABORT, stop_message=message)):
        raise ValidationError(_("That posting has ended, or is being stopped already."))


def stop_overdue(stop_worker: StopWorker) -> None:
    """Kill the workers whose chunk has been aborted, or has passed the timeout."""
    seconds = setting("ARRIVAL_TIMEOUT_SECONDS")
    timeout = timedelta(seconds=seconds) if seconds else None
    for (chunk_id,) in db.query(_OVERDUE, timeout=timeout):
        with transaction.atomic():
            # A worker cannot finish its chunk while the chunk's record is locked, so the kill hits no other work.
            if chunk := _in_flight().filter(pk=chunk_id).select_for_update(skip_locked=True).first():
                _stop(chunk, stop_worker, timeout)


def _stop(chunk: ChunkInFlight, stop_worker: StopWorker, timeout: timedelta | None) -> None:
    was_blocked = not chunk.stop_cause and waits_for_a_lock(chunk.worker)
    # If the worker was waiting for a lock, its rows are not at fault and do not become suspects.
    if not stop_worker(chunk.worker) or was_blocked:
        return
    if not chunk.stop_cause:
        chunk.stop_cause = StopCause.TIMEOUT
        chunk.stop_message = str(suspects.too_long(timeout))
    chunk.crashed = True
    chunk.save()


def _is_within_reach(kind: RegisteredKind, chunk: ChunkInFlight, by: Actor) -> bool:
    return by.may_see(kind.companies_of(db.with_ids(kind.rows, sorted(chunk.ids))))


def _in_flight() -> QuerySet[ChunkInFlight]:
    return ChunkInFlight.objects.filter(on_arrival=True, crashed=False)
