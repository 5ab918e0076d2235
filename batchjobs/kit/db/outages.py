"""One line in a process's log when the database goes, and one when it is back."""

import logging
import threading
import time

logger = logging.getLogger("batchjobs")


class Outage:
    def __init__(self) -> None:
        self._since: float | None = None
        self._lock = threading.Lock()

    def begins(self, cause: object) -> None:
        with self._lock:
            if self._since is None:
                self._since = time.monotonic()
                summary = str(cause).partition("\n")[0]
                logger.warning("The database cannot be reached, or takes no writes. Waiting for it: %s", summary)

    def ends(self) -> None:
        with self._lock:
            if self._since is not None:
                logger.warning("The database is back, after %.0f s.", time.monotonic() - self._since)
                self._since = None


outage = Outage()
