"""The thread of a batch server that empties the outbox.

It claims messages and records their answers. Each message is sent in a thread of its own, so a receiver that hangs
holds up no other and takes no worker. Only a signal's thread needs a connection to the database.
"""

import math
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from django.db import connection
from django.utils.translation import gettext as _

from batchjobs.alerts import outbox
from batchjobs.alerts.channels.answer import Answer, Send
from batchjobs.conf import setting
from batchjobs.models import Channel, Delivery
from batchjobs.server.chores import DutyRunner

# A timeout applies to each read, so it would let a receiver send its answer byte by byte for ever.
LONGEST_TRY_SECONDS = 30
MOST_AT_ONCE = 100
# A signal's receivers are the user's code, and may be slow. Any other receiver is sent one message at a time.
MOST_SIGNALS_AT_ONCE = 4
# Mail servers limit connections. A mail that has taken over a second is not counted, so that it delays no other.
MOST_FRESH_MAILS = 3
# A server in burst mode stays for a try that is due within so many seconds.
_SOON_SECONDS = 3


class _Try(threading.Thread):
    def __init__(self, delivery: Delivery, send: Send, report: Callable[["_Try"], None]) -> None:
        super().__init__(name="sending", daemon=True)
        self.delivery, self._send, self._report = delivery, send, report
        self.answer = Answer(_("No answer within {seconds} s.").format(seconds=LONGEST_TRY_SECONDS))
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def run(self) -> None:
        self.answer = self._send()
        connection.close()
        self._report(self)


class Courier(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="courier", daemon=True)
        self._runner = DutyRunner()
        self._in_flight: set[_Try] = set()
        # A None only wakes the thread.
        self._finished: SimpleQueue[_Try | None] = SimpleQueue()
        # The seconds until the next message may be sent.
        self._due_in = self._next_renewal = 0.0
        self._is_ending = False
        self._stays_for = 0.0

    def end(self, patience: float, *, stay_for_retries: bool) -> None:
        """Wait up to `patience` seconds for what is due. A message that is cut off is sent again later."""
        self._is_ending, self._stays_for = True, _SOON_SECONDS if stay_for_retries else 0
        self._finished.put(None)
        self.join(patience)

    def run(self) -> None:
        while True:
            is_last_chance, self._due_in = self._is_ending, math.inf
            self._runner.attempt(self._start_what_is_due)
            if is_last_chance and not self._in_flight and self._due_in > self._stays_for:
                break
            self._runner.attempt(self._watch_tries)
            self._record_next_answer(wait=min(max(self._due_in, 0.05), 1))
        connection.close()

    def _start_what_is_due(self) -> None:
        for queue in outbox.queues():
            while queue.due_in <= 0 and self._has_room_for(queue) and (delivery := outbox.claim(queue)):
                self._in_flight.add(sending := _Try(delivery, outbox.prepare(delivery), self._finished.put))
                sending.start()
            # A queue that has no room is looked at again when a try finishes, or else a moment later.
            self._due_in = min(self._due_in, queue.due_in if self._has_room_for(queue) else 0.5)

    def _has_room_for(self, queue: outbox.Queue) -> bool:
        if len(self._in_flight) >= MOST_AT_ONCE:
            return False
        of_channel = [one for one in self._in_flight if one.delivery.channel == queue.channel]
        if queue.channel == Channel.SIGNAL:
            return len(of_channel) < MOST_SIGNALS_AT_ONCE
        if queue.channel == Channel.MAIL and sum(one.seconds < 1 for one in of_channel) >= MOST_FRESH_MAILS:
            return False
        return all(one.delivery.receiver != queue.receiver for one in of_channel)

    def _watch_tries(self) -> None:
        for one in list(self._in_flight):
            if one.seconds > LONGEST_TRY_SECONDS and one.delivery.channel != Channel.SIGNAL:
                # Its thread cannot be stopped, and is left to itself.
                self._in_flight.remove(one)
                outbox.record(one.delivery, one.answer)
        if time.monotonic() >= self._next_renewal:
            outbox.renew(one.delivery for one in self._in_flight)
            self._next_renewal = time.monotonic() + setting("LEASE_SECONDS") / 4

    def _record_next_answer(self, wait: float) -> None:
        try:
            finished = self._finished.get(timeout=wait)
        except Empty:
            return
        if finished and (finished in self._in_flight or finished.answer.is_accepted):
            self._in_flight.discard(finished)
            # If this fails, the message's claim runs out and it is sent again.
            self._runner.attempt(lambda: outbox.record(finished.delivery, finished.answer))
