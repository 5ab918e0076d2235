"""Keeping PostgreSQL's planner on the right indexes.

A queue is empty one minute and holds a million rows the next, so its statistics are nearly always out of date, and a
plan that was chosen by them can be quadratic. The functions here switch off the plans that must not be chosen.

Two further tricks are written into statements. Each is marked there with its name, and tests/posting/test_costs.py
shows what it saves.

`/* hide from index */` follows `column || ''` or `column + 0`. No index matches such an expression, so the planner
must find the rows by the statement's other condition, usually their ids. Otherwise it might walk a partial index that
it believes to be empty.

`/* do not flatten */` follows `OFFSET 0`. The planner then keeps that subquery as it is written, and looks it up by
index for each outer row. Otherwise it might turn it into a join that reads the whole table.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from django.db import connection

from batchjobs.kit.db.statements import compose, query, script

# Reads each setting, and then changes it until the transaction ends. A null leaves it as it is.
_SWAP = """
SELECT current_setting(name), set_config(name, coalesce(value, current_setting(name)), true)
FROM unnest(:names::text[], :values::text[]) wanted(name, value)
"""
_DETOURS = ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit")
_PREFER_INDEXES = (
    "".join(f"SET LOCAL {name} TO off;" for name in _DETOURS) + "SET LOCAL plan_cache_mode TO force_generic_plan"
)


def prefer_indexes() -> None:
    """For the rest of a transaction that is the engine's own. In anyone else's, use `indexes_preferred`."""
    script(_PREFER_INDEXES)


def hash_joins_preferred() -> AbstractContextManager[None]:
    """For statements that read whole tables. A nested loop over rows that are thought absent is quadratic."""
    return _planning({"enable_nestloop": "off", "jit": "off"})


def fetch_by_index(sql: str, /, **parts: Any) -> list[Any]:
    """`fetch` with indexes preferred, in one round trip where `indexes_preferred` takes three."""
    before, after = ([f"SET LOCAL {name} TO {value}" for name in _DETOURS] for value in ("off", "DEFAULT"))
    with connection.cursor() as cursor:
        cursor.execute(";".join([*before, compose(sql, **parts), *after]))
        for _ in before:
            cursor.nextset()
        return list(cursor.fetchall())


def indexes_preferred() -> AbstractContextManager[None]:
    return _planning(dict.fromkeys(_DETOURS, "off"))


def planner_restored() -> AbstractContextManager[None]:
    """Undoes any `prefer_indexes` in the block."""
    return _planning(dict.fromkeys([*_DETOURS, "plan_cache_mode"]))


@contextmanager
def _planning(values: Mapping[str, str | None]) -> Iterator[None]:
    """After an error it is the rollback that restores the settings."""
    before = [setting for setting, _ in query(_SWAP, names=list(values), values=list(values.values()))]
    yield
    query(_SWAP, names=list(values), values=before)
