"""What we need of PostgreSQL and the ORM does not offer."""

from batchjobs.kit.db.locks import lock, lock_key, try_lock
from batchjobs.kit.db.planner import indexes_preferred, planner_restored, prefer_indexes
from batchjobs.kit.db.querysets import is_range, with_ids
from batchjobs.kit.db.statements import (
    Params,
    any_row,
    column,
    compose,
    copy_rows,
    execute,
    fetch,
    from_json,
    id_array,
    now,
    query,
    reserve_ids,
    script,
    table,
    to_json,
)
from batchjobs.kit.db.trouble import back_off, explain, is_lock_trouble, is_transient, operation, transaction_is_broken

__all__ = [
    "Params",
    "any_row",
    "back_off",
    "column",
    "compose",
    "copy_rows",
    "execute",
    "explain",
    "fetch",
    "from_json",
    "id_array",
    "indexes_preferred",
    "is_lock_trouble",
    "is_range",
    "is_transient",
    "lock",
    "lock_key",
    "now",
    "operation",
    "planner_restored",
    "prefer_indexes",
    "query",
    "reserve_ids",
    "script",
    "table",
    "to_json",
    "transaction_is_broken",
    "try_lock",
    "with_ids",
]
