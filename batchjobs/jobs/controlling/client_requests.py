"""Run requests that a client makes over HTTP.

Each client's idempotency keys are separate from every other's. A client's request waits while staff withhold the job.
"""

import json
from collections.abc import Callable, Mapping
from datetime import date
from hashlib import blake2b
from typing import Any

from batchjobs.jobs.controlling import controls, requests
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import Refusal
from batchjobs.kit.scopes import within_reach
from batchjobs.models import ACTIVE, BatchJob, Client, Run, RunRequest, Status

Params = Mapping[str, Any]


@db.operation
def request_run(client: Client, name: str, params: Params, key: str, day: date | None) -> RunRequest:
    if not (job := within_reach(BatchJob.named(), client.actor).filter(name=name).first()):
        raise Refusal(f"There is no job {name}.", code="not_found")
    [made] = _request_once(
        client,
        _asked(params, day),
        key,
        lambda stored_key, by: [requests.run_job_now(job, params, stored_key, date=day, by=by)],
    )
    return made


@db.operation
def raise_event(client: Client, name: str, params: Params, key: str, day: date | None) -> list[RunRequest]:
    return _request_once(
        client,
        _asked(params, day),
        key,
        lambda stored_key, by: requests.raise_event(name, params, stored_key, date=day, by=by),
    )


@db.operation
def cancel(request: RunRequest) -> None:
    """Withdraw the request, or cancel the run that it started but never a later run. Calling twice does no harm."""
    assert request.client
    job, by = BatchJob.locked(request.job_id), request.client.actor
    request.refresh_from_db()
    status = Run.objects.filter(pk=request.run_id or 0).values_list("status", flat=True).first() or request.final_status
    if request.is_pending:
        requests.withdraw(job.pk, request.pk, by=by)
    elif status in ACTIVE and status != Status.CANCELING:
        controls.cancel(job.pk, by=by)
    elif status not in (Status.CANCELING, Status.CANCELED):
        raise Refusal(f"The run is over, with the status {status}.", code="conflict")


def _request_once(client: Client, asked: object, key: str, make: Callable[[str, Actor], list[int]]) -> list[RunRequest]:
    """Call `make(stored_key, actor)`, and mark the requests whose ids it returns as the client's.

    For a key that has been used before, `make` returns the earlier requests. The call is refused if those were made
    with other parameters, or another date.
    """
    stored_key, digest = key and f"client {client.pk} {_digest(key)}", _digest(asked)
    made = RunRequest.objects.filter(pk__in=make(stored_key, client.actor)).select_related("job").order_by("pk")
    made.filter(client=None).update(client=client, digest=digest, is_urgent=False)
    if any(one.digest != digest for one in made):
        message = f"The key “{key}” has been used with other parameters, or another date."
        raise Refusal(message, code="conflict", faults=[{"field": "idempotency_key", "message": message}])
    return list(made)


def _asked(params: Params, day: date | None) -> object:
    return [params, str(day)] if day else params


def _digest(value: object) -> str:
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()
