"""Asking for a run, directly or by an event, and taking that back. All work in the caller's transaction."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from batchjobs.jobs import names
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.kit import db
from batchjobs.kit.actors import name_of, user_of
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import checked_key
from batchjobs.models import KEY_LENGTH, BatchJob, RunRequest, Trigger, validate_name
from batchjobs.scheduling import requests, timetable
from batchjobs.tasks import named

Params = Mapping[str, Any] | None


@transaction.atomic
def run_job_now(job: names.JobRef, params: Params = None, key: str | None = None, *, by: object = None) -> int:
    """Request a run of its own, also of a job that is withheld or running. Returns the request's id."""
    found, key = names.find(job), checked_key(key, KEY_LENGTH, "A key")
    Rights.on(found, by).require(CONTROL, to_run=True)
    if earlier := _with_key(found, "", key):
        return earlier
    stored, cause = named.store_params(found.name, params), f"Requested by {name_of(by) or 'a program'}"
    if not (added := requests.add(found.pk, cause, params=stored, key=key, user=user_of(by))):
        return _with_key(found, "", key)  # another transaction has just committed it
    found.record("run", by=by, detail=f"Request {added}.")
    timetable.notice_on_commit(found.pk)
    return added


@transaction.atomic
def raise_event(name: str, params: Params = None, key: str | None = None, *, by: object = None) -> list[int]:
    """Request a run of each job that waits for the event. Returns the ids of the requests."""
    validate_name(name)
    key = checked_key(key, KEY_LENGTH, "A key")
    jobs = _waiting_for(name, by)
    cause, ids = f"The event {name}" + (f", raised by {name_of(by)}" if by else ""), []
    for job, share in _shares(jobs, {} if params is None else params).items():
        if not (request_id := _with_key(job, name, key)):
            with blamed_on(f"“{job}”"):
                stored = named.store_params(job.name, share)
            added = requests.add(job.pk, cause, params=stored, event=name, key=key, by_trigger=True, user=user_of(by))
            request_id = added or _with_key(job, name, key)
            timetable.notice_on_commit(job.pk)
        ids.append(request_id)
    return ids


def announce(name: str, facts: Mapping[str, Any], *, by: object) -> None:
    """Raise an event with parameters that no job needs to know."""
    forms = [named.form_of(job.name) for job in _waiting_for(name, by)]
    known = {key: value for key, value in facts.items() if any(not form or key in form().fields for form in forms)}
    raise_event(name, known, by=by)


@db.operation
def withdraw(job_id: int, request_id: int, *, by: object = None) -> None:
    job = BatchJob.locked(job_id)
    Rights.on(job, by).require(CONTROL)
    if not requests.withdraw(job.requests.filter(pk=request_id)):
        raise ValidationError(f"“{job}” has no pending request {request_id}. It may have started, or been withdrawn.")
    job.record("withdraw", by=by, detail=f"Request {request_id}.")
    timetable.reschedule(job)


def _waiting_for(event: str, by: object) -> list[BatchJob]:
    waiting = BatchJob.objects.filter(pk__in=Trigger.objects.filter(event=event).values("job"))
    return list(within_reach(waiting, by).order_by("pk"))


def _shares(jobs: list[BatchJob], params: Mapping[str, Any]) -> dict[BatchJob, Mapping[str, Any]]:
    """A job with a form gets the parameters that its form knows. One that no job knows is a mistake."""
    if not isinstance(params, Mapping):
        raise ValidationError("Parameters are a dict of names and values.")
    shares: dict[BatchJob, Mapping[str, Any]] = {}
    for job in jobs:
        known = form().fields if (form := named.form_of(job.name)) else params
        shares[job] = {name: value for name, value in params.items() if name in known}
    if jobs and (unknown := set(params).difference(*shares.values())):
        raise ValidationError(f"No job that waits for the event takes the parameter {', '.join(map(str, unknown))}.")
    return shares


def _with_key(job: BatchJob, event: str, key: str) -> int:
    """The request's id, or 0."""
    keyed = RunRequest.objects.exclude(key="").filter(job=job, event=event, key=key)
    return (key and keyed.values_list("pk", flat=True).first()) or 0
