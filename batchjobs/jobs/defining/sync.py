"""Making the stored jobs what the code says."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.jobs import names
from batchjobs.jobs.defining import soundness, store
from batchjobs.jobs.defining.changes import describe_changes
from batchjobs.jobs.defining.definition import Columns, Definition
from batchjobs.jobs.defining.header import BatchHeader
from batchjobs.jobs.defining.triggers import After
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.kit.refusals import blamed_on
from batchjobs.models import CALL, BatchJob, Origin
from batchjobs.scheduling import timetable
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.tasks.named import NamedJob, named_jobs

MOST_COMPARED = 20
DIGESTS_LAST_SECONDS = 300


@db.bulk_operation
@project_language()
def sync(*, by: Actor, check: bool = False) -> list[str]:
    """Save all the jobs that the code defines, or none of them. Return a line for each job that changed.

    With `check`, the same lines are returned but the changes are rolled back.
    """
    db.lock("batchjobs sync")
    headers = {name: _header_of(named) for name, named in named_jobs.items()}
    lines = [f"{job.name}: {_retire(job.pk, by)}" for job in _jobs_removed_from_code()]
    for name in _sources_first(headers):
        with blamed_on(f"The job {name}"):
            digest = headers[name].digest()
            if change := _save(headers[name], by):
                lines.append(f"{name}: {change}")
            BatchJob.named().filter(name=name).exclude(code_digest=digest).update(code_digest=digest)
    for name in (name for name, header in headers.items() if any(task.name == CALL for task in header.tasks)):
        with blamed_on(f"The job {name}"):
            soundness.check_calls(names.find(name))
    transaction.set_rollback(check)
    return lines


@project_language()
def differing_names() -> list[str]:
    """Return the names of some jobs that `sync` would change. A page calls this, so it locks and stores nothing.

    Only the first few jobs whose digest has changed since the last `sync` are compared in full. Captions may be
    translated, so the jobs are built in the language in which `sync` stores them.
    """
    stored = dict(BatchJob.named().filter(origin=Origin.CODE).values_list("name", "code_digest"))
    spell = int(time.monotonic() // DIGESTS_LAST_SECONDS)
    suspects = [
        named for name, named in named_jobs.items() if name in stored and stored[name] != _digest_of(named, spell)
    ]
    changed = [named.name for named in suspects[:MOST_COMPARED] if _differs(named, names.find(named))]
    return sorted([*changed, *(stored.keys() ^ named_jobs.keys())])


@lru_cache(maxsize=100_000)
def _digest_of(named: NamedJob, spell: int) -> str | None:
    """The result is kept for a spell of some minutes, because a job's function may be slow or read the database."""
    try:
        return _header_of(named).digest()
    except Exception as error:
        if db.is_outage(error):
            raise
        return None


def _differs(named: NamedJob, job: BatchJob) -> bool:
    try:
        with transaction.atomic():
            before = Definition.of(job)
            differs = _wanted_definition(_header_of(named), before) != before
            # Building the definition creates any group that it names, and that must be undone.
            transaction.set_rollback(True)
    # The job's function is users' code and may raise anything. `batch_sync` reports what is wrong with it.
    except Exception as error:
        if db.is_outage(error):
            raise
        return True
    return differs


def _header_of(named: NamedJob) -> BatchHeader:
    header = BatchHeader(named.caption, name=named.name)
    # The code alone says which company a job has, even if a company's task runs the sync.
    header.companies = ()
    with blamed_on(f"The job {named.name}"):
        named.function(header)
    header.name = named.name
    return header


def _jobs_removed_from_code() -> list[BatchJob]:
    return list(BatchJob.set_up().filter(origin=Origin.CODE).exclude(name__in=named_jobs).order_by("pk"))


def _sources_first(headers: dict[str, BatchHeader]) -> list[str]:
    """Return the names with each job after the jobs that trigger it, because a trigger needs those to be stored."""
    sources = {
        name: [source for source in _sources_of(header) if source in headers] for name, header in headers.items()
    }
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        path = " → ".join(reversed(error.args[1]))
        raise ValidationError(f"The triggers form a circle, in which each job runs after the next: {path}") from None


def _sources_of(header: BatchHeader) -> Iterator[str]:
    for trigger in header.triggers if isinstance(header.triggers, list | tuple) else ():
        if isinstance(trigger, After):
            yield from map(str, trigger.jobs)


def _save(header: BatchHeader, by: Actor) -> str:
    if not (found := BatchJob.with_name(header.name)):
        store.create(_wanted_definition(header, Definition()), by=by, catch_up=False, from_code=True)
        return "Created."
    job = BatchJob.locked(found.pk)
    if not job.origin:
        raise ValidationError(f"“{job}” (job {job.pk}) has that name, and is not from the code. Rename that one.")
    before, said = Definition.of(job), []
    if (after := _wanted_definition(header, before)) != before:
        store.update(job, before, after, by=by, catch_up=False, from_code=True)
        said.append(describe_changes(before, after) or "Changed.")
    if job.origin == Origin.RETIRED:
        said.append(_bring_back(job, by))
    return " ".join(said)


def _wanted_definition(header: BatchHeader, stored: Definition) -> Definition:
    """Return the header's definition, completed from the stored definition.

    The code does not give task ids, the start of a rule that names none, or the alert rules that staff have added.
    """
    for task, task_id in zip(header.tasks, stored.tasks, strict=False):
        task.pk = task_id
    header.recurrence = _with_stored_start(header.recurrence, stored.recurrence)
    header.deadline = _with_stored_start(header.deadline, stored.deadline)
    wanted = header.as_definition(stored.tasks)
    of_code = {user: rule | {"from_code": True} for user, rule in wanted.alerts.items()}
    return replace(
        wanted, alerts=of_code | {user: rule for user, rule in stored.alerts.items() if not rule["from_code"]}
    )


def _with_stored_start(rule: Recurrence | None, stored: Columns | None) -> Recurrence | None:
    """Give the rule its stored start if it names none, because such a rule began when it was first saved."""
    if stored and isinstance(rule, Recurrence) and not rule.has_own_start:
        return replace(rule, start=stored["start"])
    return rule


def _retire(job_id: int, by: Actor) -> str:
    job, said = BatchJob.locked(job_id), _("It has left the code, and is withheld.")
    # "retired" means that this sync withheld the job, and "left" that it was withheld already. See `_bring_back`.
    job.record("retired" if not job.held else "left", by=by, detail=said)
    store.set_origin(job, Origin.RETIRED)
    timetable.withhold(job)
    return said


def _bring_back(job: BatchJob, by: Actor) -> str:
    """Mark a retired job as coming from the code again. Release it only if it was `batch_sync` that withheld it."""
    holds = job.events.filter(action__in=["retired", "left", "withhold", "flagged"]).values_list("action", flat=True)
    store.set_origin(job, Origin.CODE)
    if job.held and holds.first() == "retired":
        timetable.release(job)
    said = _("It is back in the code, and stays withheld.") if job.held else _("It is back in the code.")
    job.record("returned", by=by, detail=said)
    return said
