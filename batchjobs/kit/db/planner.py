"""Keeping the planner on the indexes, since the statistics of a queue are always out of date."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from batchjobs.kit.db.statements import query

# Reads each setting, and then changes it until the transaction ends. A null leaves it as it is.
_SWAP = """
SELECT current_setting(name), set_config(name, coalesce(value, current_setting(name)), true)
FROM unnest(ARRAY['enable_seqscan', 'enable_bitmapscan', 'enable_sort', 'jit', 'plan_cache_mode'],
            ARRAY[%s, %s, %s, %s, %s]::text[]) wanted(name, value)
"""
_PREFER_INDEXES = """
SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
       set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
       set_config('plan_cache_mode', 'force_generic_plan', true)
"""


def prefer_indexes() -> None:
    """For the rest of a transaction that is the engine's own. In anyone else's, use `indexes_preferred`."""
    query(_PREFER_INDEXES)


def indexes_preferred() -> AbstractContextManager[None]:
    return _planning(["off", "off", "off", "off", None])


def planner_restored() -> AbstractContextManager[None]:
    """Undoes any `prefer_indexes` in the block."""
    return _planning([None] * 5)


@contextmanager
def _planning(values: Sequence[str | None]) -> Iterator[None]:
    """After an error it is the rollback that restores the settings."""
    before = [setting for setting, _ in query(_SWAP, values)]
    yield
    query(_SWAP, before)
