"""Keeping PostgreSQL's planner on the right indexes.

A queue is empty one minute and holds a million rows the next, so its statistics are nearly always out of date, and a
plan that was chosen by them can be quadratic. The functions here switch off the plans that must not be chosen.

Two further tricks are written into statements. Each is marked there with its name, and test_costs.py
shows what it saves.

`/* hide from index */` follows `column || ''`, `column + 0` or `num_nulls(column)`. No index matches such an
expression, so the planner must find the rows by the statement's other condition, usually their ids. Otherwise it might
walk a partial index that it believes to be empty.

`/* do not flatten */` follows `OFFSET 0`. The planner then keeps that subquery as it is written, and looks it up by
index for each outer row. Otherwise it might turn it into a join that reads the whole table.
"""

from contextlib import AbstractContextManager
from typing import Any

from django.db import connection

from batchjobs.kit.db.settings import local_settings
from batchjobs.kit.db.statements import compose, script
from batchjobs.kit.db.trips import Statement

# With these settings off, the planner chooses plain index scans. `PREFER_INDEXES` names the same settings.
_SETTINGS_TO_TURN_OFF = ("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit")
PREFER_INDEXES = Statement("""
SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
    set_config('plan_cache_mode', 'force_generic_plan', true)
""")


def prefer_indexes() -> None:
    """Prefer index scans until the transaction ends.

    Call this only in a transaction that the engine owns. In anyone else's, use `indexes_preferred`.
    """
    script(PREFER_INDEXES.sql)


def hash_joins_preferred() -> AbstractContextManager[None]:
    """Turn off nested loops in the block, for statements that read whole tables.

    A nested loop is quadratic if the planner wrongly believes that a table is nearly empty.
    """
    return local_settings({"enable_nestloop": "off", "jit": "off"})


def fetch_by_index(sql: str, /, **parts: Any) -> list[Any]:
    """`fetch` with indexes preferred, in one round trip where `indexes_preferred` takes three.

    Afterwards the settings are the database's defaults, so do not call it where indexes are preferred already.
    """
    before = [f"SET LOCAL {name} TO off" for name in _SETTINGS_TO_TURN_OFF]
    after = [f"SET LOCAL {name} TO DEFAULT" for name in _SETTINGS_TO_TURN_OFF]
    with connection.cursor() as cursor:
        cursor.execute(";".join([*before, compose(sql, **parts), *after]))
        for _ in before:
            cursor.nextset()
        return list(cursor.fetchall())


def indexes_preferred() -> AbstractContextManager[None]:
    return local_settings(dict.fromkeys(_SETTINGS_TO_TURN_OFF, "off"))


def planner_restored() -> AbstractContextManager[None]:
    """Undoes any `prefer_indexes` in the block."""
    return local_settings(dict.fromkeys([*_SETTINGS_TO_TURN_OFF, "plan_cache_mode"]))
