"""The files that a task attaches to its run."""

import re
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError

from batchjobs.conf import setting
from batchjobs.engine.claiming.claimer import Claim
from batchjobs.kit import db
from batchjobs.kit.text import storable
from batchjobs.models import RunFile

_KEEP = """
INSERT INTO batchjobs_runfile (run_id, task_id, name, size, data) VALUES (:run_id, :task_id, :kind, :size, :data)
ON CONFLICT (task_id, name) DO UPDATE SET size = excluded.size, data = excluded.data
"""


class Attachment(NamedTuple):
    name: str
    data: bytes

    def write(self, claim: Claim) -> None:
        db.query(_KEEP, run_id=claim.run_id, task_id=claim.id, kind=self.name, size=len(self.data), data=self.data)


def checked(name: str, data: bytes | str) -> Attachment:
    if not isinstance(data, bytes | bytearray | memoryview | str):
        raise TypeError(f"A file's data is bytes or text, and not {type(data).__name__}.")
    last_part = re.sub(r"[\x00-\x1f\x7f]", "_", re.split(r"[/\\]", str(name))[-1]).strip()
    if not last_part.strip("."):
        raise ValidationError("A file needs a name.")
    content = data.encode() if isinstance(data, str) else bytes(data)
    if len(content) > (limit := setting("MAX_ATTACHMENT_MB")) * 2**20:
        raise ValidationError(f"“{last_part}” has {len(content):,} bytes, and a file may have {limit} MB.")
    return Attachment(storable(last_part, RunFile.NAME_LENGTH), content)


MOST_BYTES = 2**20

_OF_PARENTS = """
WITH RECURSIVE family AS (
    SELECT depends_on_id AS id, depends_on_id AS head FROM batchjobs_rundependency WHERE task_id = :task
    UNION
    SELECT member.id, family.head FROM family, LATERAL (
        SELECT id FROM batchjobs_taskrun WHERE run_id = :run AND parent_id = family.id AND NOT replaced
        OFFSET 0) member
)
SELECT t.caption, t.result FROM (SELECT id, min(head) AS head FROM family GROUP BY id) found,
    LATERAL (SELECT caption, result FROM batchjobs_taskrun WHERE id = found.id OFFSET 0) t
ORDER BY found.head, found.id
"""


def of_parents(task_id: int, run_id: int) -> list[tuple[str, Any]]:
    """Each task that it depends on, followed by the run-time tasks of that one's family."""
    found = db.query(_OF_PARENTS, task=task_id, run=run_id)
    return [(caption, db.from_json(result)) for caption, result in found]
