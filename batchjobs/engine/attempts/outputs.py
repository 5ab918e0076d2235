"""What a task leaves behind: the files that it attaches to its run, and its result."""

import re
from datetime import date
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.conf import setting
from batchjobs.engine.claiming.claimer import Claim
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.kit.text import calendar_date, number, storable
from batchjobs.models import APPROVAL, CALL, JobRecurrence, Run, RunFile, RunRequest, TaskRun, Trigger

_KEEP = """
INSERT INTO batchjobs_runfile (run_id, task_id, name, size, data) VALUES (:run_id, :task_id, :name, :size, :data)
ON CONFLICT (task_id, name) DO UPDATE SET size = excluded.size, data = excluded.data
"""


class Attachment(NamedTuple):
    name: str
    data: bytes

    def write(self, claim: Claim) -> None:
        db.query(_KEEP, run_id=claim.run_id, task_id=claim.id, name=self.name, size=len(self.data), data=self.data)


@project_language()
def checked(name: str, data: bytes | str) -> Attachment:
    if not isinstance(data, bytes | bytearray | memoryview | str):
        raise TypeError(f"A file's data is bytes or text, and not {type(data).__name__}.")
    last_part = re.sub(r"[\x00-\x1f\x7f]", "_", re.split(r"[/\\]", str(name))[-1]).strip()
    if not last_part.strip("."):
        raise ValidationError(_("A file needs a name."))
    content = data.encode() if isinstance(data, str) else bytes(data)
    if len(content) > (limit := setting("MAX_ATTACHMENT_MB")) * 2**20:
        refusal = ngettext(
            "“{file}” has {count} byte, and a file may have {limit} MB.",
            "“{file}” has {count} bytes, and a file may have {limit} MB.",
            len(content),
        )
        raise ValidationError(refusal.format(file=last_part, count=number(len(content)), limit=number(limit)))
    return Attachment(storable(last_part, RunFile.NAME_LENGTH), content)


# The largest result that is kept, as JSON.
MOST_BYTES = 2**20

# Selects the results of the tasks that `:task` depends on and of their families. `head` is the task depended on.
_OF_PARENTS = """
WITH RECURSIVE family AS (
    SELECT depends_on_id AS id, depends_on_id AS head FROM batchjobs_rundependency WHERE task_id = :task
    UNION
    SELECT member.id, family.head FROM family, LATERAL (
        SELECT id FROM batchjobs_taskrun WHERE run_id = :run AND parent_id = family.id AND NOT replaced
        OFFSET 0 /* do not flatten */) member
)
SELECT t.caption, t.result FROM (SELECT id, min(head) AS head FROM family GROUP BY id) found,
    LATERAL (SELECT caption, result FROM batchjobs_taskrun WHERE id = found.id OFFSET 0 /* do not flatten */) t
ORDER BY found.head, found.id
"""


def results_for(claim: Claim) -> list[tuple[str, Any]]:
    """Return the caption and result of each task that this task depends on, each followed by its run-time tasks.

    A task of the job that depends on none gets those of the runs that fired its run.
    """
    if found := db.query(_OF_PARENTS, task=claim.id, run=claim.run_id):
        return [(caption, db.from_json(result)) for caption, result in found]
    sources = TaskRun.objects.filter(run__in=_runs_followed_by(claim), replaced=False)
    return list(sources.order_by("run", "pk").values_list("caption", "result"))


def files_for(claim: Claim) -> QuerySet[RunFile]:
    present = TaskRun.objects.filter(replaced=False)
    found: dict[int, str] = {}
    waiting = [claim.id]
    while waiting:
        sources = present.filter(dependants__task=(task_id := waiting.pop()))
        if not sources and (task_id != claim.id or not claim.parent_id):
            sources = present.filter(run__in=_runs_followed_by(claim._replace(parent_id=None)))
        new = dict(sources.exclude(pk__in=found).values_list("pk", "name"))
        found |= new
        waiting += [pk for pk, name in new.items() if name == APPROVAL]
    heads = sorted(found)
    while heads:
        called = RunRequest.objects.filter(caller_id__in=heads).values("run_id")
        of_runs = present.filter(run__in=db.with_ids(present, heads).values("run"))
        members = [*db.with_ids(of_runs, heads, "parent_id"), *present.filter(run__in=called, parent=None)]
        found |= {task.pk: task.name for task in members}
        heads = sorted(task.pk for task in members if task.has_children or task.name == CALL)
    return db.with_ids(RunFile.objects.all(), sorted(found), "task_id").order_by("pk")


def _date_without_inputs(claim: Claim) -> date | None:
    """Return the run's date if someone has named it, and nothing but runs of other jobs would start this job."""
    run = Run.objects.get(pk=claim.run_id)
    if not run.is_dated or run.is_occurrence or run.has_inherited_date:
        return None
    events = set(Trigger.objects.filter(job=run.job_id).values_list("event", flat=True))
    return run.date if events == {""} and not JobRecurrence.objects.filter(job=run.job_id).exists() else None


@project_language()
def _runs_followed_by(claim: Claim) -> list[int]:
    ids = [] if claim.parent_id else Run.objects.values_list("follows", flat=True).get(pk=claim.run_id) or []
    if not (ids or claim.parent_id) and (day := _date_without_inputs(claim)):
        raise ValidationError(
            _(
                "The jobs before this one had not all done {date} when it was requested. "
                "Run those for that date, and it will follow."
            ).format(date=calendar_date(day))
        )
    if gone := sorted(set(ids) - set(Run.objects.filter(pk__in=ids).values_list("pk", flat=True))):
        raise ValidationError(_("This run follows run {run}, whose results have been cleaned up.").format(run=gone[0]))
    return list(ids)
