"""The files that a task attaches to its run."""

import re
from typing import NamedTuple

from django.core.exceptions import ValidationError

from batchjobs.conf import setting
from batchjobs.engine.claim import Claim
from batchjobs.kit import db
from batchjobs.kit.text import storable
from batchjobs.models import RunFile

_KEEP = """
INSERT INTO batchjobs_runfile (run_id, task_id, name, size, data) VALUES (%s, %s, %s, %s, %b)
ON CONFLICT (task_id, name) DO UPDATE SET size = excluded.size, data = excluded.data
"""


class Attachment(NamedTuple):
    name: str
    data: bytes

    def write(self, claim: Claim) -> None:
        db.query(_KEEP, [claim.run_id, claim.id, self.name, len(self.data), self.data])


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
