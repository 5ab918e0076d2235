"""Keeping the planner on the indexes, since the statistics of a queue are always out of date."""

from collections.abc import Iterator
from contextlib import contextmanager

from batchjobs.db.statements import query, script

_PLANNER_SWITCHES = ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit")
_PREFER_INDEXES = "SELECT " + ", ".join(f"set_config('{name}', 'off', true)" for name in _PLANNER_SWITCHES)


def prefer_indexes() -> None:
    """For the rest of the transaction."""
    query(f"{_PREFER_INDEXES}, set_config('plan_cache_mode', 'force_generic_plan', true)")


@contextmanager
def indexes_preferred() -> Iterator[None]:
    """For one block, where other people's queries follow in the transaction."""
    query(_PREFER_INDEXES)
    yield
    plan_as_usual()


def plan_as_usual() -> None:
    script("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in _PLANNER_SWITCHES))
