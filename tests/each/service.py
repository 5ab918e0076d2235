"""An outside service, whose log of calls is a file that no rollback reaches."""

import time
from pathlib import Path

from batchjobs.api import Retry


def call(log, key, busy=0, seconds=0):
    with open(log, "a") as file:
        file.write(f"{time.time()} {key}\n")
    if keys(log).count(key) <= busy:
        raise Retry("The bank is busy", after=seconds)


def calls(log):
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [(float(at), key) for at, key in (line.split(" ", 1) for line in lines)]


def keys(log):
    return [key for _, key in calls(log)]


def most_in_a_second(log):
    times = sorted(at for at, _ in calls(log))
    return max(sum(start <= at < start + 1 for at in times) for start in times)
