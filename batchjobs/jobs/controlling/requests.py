"""Requesting a run, directly or by an event, and withdrawing a request, all in the caller's transaction."""

import datetime
from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.jobs import names
from batchjobs.jobs.access.acting import By, actor_for, hide_if_open_to_all
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.causes import lineage_of_new_work
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.business_days import checked_date
from batchjobs.kit.language import project_language
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.scopes import only_of, within_reach
from batchjobs.kit.text import calendar_date, checked_key, quoted
from batchjobs.models import KEY_LENGTH, BatchJob, Origin, RunRequest, Trigger, validate_name
from batchjobs.scheduling import requests, timetable
from batchjobs.tasks import named

Params = Mapping[str, Any] | None
# A business date, which may be given as ISO text.
Day = datetime.date | str | None


@transaction.atomic
def run_job_now(
    job: names.JobRef, params: Params = None, key: str | None = None, *, date: Day = None, by: By = None
) -> int:
    """Request a separate run, even if the job is withheld or running. Return the request's id."""
    found, key, by = names.find(job), _checked(key), actor_for(by)
    Rights.on(found, by).require(CONTROL, to_run=True)
    day = checked_date(date)
    if earlier := _id_with_key(found, "", key):
        return earlier
    stored = named.store_params(found.name, params)
    with project_language():
        # Translators: This says why a run exists.
        cause = _("Requested by {user}").format(user=by) if by.name else _("Requested by a program")
    lineage = lineage_of_new_work()
    if not (added := requests.add(found.pk, cause, params=stored, key=key, by=by, lineage=lineage, day=day)):
        # Another transaction has just committed a request with the same key.
        return _id_with_key(found, "", key)
    found.record("run", by=by, detail=_request_in_words(added, day), is_routine=not by.is_person)
    if params:
        hide_if_open_to_all(found, by)
    timetable.notice_on_commit(found.pk, added)
    return added


@transaction.atomic
def raise_event(
    name: str, params: Params = None, key: str | None = None, *, date: Day = None, by: By = None
) -> list[int]:
    """Request a run of each job that waits for the event. Returns the ids of the requests."""
    validate_name(name)
    day = checked_date(date)
    key, by = _checked(key), actor_for(by)
    jobs = _jobs_waiting_for(name, by)
    cause, ids = _event_in_words(name, by), []
    lineage = lineage_of_new_work() if jobs else None
    for job, job_params in _params_by_job(jobs, {} if params is None else params).items():
        if not (request_id := _id_with_key(job, name, key)):
            with blamed_on(quoted(job)):
                stored = named.store_params(job.name, job_params)
            added = requests.add(
                job.pk, cause, params=stored, event=name, key=key, by_trigger=True, by=by, lineage=lineage, day=day
            )
            request_id = added or _id_with_key(job, name, key)
            timetable.notice_on_commit(job.pk, request_id)
            if job_params:
                hide_if_open_to_all(job, by)
        ids.append(request_id)
    return ids


def announce(name: str, facts: Mapping[str, Any], *, by: Actor) -> None:
    """Raise an event, and pass on only those of the `facts` that some waiting job takes as a parameter."""
    forms = [named.form_of(job.name) for job in _jobs_waiting_for(name, by)]
    known = {key: value for key, value in facts.items() if any(not form or key in form().fields for form in forms)}
    raise_event(name, known, by=by)


@db.operation
def withdraw(job_id: int, request_id: int, *, by: Actor) -> None:
    job = BatchJob.locked(job_id)
    Rights.on(job, by).require(CONTROL)
    if not requests.withdraw(job.requests.filter(pk=request_id)):
        message = _("“{job}” has no pending request {request}. It may have started, or been withdrawn.")
        raise ValidationError(message.format(job=job, request=request_id))
    job.record("withdraw", by=by, detail=_request_in_words(request_id, None))
    timetable.reschedule(job)


@project_language()
def _request_in_words(request_id: int, day: datetime.date | None) -> str:
    if day:
        # Translators: "Request" is a noun, and is followed by its number.
        return _("Request {request}, for {date}.").format(request=request_id, date=calendar_date(day))
    # Translators: "Request" is a noun, and is followed by its number.
    return _("Request {request}.").format(request=request_id)


@project_language()
def _event_in_words(name: str, by: Actor) -> str:
    # Translators: This says why a run exists.
    words = _("The event {event}, raised by {user}") if by.name else _("The event {event}")
    return words.format(event=name, user=by)


def _jobs_waiting_for(event: str, by: Actor) -> list[BatchJob]:
    """Return the jobs that the actor's event starts.

    From a company's task, those are the company's own jobs and those with no company. From a user or a client, they
    are the jobs that they may see.
    """
    waiting = BatchJob.objects.filter(pk__in=Trigger.objects.filter(event=event).values("job"))
    for limit in (by.companies, actor_for().companies):
        waiting = waiting if limit is None else waiting.filter(only_of(limit))
    waiting = waiting.exclude(origin=Origin.RETIRED).filter(is_stopped=False).order_by("pk")
    return list(waiting if by.is_system else within_reach(waiting, by))


def _params_by_job(jobs: list[BatchJob], params: Mapping[str, Any]) -> dict[BatchJob, Mapping[str, Any]]:
    """Return the parameters that each job gets: those that its form knows, or all of them if it has no form.

    A parameter that no job takes is refused as a mistake.
    """
    if not isinstance(params, Mapping):
        raise ValidationError("Parameters are a dict of names and values.")
    by_job: dict[BatchJob, Mapping[str, Any]] = {}
    for job in jobs:
        known = form().fields if (form := named.form_of(job.name)) else params
        by_job[job] = {name: value for name, value in params.items() if name in known}
    if jobs and (unknown := set(params).difference(*by_job.values())):
        message = _("No job that waits for the event takes the parameter {names}.")
        raise ValidationError(message.format(names=", ".join(map(str, unknown))))
    return by_job


def _checked(key: str | None) -> str:
    return checked_key(key, KEY_LENGTH, _("A key is plain text of at most {limit} characters."))


def _id_with_key(job: BatchJob, event: str, key: str) -> int:
    """Return the id of the job's request with this event and key, or 0 if there is none."""
    keyed = RunRequest.objects.exclude(key="").filter(job=job, event=event, key=key)
    return (key and keyed.values_list("pk", flat=True).first()) or 0
