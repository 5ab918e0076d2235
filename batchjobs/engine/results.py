"""What tasks return, and what their dependants read of it."""

from typing import Any

from batchjobs.kit import db

MOST_BYTES = 2**20

_OF_PARENTS = """
WITH RECURSIVE family AS (
    SELECT depends_on_id AS id, depends_on_id AS head FROM batchjobs_rundependency WHERE task_id = %(task)s
    UNION
    SELECT member.id, family.head FROM family, LATERAL (
        SELECT id FROM batchjobs_taskrun WHERE run_id = %(run)s AND parent_id = family.id AND NOT replaced
        OFFSET 0) member
)
SELECT t.caption, t.result FROM (SELECT id, min(head) AS head FROM family GROUP BY id) found,
    LATERAL (SELECT caption, result FROM batchjobs_taskrun WHERE id = found.id OFFSET 0) t
ORDER BY found.head, found.id
"""


def of_parents(task_id: int, run_id: int) -> list[tuple[str, Any]]:
    """Each task that it depends on, followed by the run-time tasks of that one's family."""
    found = db.query(_OF_PARENTS, {"task": task_id, "run": run_id})
    return [(caption, db.from_json(result)) for caption, result in found]
