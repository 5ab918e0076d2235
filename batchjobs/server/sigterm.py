"""What the cluster's processes do about a SIGTERM.

Service managers send it to every process at once. Only the batch server acts on it, by draining the workers, so the
others must live on. They catch the signal and do not ignore it, because the programs that tasks start would inherit
an ignored signal.
"""

import os
import signal
from collections.abc import Callable


def outlive() -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)


def note_in_worker(note: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: note())
    # A task that forks, as multiprocessing does, expects to be able to terminate its children.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
