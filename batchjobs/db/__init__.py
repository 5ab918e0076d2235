"""What we need of PostgreSQL and the ORM does not offer."""

from batchjobs.db.locks import lock, lock_key, try_lock
from batchjobs.db.planner import indexes_preferred, plan_as_usual, prefer_indexes
from batchjobs.db.querysets import literal_sql, with_ids
from batchjobs.db.statements import (
    Params,
    any_row,
    copy_rows,
    execute,
    fetch,
    from_json,
    id_array,
    now,
    query,
    quoted,
    reserve_ids,
    script,
)
from batchjobs.db.trouble import back_off, explain, is_lock_trouble, is_transient, operation, transaction_is_broken
from batchjobs.db.wakeups import CHANNEL, Topic, notify

__all__ = [
    "CHANNEL",
    "Params",
    "Topic",
    "any_row",
    "back_off",
    "copy_rows",
    "execute",
    "explain",
    "fetch",
    "from_json",
    "id_array",
    "indexes_preferred",
    "is_lock_trouble",
    "is_transient",
    "literal_sql",
    "lock",
    "lock_key",
    "notify",
    "now",
    "operation",
    "plan_as_usual",
    "prefer_indexes",
    "query",
    "quoted",
    "reserve_ids",
    "script",
    "transaction_is_broken",
    "try_lock",
    "with_ids",
]
